// Connects a kernel on a device with its stored tuned results. See docs/tuning.md.

#pragma once

#include "Trial.h"
#include "kernelc/ABI/TuningStore.h"

namespace kernelc {

/// A kernel's stored candidate on one device, and the sizes at which it has been checked. Every
/// method needs the device's lock.
class Winner {
public:
  /// Null if the device may not use it, or cannot load it.
  static std::shared_ptr<Winner> load(const Kernel &defaults, Device &device,
                                      const TuningResult &result);

  Winner(Kernel &kernel, Trial trial, std::optional<TuningShape> shape);

  /// Whether it gives the results of `defaults` at the sizes of `arguments`, which must be the last
  /// that were checked, and are again on return. At new sizes this may run a trial, and wait.
  /// It throws only what the caller must hear of: an interrupt, or a failure of other work.
  bool isProvenFor(Kernel &defaults, Device &device, std::span<const kc_argument> arguments);

  /// The defaults own it.
  Kernel &kernel;
  /// Set once its code has failed to compile or load.
  bool isBroken = false;

private:
  void readSizes(const LaunchScratch &scratch);

  Trial trial;
  /// That of its search.
  std::optional<TuningShape> shape;
  /// For each word of the values and tensors, the bits that are integers.
  std::vector<std::uint32_t> integerBits;
  /// All that may decide how the work of the current launch is divided. A member, so that a launch
  /// allocates nothing.
  std::vector<std::uint32_t> sizes;
  TuningShape launchShape;
  std::map<std::vector<std::uint32_t>, Trial::Verdict> verdicts;
  /// Counted apart, so that other shapes cannot use up the trials of the one that was tuned.
  std::uint64_t trialsAtOwnShape = 0, trialsElsewhere = 0;
  std::uint64_t unprovenLaunches = 0;
};

/// All of a kernel's results for one device. A winner is compiled when a launch first needs it.
/// Every method needs the device's lock.
class Winners {
public:
  /// Null if there are none. Results that `earlier` has too keep what their trials have shown.
  static std::shared_ptr<Winners> find(const Kernel &defaults, Device &device,
                                       const Winners *earlier);

  /// The one for the arguments that were checked last, or null for the defaults.
  Winner *forLaunch(const Kernel &defaults, Device &device);
  /// The one that has no shape, or else that of the largest.
  Winner *forAnyShape(const Kernel &defaults, Device &device);
  /// The result of a search on just that shape, or null.
  const TuningResult *resultFor(const TuningShape &wanted) const;

  /// Grows whenever this process stores or forgets a result, so that every open device follows.
  static inline std::atomic<std::uint64_t> revision = 1;

private:
  struct Entry {
    TuningResult result;
    /// Unset until it is needed.
    std::optional<std::shared_ptr<Winner>> winner;

    Winner *loaded(const Kernel &defaults, Device &device);
  };

  Entry &nearestTo(const TuningShape &wanted);

  std::vector<Entry> entries;
  std::map<TuningShape, Entry *> choices;
  /// Of the current launch. A member, so that a launch allocates nothing.
  TuningShape shape;
};

/// Gives the shape of the arguments that were checked last.
void readShape(const Kernel &kernel, const LaunchScratch &scratch, TuningShape &shape);

/// Throws KC_ERROR_UNSUPPORTED if the cache is off, or if the kernel promises exact results.
void storeTuned(const Kernel &kernel, Device &device, const TuningResult &result);
/// For every shape.
void forgetTuned(const Kernel &kernel, Device &device);

/// Under `--remarks`, says why `kernel` runs without its tuned result.
void remarkUntuned(const Kernel &kernel, const Device &device, std::string_view why);

} // namespace kernelc
