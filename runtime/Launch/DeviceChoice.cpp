// Lists devices, opens one by name, and finds the fastest that can run given kernels.

#include "ABI/Support.h"
#include "Device.h"
#include "Kernel.h"

#include <algorithm>
#include <charconv>

namespace kernelc {
namespace {

std::vector<const DriverFactory *> allDrivers() {
  std::vector<const DriverFactory *> drivers = {&kCUDADriver, &kVulkanDriver, &kOpenCLDriver,
                                                &kCPUDriver,  &kWebGPUDriver, &kWasmDriver,
                                                &kWebGLDriver};
  if (const Compiler *compiler = linkedCompiler(); compiler && compiler->reference)
    drivers.push_back(compiler->reference);
  return drivers;
}

std::string deviceName(const DriverFactory &driver, unsigned index) {
  return index ? format("{}:{}", {driver.name, index}) : driver.name;
}

void refuseInChild(const VendorLibrary &library) {
  if (unsigned forks = library.forksAtStart;
      forks != VendorLibrary::kNotStarted && forks != forkCount())
    fail(KC_ERROR_NO_DEVICE, "its driver was started before a fork, and works only in the "
                             "parent; start this process with spawn instead");
}

/// Calls one of a driver's two entry points.
template <class Call>
auto enter(const DriverFactory &driver, Call call) {
  ForkBarrier starting;
  VendorLibrary *library = driver.library;
  if (library)
    refuseInChild(*library);
  auto result = call();
  if (library)
    library->forksAtStart = forkCount();
  if (library && library->hangsAtExitInChild)
    skipExitHandlersInChildren();
  return result;
}

std::vector<DeviceInfo> list(const DriverFactory &driver) { return enter(driver, driver.list); }

std::unique_ptr<Driver> openDriver(const DriverFactory &driver, unsigned index,
                                   const Options &options) {
  try {
    return enter(driver, [&] { return driver.open(index, options); });
  } catch (const Error &) {
    // The library may have started all the same, and if so it can list its devices.
    if (driver.library)
      list(driver);
    throw;
  }
}

Device *open(const DriverFactory &driver, unsigned index, const Options &options) {
  std::string name = deviceName(driver, index);
  try {
    return new Device(name, openDriver(driver, index, options), options);
  } catch (const Error &error) {
    if (error.status != KC_ERROR_NO_DEVICE)
      throw;
    fail(KC_ERROR_NO_DEVICE, "device '{}' is absent: {}", {name, error.what()});
  }
}

bool contains(const DataType &type, Scalar scalar) {
  if (type.fields.empty())
    return type.scalar == scalar;
  return std::ranges::any_of(type.fields,
                             [&](auto &field) { return contains(field.type, scalar); });
}

/// Tries devices from the fastest down. Drivers are slow to start, so each is asked only once those
/// that could beat it have failed.
class DeviceSearch {
public:
  DeviceSearch(std::span<const Kernel *const> kernels, const Options &options)
      : kernels(kernels), options(options) {}

  Device *run() {
    for (const DriverFactory *driver : allDrivers()) {
      if (driver->isProcessor)
        if (Device *device = tryPostponed(DeviceInfo::Kind::IntegratedGPU))
          return device;
      if (Device *device = tryDriver(*driver))
        return device;
    }
    if (Device *device = tryPostponed(DeviceInfo::Kind::Software))
      return device;
    fail(KC_ERROR_UNSUPPORTED, "no device can run this:{}", {reasons});
  }

private:
  struct Candidate {
    const DriverFactory *driver;
    unsigned index;
    DeviceInfo::Kind kind;
  };

  /// f64 in software is slower on a GPU than the processor's own.
  bool emulatesDoubles(const Capabilities &device) const {
    if (device.has(Feature::F64))
      return false;
    for (const Kernel *kernel : kernels)
      for (const Parameter &parameter : kernel->instance->signature.parameters)
        if (contains(parameter.type, Scalar::F64))
          return true;
    return false;
  }

  Device *tryDriver(const DriverFactory &driver) {
    std::vector<DeviceInfo> devices;
    try {
      devices = list(driver);
    } catch (const Error &error) {
      reasons += format("\n  {}: {}", {driver.name, error.what()});
    }
    for (unsigned index = 0; index < devices.size(); ++index) {
      Candidate candidate{&driver, index, devices[index].kind};
      if (emulatesDoubles(devices[index].capabilities))
        candidate.kind = DeviceInfo::Kind::Software;
      if (candidate.kind == DeviceInfo::Kind::IntegratedGPU ||
          candidate.kind == DeviceInfo::Kind::Software)
        postponed.push_back(candidate);
      else if (Device *device = tryDevice(candidate))
        return device;
    }
    return nullptr;
  }

  Device *tryPostponed(DeviceInfo::Kind slowest) {
    for (Candidate &candidate : postponed) {
      if (!candidate.driver || candidate.kind > slowest)
        continue;
      if (Device *device = tryDevice(candidate))
        return device;
      candidate.driver = nullptr;
    }
    return nullptr;
  }

  Device *tryDevice(const Candidate &candidate) {
    try {
      std::unique_ptr<Device> device(open(*candidate.driver, candidate.index, options));
      for (const Kernel *kernel : kernels)
        device->codeFor(*kernel, kernel->usualLaunch());
      return device.release();
    } catch (const Error &error) {
      if (error.status < KC_ERROR_NO_DEVICE)
        throw;
      reasons +=
          format("\n  {}: {}", {deviceName(*candidate.driver, candidate.index), error.what()});
      return nullptr;
    }
  }

  std::span<const Kernel *const> kernels;
  const Options &options;
  std::vector<Candidate> postponed;
  std::string reasons;
};

} // namespace

void listDevices(void (*visit)(const kc_device_info *, void *), void *user) {
  for (const DriverFactory *driver : allDrivers()) {
    std::vector<DeviceInfo> devices;
    try {
      devices = list(*driver);
    } catch (const Error &error) {
      kc_device_info absent{driver->name, "", error.what(), "", "", ""};
      visit(&absent, user);
    }
    for (unsigned index = 0; index < devices.size(); ++index) {
      DeviceDescription description(deviceName(*driver, index), devices[index]);
      visit(&description.view, user);
    }
  }
}

Device *openDevice(std::string_view name, const Options &options) {
  if (name == "auto")
    return openFastestDevice({}, options);

  std::string_view driverName = name.substr(0, name.find(':'));
  unsigned index = 0;
  if (driverName != name) {
    auto [end, error] = std::from_chars(name.begin() + driverName.size() + 1, name.end(), index);
    if (error != std::errc() || end != name.end())
      fail(KC_ERROR_USAGE, "in device '{}', a number must follow the colon", {name});
  }
  if (options.check && driverName != "ref")
    fail(KC_ERROR_USAGE, "only device 'ref' can check a kernel, not '{}'", {name});

  std::string known = "auto";
  for (const DriverFactory *driver : allDrivers()) {
    if (driver->name == driverName)
      return open(*driver, index, options);
    appendItem(known, driver->name);
  }
  if (driverName == "ref")
    fail(KC_ERROR_NO_DEVICE, "device 'ref' is absent: it needs the compiler, libkernelc");
  fail(KC_ERROR_USAGE, "unknown device '{}'; the devices are: {}", {name, known});
}

Device *openFastestDevice(std::span<const Kernel *const> kernels, const Options &options) {
  return options.check ? openDevice("ref", options) : DeviceSearch(kernels, options).run();
}

} // namespace kernelc
