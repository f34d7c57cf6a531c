#include "Random.h"

#include "Failure.h"
#include "kernelc/kernelc.hpp"

namespace kernelc::cli {
namespace {

/// Runs a fill kernel over `bits` bits, as values of `lane`. The bytes are the same on every
/// device, so they are made on the host.
std::string fill(const char *kernelName, std::uint64_t bits, const kc_type *lane,
                 std::uint64_t seed) {
  if (!kc_has_compiler())
    throw Failure("random: and normal: need the compiler, which this kernelc lacks", kNoDevice);
  Kernel kernel = Module::fromSource("import \"std/random.kc\";").kernel(kernelName);
  Device device = Device::open("cpu");
  std::uint64_t length = bits / kc_type_bits(lane);
  std::string bytes(bytesOf(lane, length), '\0');
  kernel(device.borrow(lane, bytes.data(), length), seed, 0U);
  device.finish();
  return bytes;
}

/// The bits of a scalar that may be random.
std::uint64_t maskOf(const kc_type *type) {
  if (kc_type_kind_of(type) == KC_TYPE_BOOL)
    return 1;
  return isFloat(type) ? ~(kc_float_encode(type, 2) - kc_float_encode(type, 1)) : UINT64_MAX;
}

} // namespace

std::string randomElements(const kc_type *type, std::uint64_t length, std::uint64_t seed) {
  const kc_type *lane = laneOf(type);
  if (lane && kc_type_kind_of(lane) != KC_TYPE_BOOL)
    return fill("random_masked", length * kc_type_bits(type), lane, seed);

  // The kernel masks one number type. For the rest, take its plain bytes and mask them here.
  std::string bytes = fill("random_masked", length * kc_type_bits(type), findType("u8"), seed);
  std::string mask(bytesOf(type, 1), '\0');
  for (const Leaf &leaf : leavesOf(type))
    storeBits(mask, leaf.bitOffset, leaf.type, maskOf(leaf.type));
  for (std::size_t i = 0; i < bytes.size(); ++i)
    bytes[i] = static_cast<char>(bytes[i] & mask[i % mask.size()]);
  return bytes;
}

std::string normalElements(const kc_type *type, std::uint64_t length, std::uint64_t seed) {
  const kc_type *lane = laneOf(type);
  if (!lane || !isFloat(lane) || nameOf(lane) == "f8e8m0")
    throw Failure("normal: makes signed floats, not " + nameOf(type) + "; use random:");
  return fill("random_normal", length * kc_type_bits(type), lane, seed);
}

} // namespace kernelc::cli
