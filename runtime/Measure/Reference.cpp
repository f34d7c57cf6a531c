#include "Reference.h"

using namespace kernelc;

namespace {

std::uint32_t floatUseOf(const Call &call) {
  return call.kernel.instance->behaviorOn(call.device->driver->info.capabilities).floatUse;
}

} // namespace

kc_reference::kc_reference(Kernel &kernel, Device *device, std::span<const kc_argument> arguments,
                           const std::uint32_t *grid, const Options &options)
    : given(kernel, device, arguments, grid), tolerance(options.tolerance) {
  auto release = [](Device *opened) { opened->release(); };
  std::unique_ptr<Device, decltype(release)> interpreter(openDevice("ref", options));
  Call call(given, *interpreter);
  expected = call.resultsOf(call.kernel);
  expectedUse = floatUseOf(call);
}

const kc_outcome &kc_reference::compare(Device &device) {
  Call call(given, device);
  Kernel &launched = call.chooseKernel();
  Results actual = call.resultsOf(launched);
  // Tuning may have changed the order of float sums, which is not the device's fault.
  bool roundsAlike =
      &launched == &call.kernel && device.driver->info.capabilities.has(Feature::Ieee);
  Standard standard =
      Standard::acrossDevices(&call.kernel, expectedUse | floatUseOf(call), roundsAlike, tolerance);
  outcome = compareResults(call, expected, actual, standard, "the interpreter");
  return view = outcome.view();
}
