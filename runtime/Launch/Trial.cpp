// A program's first launch is often a warm-up on zeros, where a candidate that skips half of the
// work gives the right results. So a trial also runs on made-up data, unless that could make the
// kernel hang or fault. Then only the caller's data is left, and it must not be blank.

#include "Trial.h"

#include "ABI/Support.h"
#include "Copies.h"
#include "Kernel.h"
#include "Launch.h"
#include "System/System.h"
#include "Transfers.h"

#include <algorithm>
#include <cmath>
#include <random>

namespace kernelc {
namespace {

using Verdict = Trial::Verdict;

/// How many elements fill about `bytes`. Even, so that they are whole bytes; and no power of two,
/// so that a pattern of this length does not line up with tiles.
std::uint64_t elementsIn(std::uint64_t bytes, const kc_type *type) {
  return 2 * (4 * bytes / type->bits | 1);
}

/// Whether `holds(expected, actual, length)` for each part of two views of one geometry, which are
/// read in parts to spare the host's memory.
template <class Predicate>
bool allParts(const View &first, const View &second, Predicate holds) {
  const Geometry &geometry = first.geometry;
  if (first.length == 0)
    return true;
  std::optional<std::uint32_t> outermost;
  for (std::uint32_t d = 0; d < geometry.rank; ++d) {
    if (geometry.sizes[d] == 1)
      continue;
    // Repeats show nothing new.
    if (geometry.strides[d] == 0)
      return allParts(first.narrow(d, 0, 1), second.narrow(d, 0, 1), holds);
    if (!outermost || std::abs(geometry.strides[d]) > std::abs(geometry.strides[*outermost]))
      outermost = d;
  }
  if (outermost && first.bytes() > 16 << 20) {
    std::uint64_t size = geometry.sizes[*outermost];
    auto holdsIn = [&](std::uint64_t begin, std::uint64_t end) {
      return allParts(first.narrow(*outermost, begin, end), second.narrow(*outermost, begin, end),
                      holds);
    };
    return holdsIn(0, size / 2) && holdsIn(size / 2, size);
  }
  std::string one(first.bytes(), '\0'), other = one;
  readElements(first, one.data());
  readElements(second, other.data());
  return holds(one, other, first.length);
}

/// No value is zero, so each one that is left out shows. Floats have few digits and either sign, so
/// that their sums are small and hardly depend on the order.
std::uint64_t madeUpBits(const kc_type *scalar, std::uint32_t random) {
  if (scalar->kind == KC_TYPE_BOOL)
    return random % 2;
  if (scalar->kind != KC_TYPE_FLOAT)
    return 1 + random % (scalar->bits == 4 ? 7 : 127);
  bool isNegative = random & 4 && scalar->data.scalar != Scalar::F8E8M0;
  return encodeFloat(scalar->data.scalar, (isNegative ? -0.5 : 0.5) * (1 + random % 4));
}

void makeUp(const View &view, std::uint32_t seed) {
  std::uint64_t done = std::min(view.length, elementsIn(1 << 16, view.type));
  std::string pattern(bytesOf(view.type, done), '\0');
  std::vector<Leaf> leaves = leavesOf(view.type);
  std::mt19937 random(seed);
  for (std::uint64_t i = 0; i < done; ++i)
    for (const Leaf &leaf : leaves)
      storeBits(pattern, i * view.type->bits + leaf.bitOffset, leaf.type,
                madeUpBits(leaf.type, random()));
  writeElements(view.slice(0, done), pattern.data());
  for (; done < view.length; done *= 2)
    copyElements(view.slice(done, std::min(2 * done, view.length)),
                 view.slice(0, std::min(done, view.length - done)));
}

/// A factor near 0, such as a learning rate, would hide what is left out.
std::string withLargerFloats(const kc_type *type, std::string bytes) {
  for (const Leaf &leaf : leavesOf(type))
    if (isFloat(leaf.type) &&
        std::abs(kc_float_decode(leaf.type, loadBits(bytes, leaf.bitOffset, leaf.type))) < 0.5)
      storeBits(bytes, leaf.bitOffset, leaf.type, encodeFloat(leaf.type->data.scalar, 0.5));
  return bytes;
}

class Rehearsal {
public:
  Rehearsal(Kernel &defaults, Kernel &candidate, Device &device, const Standard &standard)
      : defaults(defaults), candidate(candidate), device(device), standard(standard),
        aliases(device.scratch.specialization.aliases), words(device.scratch.values),
        rehearsing(device) {}

  Trial::Outcome onMadeUpData(std::span<const kc_argument> arguments) const {
    Copies inputs(arguments);
    for (std::size_t i = 0; i < arguments.size(); ++i)
      if (kindOf(i) != KC_PARAMETER_VALUE)
        makeUp(inputs.replace(i, device).wholeSpan(), i);
      else
        inputs.setValue(
            i, withLargerFloats(defaults.parameters[i].type, valueBytes(defaults, words, i)));
    return on(inputs.arguments);
  }

