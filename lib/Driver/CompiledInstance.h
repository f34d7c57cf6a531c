// A kernel instance whose variants are compiled when they are asked for.

#pragma once

#include "Cache.h"
#include "Session.h"

namespace kernelc::driver {

/// The version of the IR's text, in the module attribute of this name.
constexpr llvm::StringLiteral kVersionAttribute = "kc.version";
constexpr int64_t kIRVersion = 1;

/// Where the IR of one instance comes from.
struct Origin {
  /// The front end's IR for a device, or null with a diagnostic. It is made anew each time, since
  /// the passes use it up and `has(…)` depends on the device.
  std::function<mlir::OwningOpRef<mlir::ModuleOp>(DiagnosticLog &, const Capabilities &)> build;
  /// For diagnostics. `build` keeps them alive.
  std::span<const SourceFile> files;
  /// Of everything that `build` reads.
  CacheKey key;
};

/// What `has(…)` sees when no device is in question: all that the compiler can supply anywhere.
const Capabilities &neutralCapabilities();

/// The devices that a bundle's code for `target` is made for, best first. Unless `wanted` is empty,
/// only those among it.
Profiles profilesFor(std::string_view target, const Options &options, const Profiles &wanted);

/// The device that plain code for `target` is made for.
Capabilities plainProfile(std::string_view target, const Options &options);

/// What `has(…)` sees on a device.
Capabilities withTraits(Capabilities device);

/// Checks the kernel, and throws KC_ERROR_SOURCE if it is at fault.
std::shared_ptr<Instance> createInstance(Origin origin, const Cache &cache, const Options &options);

} // namespace kernelc::driver
