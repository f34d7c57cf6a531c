// An open device: a driver, the code loaded into it, and the lock that serialises both.

#pragma once

#include "ABI/Expression.h"
#include "Counted.h"
#include "System/Fork.h"
#include "kernelc/Drivers/Driver.h"

#include <map>
#include <mutex>
#include <unordered_map>

namespace kernelc {

class Allocation;
class Recipe;
class Winners;
struct View;
using Device = ::kc_device;
using Graph = ::kc_graph;
using Kernel = ::kc_kernel;

/// A kc_device_info with the strings that it points to.
class DeviceDescription {
public:
  DeviceDescription(std::string name, const DeviceInfo &info);
  DeviceDescription(const DeviceDescription &) = delete;
  DeviceDescription &operator=(const DeviceDescription &) = delete;

  const std::string name;
  kc_device_info view;

private:
  std::vector<std::string> features;
  std::vector<const char *> featureNames;
  std::string featureList;
};

/// A variant in a driver.
struct LoadedCode {
  Signature signature;
  Variant variant;
  bool hasLog = false;
  /// One of these two.
  std::unique_ptr<Executable> executable;
  std::shared_ptr<const Recipe> recipe;
};

/// What a launch works in. It is kept between launches, so that they allocate nothing.
struct LaunchScratch {
  /// The span of a buffer argument, in bits.
  struct Place {
    Allocation *allocation = nullptr;
    std::uint64_t begin = 0;
    std::uint64_t end = 0;
    /// What its binding includes before it.
    std::uint32_t skipped = 0;
    /// Its `Length` word.
    std::uint32_t length = 0;
    /// The argument, if its parameter is a tensor.
    const View *tensor = nullptr;
  };

  std::vector<ArgumentFacts> facts;
  std::vector<Place> places;
  /// The words of each value, and the ShapeWords of each tensor.
  std::vector<std::uint32_t> values;
  Specialization specialization;
  std::vector<Binding> bindings;
  std::vector<std::uint32_t> words;
};

} // namespace kernelc

struct kc_device : kernelc::Counted<kc_device> {
  kc_device(std::string name, std::unique_ptr<kernelc::Driver> driver, kernelc::Options options);
  ~kc_device();

  const char *name() const { return description.name.c_str(); }

  /// The code for a specialised kernel, compiled and loaded on first use.
  const std::shared_ptr<kernelc::LoadedCode> &codeFor(const kernelc::Kernel &kernel,
                                                      const kernelc::Specialization &launch);

  /// The stored results of a tunable kernel, or null. They are looked up on first use, and again
  /// once this process has stored or forgotten any.
  kernelc::Winners *tunedFor(const kernelc::Kernel &kernel);

  /// The graph that this thread is recording, if any.
  kernelc::Graph *recording() const {
    return recordings.empty() || isRehearsing ? nullptr : findRecording();
  }

  /// Guards everything below.
  kernelc::DeviceMutex mutex;
  const std::unique_ptr<kernelc::Driver> driver;
  const kernelc::Options options;
  const kernelc::DeviceDescription description;
  std::vector<kernelc::Graph *> recordings;
  kernelc::LaunchScratch scratch;
  /// Collects the messages of a launch outside a graph.
  std::unique_ptr<kernelc::Memory> log;
  /// Scratch memory that recipes have finished with, by its size in bytes.
  std::multimap<std::uint64_t, std::unique_ptr<kernelc::Memory>> spareMemory;
  /// While the steps of a recipe are checked, how many more it may take, with the recipes that it
  /// launches.
  std::uint64_t *stepsLeft = nullptr;
  /// While a recipe runs its steps, all of which it has checked.
  bool isRunningSteps = false;
  bool isTiming = false;
  /// Set while kernels are compared or timed on copies. Launches then run as they are and at once,
  /// even while a graph is recorded, and print nothing.
  bool isRehearsing = false;

private:
  struct KernelCode {
    /// Expires with the kernel.
    std::weak_ptr<const void> kernel;
    std::vector<std::pair<kernelc::Specialization, std::shared_ptr<kernelc::LoadedCode>>> variants;
    std::shared_ptr<kernelc::Winners> tuned;
    /// Winners::revision when that was looked up.
    std::uint64_t tunedRevision = 0;
  };

  KernelCode &entryFor(const kernelc::Kernel &kernel);
  kernelc::Graph *findRecording() const;

  /// By Kernel::id.
  std::unordered_map<std::uint64_t, KernelCode> loaded;
};

namespace kernelc {

void listDevices(void (*visit)(const kc_device_info *, void *), void *user);

/// The caller owns the result.
Device *openDevice(std::string_view name, const Options &options);
Device *openFastestDevice(std::span<const Kernel *const> kernels, const Options &options);

} // namespace kernelc
