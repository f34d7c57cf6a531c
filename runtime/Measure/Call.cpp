#include "Call.h"

#include "ABI/Support.h"
#include "Launch/Arguments.h"
#include "Launch/Launch.h"
#include "Launch/Transfers.h"
#include "Launch/Tuning.h"
#include "kernelc/System/Interrupt.h"

#include <algorithm>

namespace kernelc {
namespace {

/// The memory for the working sets of one batch. A GPU's clock is costly to read, and so needs long
/// batches. The host's is cheap, and more sets would only push each other out of the cache.
constexpr std::uint64_t kBatchBytesOnGPU = 256 << 20, kBatchBytesOnHost = 1 << 20;
/// How much goes through the host at a time, between two devices.
constexpr std::uint64_t kPieceBytes = 16 << 20;

Kernel &instanceFor(Kernel &kernel, std::span<const kc_argument> arguments) {
  kernel.checkArgumentCount(arguments.size());
  return kernel.specializeFor(arguments);
}

/// Takes the lock of a device that can be waited for.
std::unique_lock<DeviceMutex> acquire(Device &device) {
  thisThread().throwIfInterrupted();
  std::unique_lock lock(device.mutex);
  if (device.recording() || device.driver->isCapturing())
    fail(KC_ERROR_USAGE, "cannot time, verify or tune a kernel while a graph is being {} on '{}'",
         {device.recording() ? "recorded" : "captured", device.name()});
  // A failure of earlier work must not be taken for a candidate's.
  device.driver->finish();
  return lock;
}

/// Both are flat. Never holds both locks, which another thread may take in the other order.
void transfer(const View &to, const View &from) {
  std::uint64_t step = 8 * kPieceBytes / from.type->bits + 1;
  for (std::uint64_t begin = 0; begin < from.length; begin += step) {
    std::uint64_t end = std::min(begin + step, from.length);
    View piece = from.slice(begin, end);
    std::string bytes(piece.bytes(), '\0');
    {
      auto lock = acquire(from.device());
      readElements(piece, bytes.data());
    }
    auto lock = acquire(to.device());
    writeElements(to.slice(begin, end), bytes.data());
  }
}

} // namespace

Call::Call(Kernel &generic, Device *chosen, std::span<const kc_argument> arguments,
           const std::uint32_t *size)
    : kernel(instanceFor(generic, arguments)),
      device(chosen ? *chosen : deviceOfBuffers(kernel, arguments)), module(kernel.module),
      original(arguments) {
  if (size)
    grid = {size[0], size[1], size[2]};
  auto lock = acquire(*device);
  checkArguments(kernel, *device, arguments, size);
  readShape(kernel, device->scratch, shape);
  aliases = device->scratch.specialization.aliases;

  // The caller's handles and values need not outlive this call.
  original.arguments.resize(kernel.parameters.size());
  for (std::size_t i = 0; i < kernel.parameters.size(); ++i)
    if (kernel.parameters[i].kind == KC_PARAMETER_VALUE)
      original.setValue(i, valueBytes(kernel, device->scratch.values, i));
    else
      original.move(i, original[i].allocation, original[i].startBit);
}

Call::Call(const Call &other, Device &target)
    : kernel(other.kernel), device(target), shape(other.shape), module(kernel.module),
      grid(other.grid), aliases(other.aliases), original(other.original.arguments) {
  if (&target == &*other.device)
    return;
  for (std::uint32_t i = 0; i < kernel.parameters.size(); ++i) {
    bool isAlias = std::ranges::any_of(aliases, [&](const auto &pair) { return pair[0] == i; });
    if (kernel.parameters[i].kind != KC_PARAMETER_VALUE && !isAlias)
      transfer(original.replace(i, target).wholeSpan(), other.original[i].wholeSpan());
  }
  original.share(aliases);
}

std::uint64_t Call::bytes() const {
  std::uint64_t total = 0;
  for (std::size_t i = 0; i < kernel.parameters.size(); ++i)
    total += kernel.parameters[i].kind == KC_PARAMETER_VALUE ? 0 : original[i].bytes();
  return total;
}

Kernel &Call::chooseKernel() {
  auto lock = acquire(*device);
  Winners *winners = kernel.isTunable && !grid ? device->tunedFor(kernel) : nullptr;
  if (!winners)
    return kernel;
  checkArguments(kernel, *device, original.arguments, nullptr);
  Winner *winner = winners->forLaunch(kernel, *device);
  bool isUsed = winner && gridIfAccepted(winner->kernel, *device) &&
                winner->isProvenFor(kernel, *device, original.arguments);
  return isUsed ? winner->kernel : kernel;
}

void Call::addWorkingSet() {
  Copies copies(original.arguments);
  for (std::size_t i = 0; i < kernel.parameters.size(); ++i)
    if (isMutable(i))
      copies.replace(i, *device);
  copies.share(aliases);
  workingSets.push_back(std::move(copies));
}

std::size_t Call::restore(std::size_t count) {
  std::uint64_t setBytes = 1;
  for (std::size_t i = 0; i < kernel.parameters.size(); ++i)
    setBytes += isMutable(i) ? original[i].wholeSpan().bytes() : 0;
  std::uint64_t room = device->description.view.is_gpu ? kBatchBytesOnGPU : kBatchBytesOnHost;
  count = std::clamp<std::uint64_t>(room / setBytes, 1, count);
  try {
    while (workingSets.size() < count)
      addWorkingSet();
  } catch (const Error &error) {
    if (error.status != KC_ERROR_OUT_OF_MEMORY || workingSets.empty())
      throw;
    count = workingSets.size();
  }
  for (std::size_t set = 0; set < count; ++set)
    for (std::size_t i = 0; i < kernel.parameters.size(); ++i)
      if (isMutable(i))
        copyElements(workingSets[set][i].wholeSpan(), original[i].wholeSpan());
  return count;
}

Results Call::resultsOf(Kernel &launched) {
  auto lock = acquire(*device);
  Rehearsing rehearsing(*device);
  restore(1);
  const Copies &copies = workingSets.front();
  launch(launched, &*device, copies.arguments, gridOrNull(), LaunchAction::Run);
  device->driver->finish();
  Results results(kernel.parameters.size());
  for (std::size_t i = 0; i < results.size(); ++i)
    if (isMutable(i)) {
      results[i].resize(copies[i].bytes());
      readElements(copies[i], results[i].data());
    }
  return results;
}

double Call::time(Kernel &launched, std::size_t launches) {
  auto lock = acquire(*device);
  Rehearsing rehearsing(*device);
  launches = restore(launches);
  device->driver->startTimer();
  try {
    for (std::size_t set = 0; set < launches; ++set)
      launch(launched, &*device, workingSets[set].arguments, gridOrNull(), LaunchAction::Run);
  } catch (const Error &) {
    // Some drivers queue work more slowly for as long as their timer runs.
    device->driver->stopTimer();
    throw;
  }
  return device->driver->stopTimer() / static_cast<double>(launches);
}

} // namespace kernelc
