// A libFuzzer target for the bundle reader and all that interprets a bundle short of running its
// code: the choice of an instance, launch expressions, and the ELF loader.

#include <kernelc/kernelc.hpp>

#include <cstring>

#include <zlib.h>

using namespace kernelc;

namespace {

/// Nearly every mutation would otherwise stop at the header.
std::string withHeaderRepaired(std::string bytes) {
  if (bytes.size() < 32)
    return bytes;
  std::uint64_t size = bytes.size();
  std::memcpy(&bytes[16], &size, sizeof size);
  std::uint32_t checksum = crc32(0, reinterpret_cast<const Bytef *>(&bytes[16]), size - 16);
  std::memcpy(&bytes[12], &checksum, sizeof checksum);
  return bytes;
}

void prepare(const Kernel &kernel) {
  static const Device device = Device::open("cpu", {{"threads", "1"}});
  std::vector<AnyBuffer> buffers;
  std::vector<kc_argument> arguments;
  while (const kc_parameter *parameter = kc_kernel_parameter(kernel.handle(), arguments.size())) {
    if (kc_type_bits(parameter->type) > 4096)
      return;
    if (parameter->default_value)
      arguments.push_back(toArgument(UseDefault()));
    else if (parameter->kind == KC_PARAMETER_VALUE)
      arguments.push_back({.kind = KC_ARGUMENT_INT, .as = {.i = 1}});
    else if (parameter->rank)
      arguments.push_back(toArgument(buffers.emplace_back(
          device.allocate(parameter->type, std::vector<std::uint64_t>(parameter->rank, 2)))));
    else
      arguments.push_back(toArgument(buffers.emplace_back(device.allocate(parameter->type, 32))));
  }
  kc_kernel_prepare(kernel.handle(), device.handle(), arguments.data(), arguments.size(), nullptr);
}

void load(const std::string &bytes) try {
  Module module = Module::fromBundle(bytes);
  for (const std::string &name : module.kernelNames())
    prepare(module.kernel(name).specialize());
} catch (const Error &error) {
  if (error.status() == KC_ERROR_INTERNAL)
    throw;
}

} // namespace

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer chose the name.
extern "C" int LLVMFuzzerTestOneInput(const char *data, std::size_t size) {
  load({data, size});
  load(withHeaderRepaired({data, size}));
  return 0;
}
