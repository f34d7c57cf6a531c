// Where kernels come from: a loaded bundle, or the compiler. Any method may be called from many
// threads at once, and fails by throwing Error. The caller remembers results, so an implementation
// sees each question about once per kernel handle and device.

#pragma once

#include "kernelc/ABI/Error.h"
#include "kernelc/ABI/Options.h"

#include <algorithm>
#include <map>
#include <memory>

namespace kernelc {

struct DriverFactory;
class TuningStore;

/// What is known of a kernel before its generic parameters are.
struct KernelInfo {
  struct Generic {
    std::string name;
    /// Spelled as in Signature::instance; empty if there is none.
    std::string defaultValue;
  };
  struct Parameter {
    std::string name;
    kernelc::Parameter::Kind kind = kernelc::Parameter::Kind::Value;
    /// The value's or the element's type as the source has it: "f32", "S", "vec<T,4>".
    std::string declared;
    /// Set unless it depends on a generic parameter.
    std::optional<DataType> type;
    /// 4 if it is declared as `vec<T, 4>`; 0 unless it is such a vector, with a literal count.
    std::uint32_t declaredLanes = 0;
    /// A tensor's dimensions as the source has them: "m", "3", "N * 2".
    std::vector<std::string> shape;
    /// As the source has it; empty if there is none.
    std::string defaultValue;
  };

  std::string name;
  std::vector<Generic> generics;
  std::vector<Parameter> parameters;
};

/// What a comparison of two launches' results needs to know of the code.
struct Behavior {
  /// kc_float_use bits.
  std::uint32_t floatUse = 0;
  /// Whether the wrong contents in a buffer could make it hang, race or leave its memory.
  bool trustsData = false;

  Behavior &operator|=(const Behavior &other) {
    floatUse |= other.floatUse;
    trustsData |= other.trustsData;
    return *this;
  }
};

/// Kinds of device that a bundle's code for one target is made for.
using Profiles = std::vector<Capabilities>;

/// What a bundle holds of one instance for one target.
struct BundledCode {
  /// Best first.
  std::vector<Variant> variants;
  /// The parts that its plans launch, each with the devices that would take such a plan.
  std::map<std::string, Profiles> parts;

  void addParts(const Variant &variant, const Profiles &takers) {
    if (!variant.plan)
      return;
    for (const Plan::Step &step : variant.plan->steps)
      if (!step.loop) {
        Profiles &known = parts[step.part];
        std::ranges::copy_if(takers, std::back_inserter(known), [&](const Capabilities &taker) {
          return !std::ranges::count(known, taker);
        });
      }
  }
};

/// A kernel with all its generic arguments and its mode. Keeps alive whatever it needs.
class Instance {
public:
  virtual ~Instance() = default;

  /// The best code that `device` can run. It assumes no more than `launch` says; if it lacks the
  /// launch's aliases, the caller copies those arguments aside. `device` is as the driver reports
  /// it, less the hidden features. Throws KC_ERROR_UNSUPPORTED if there is none.
  virtual Variant variantFor(const Capabilities &device, const Specialization &launch) const = 0;

  /// Enough for the `wanted` profiles of `target`, or for all if that is empty. Reads `arch` and
  /// `without` of the options.
  virtual BundledCode codeFor(std::string_view target, const Options &options,
                              const Profiles &wanted) const = 0;

  /// For kc_kernel_compile.
  virtual std::string emit(std::string_view target, kc_output output,
                           const Options &options) const = 0;

  /// The plan of a recipe, for the device that emit() assumes. Nothing for any other kernel.
  virtual std::optional<Plan> planFor(std::string_view /*target*/, const Options &) const {
    return std::nullopt;
  }

  /// Of the code for `device`, with all that it launches. Throws KC_ERROR_UNSUPPORTED in a bundle.
  virtual Behavior behaviorOn(const Capabilities &device) const = 0;

  /// What a step launches, in a plan that this instance has given.
  virtual std::shared_ptr<const Instance> part(const std::string & /*name*/) const {
    return nullptr;
  }

  Signature signature;
  /// As in Program.
  std::vector<std::array<std::uint32_t, 2>> inPlace;
};

class Module {
public:
  virtual ~Module() = default;

  /// Finds the instance of `kernel`, which is one of `kernels`. `options` are the module's with the
  /// kernel's on top; arguments written as "name<f32,bf16>" are among its definitions, and one that
  /// the kernel does not have is ignored. `types` has an entry for each parameter, null where
  /// nothing is known. The caller checks the arguments against the result, so a type that takes no
  /// part in deduction needs no check here.
  virtual std::shared_ptr<const Instance>
  instantiate(const KernelInfo &kernel, const Options &options,
              std::span<const DataType *const> types) const = 0;

  /// False if it is known beforehand that no instance fits such a request, as in a bundle.
  virtual bool offers(const KernelInfo &, const Options &,
                      std::span<const DataType *const> /*types*/) const {
    return true;
  }

  /// Whether a top-level `const` or `type` has this name, so that a definition can override it.
  virtual bool hasConstant(std::string_view /*name*/) const { return false; }
  /// Null unless the module is source, the only kind whose constants can still change.
  virtual const TuningStore *tunings() const { return nullptr; }

  /// Filled in by the constructor.
  std::vector<KernelInfo> kernels;
  /// As kc_module_import_path gives them.
  std::vector<std::string> importPaths;
};

/// What libkernelc adds to the runtime.
struct Compiler {
  /// Parses and checks .kc source, or IR if `name` ends in ".mlir".
  std::shared_ptr<const Module> (*load)(std::string_view text, const std::string &name,
                                        const Options &options);
  std::vector<std::string> targets;
  /// The `ref` device.
  const DriverFactory *reference;
};

/// Defined once in each shared library: by lib/Driver, and as null by runtime/NoCompiler.cpp.
const Compiler *linkedCompiler();

} // namespace kernelc