  Trial::Outcome on(std::span<const kc_argument> arguments) const {
    Copies given(arguments), expected(arguments), actual(arguments);
    if (!runs(defaults, expected))
      return {Verdict::Unknown, "the defaults fail an assertion"};
    if (!runs(candidate, actual))
      return {Verdict::Differs, "it fails an assertion at these sizes"};

    auto agree = [&](std::size_t i, const Copies &other, const Standard &demanded) {
      return allParts(expected[i], other[i], [&](auto &want, auto &got, std::uint64_t length) {
        return Comparison(expected[i].type, length, want, got, demanded).passes();
      });
    };
    bool hasEffect = false, hasBlankInput = false;
    for (std::size_t i = 0; i < arguments.size(); ++i) {
      if (kindOf(i) == KC_PARAMETER_BUFFER)
        hasBlankInput = hasBlankInput || isBlank(given[i]);
      if (kindOf(i) != KC_PARAMETER_MUTABLE_BUFFER)
        continue;
      if (!agree(i, actual, standard))
        return {Verdict::Differs, format("at these sizes it gives another '{}' than the defaults",
                                         {defaults.parameters[i].name})};
      // A change that is near the tolerance would pass in some elements if it were left out.
      Standard clearly = standard;
      if (clearly.tolerance)
        clearly.tolerance = std::min(*clearly.tolerance * 64, 0.25);
      hasEffect = hasEffect || !agree(i, given, clearly);
    }
    if (!hasEffect || hasBlankInput)
      return {Verdict::Unknown, "this data would not show a difference from the defaults"};
    return {Verdict::Agrees};
  }

private:
  kc_parameter_kind kindOf(std::size_t i) const { return defaults.parameters[i].kind; }

  static bool isBlank(const View &view) {
    return view.length && allParts(view, view, [](const std::string &bytes, auto &, auto) {
             return bytes.find_first_not_of('\0') == std::string::npos;
           });
  }

  /// Launches on copies of the `mut` buffers. Gives false if an assertion fails.
  bool runs(Kernel &kernel, Copies &copies) const {
    for (std::size_t i = 0; i < copies.arguments.size(); ++i)
      if (kindOf(i) == KC_PARAMETER_MUTABLE_BUFFER) {
        View original = copies[i].wholeSpan();
        copyElements(copies.replace(i, device).wholeSpan(), original);
      }
    copies.share(aliases);
    try {
      launch(kernel, &device, copies.arguments, nullptr, LaunchAction::Run);
      return true;
    } catch (const Error &error) {
      if (error.status != KC_ERROR_CHECK)
        throw;
      return false;
    }
  }

  Kernel &defaults, &candidate;
  Device &device;
  const Standard &standard;
  Aliases aliases;
  std::vector<std::uint32_t> words;
  Rehearsing rehearsing;
};

/// The system does not refuse memory that it lacks, but ends the process when that is touched.
bool wouldStrainHost(const Device &device) {
  std::uint64_t bytes = 0;
  for (const LaunchScratch::Place &place : device.scratch.places)
    bytes += (place.end - place.begin) / 8;
  return device.driver->info.kind != DeviceInfo::Kind::DiscreteGPU &&
         bytes > physicalMemoryBytes() / 8;
}

} // namespace

bool Trial::isPossible(const Device &device) const {
  return !device.driver->isCapturing() && !(trustsData && device.recording());
}

Trial::Outcome Trial::run(Kernel &defaults, Kernel &candidate, Device &device,
                          std::span<const kc_argument> given) const {
  if (wouldStrainHost(device))
    return {Verdict::Unknown, "the buffers are too large to check it on copies"};
  // A failure of earlier work must not be taken for the trial's.
  device.driver->finish();
  // The launches before this one have not run, so the buffers do not yet hold its data.
  bool isRecording = device.recording();
  std::vector<kc_argument> arguments(given.begin(), given.end());
  arguments.resize(defaults.parameters.size(), {.kind = KC_ARGUMENT_DEFAULT});
  try {
    Rehearsal rehearsal(defaults, candidate, device, standard);
    if (trustsData)
      return rehearsal.on(arguments);
    Outcome madeUp = rehearsal.onMadeUpData(arguments);
    if (isRecording || madeUp.verdict == Verdict::Differs)
      return madeUp;
    Outcome own = rehearsal.on(arguments);
    return own.verdict == Verdict::Unknown ? madeUp : own;
  } catch (const Error &error) {
    if (error.status == KC_ERROR_DEVICE || error.status == KC_ERROR_INTERRUPTED)
      throw;
    return {error.status == KC_ERROR_OUT_OF_MEMORY ? Verdict::Unknown : Verdict::Differs,
            error.what()};
  }
}

} // namespace kernelc
