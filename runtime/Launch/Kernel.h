// Modules and kernels as the C API sees them. They remember every deduction, so that a launch finds
// its instance without a lock or an allocation.

#pragma once

#include "ABI/Expression.h"
#include "Counted.h"
#include "TypeHandle.h"
#include "kernelc/ABI/Module.h"
#include "kernelc/ABI/TuningStore.h"

#include <forward_list>
#include <mutex>

namespace kernelc {
using Kernel = ::kc_kernel;

/// Argument `index` of a launch, which may have left it out.
inline const kc_argument &argumentAt(std::span<const kc_argument> arguments, std::size_t index) {
  static constexpr kc_argument kDefault{.kind = KC_ARGUMENT_DEFAULT};
  return index < arguments.size() ? arguments[index] : kDefault;
}

} // namespace kernelc

/// Belongs to its module, whose reference count it shares.
struct kc_kernel {
  struct DimensionOf {
    std::uint32_t parameter, dimension;
  };

  /// With `instance` null, one whose generic parameters are still to be deduced.
  kc_kernel(kc_module &module, const kernelc::KernelInfo &info, kernelc::Options options,
            std::shared_ptr<const kernelc::Instance> instance = nullptr);
  ~kc_kernel();

  /// Both give a kernel that has an instance. Neither checks the arguments against it.
  kc_kernel &specialize(std::span<const kc_type *const> types);
  kc_kernel &specializeFor(std::span<const kc_argument> arguments);

  /// What a step of this recipe launches.
  kc_kernel &part(const std::string &partName) const;

  /// This instance with other values for some constants, as kc_kernel_candidate describes.
  kc_kernel &candidate(const kernelc::Definitions &constants) const;

  const std::string &name() const { return instance ? instance->signature.instance : info.name; }
  /// Allows fewer than there are parameters, if the rest have defaults.
  void checkArgumentCount(std::size_t count) const;

  /// What a launch with fresh buffers is specialised on, and so nearly always the code it needs.
  kernelc::Specialization usualLaunch() const;

  kc_module &module;
  const kernelc::KernelInfo &info;
  const kernelc::Options options;
  const std::shared_ptr<const kernelc::Instance> instance;
  std::vector<kc_parameter> parameters;
  std::vector<kc_generic> generics;

  // The rest of what is public is set only with an instance.

  /// Never reused, unlike an address.
  std::uint64_t id = 0;
  /// Devices watch this to know when they can unload the code.
  std::shared_ptr<const void> lifetime;
  /// Where the words of each value or tensor start among all of them, and last their total.
  std::vector<std::uint32_t> valueOffsets;
  /// Pairs of dimensions that have one name, each with the first that has it.
  std::vector<std::array<DimensionOf, 2>> equalSizes;
  /// The tensor for each of whose elements it runs once, if there is one.
  std::optional<std::uint32_t> gridTensor;
  std::vector<kernelc::Expression> grid;
  /// One for each buffer of the signature's implied grid.
  std::vector<kernelc::Expression> gridLimits;
  std::vector<kernelc::Expression> requirements;
  /// Whether a tuned result may stand in for it. A candidate was checked as it is, and a recipe
  /// with the parts that it has.
  bool isTunable = false;

private:
  struct Deduction;
  struct Part;

  void layOutParameters();
  /// Those of `types` whose parameters depend on a generic, as a Module takes them.
  std::vector<const kernelc::DataType *> genericTypes(std::span<const kc_type *const> types) const;
  kc_kernel &instantiate(std::span<const kc_type *const> types);
  kc_kernel &deduce(std::span<const kc_argument> arguments);

  /// What `parameters` point into.
  std::vector<std::vector<const char *>> dimensionNames;
  std::forward_list<std::string> fixedSizes;
  /// Up to the last parameter without a default.
  std::size_t neededArguments = 0;
  mutable std::mutex mutex;
  mutable std::vector<std::unique_ptr<Part>> parts;
  mutable std::map<kernelc::Definitions, std::unique_ptr<kc_kernel>> candidates;
  std::vector<std::unique_ptr<kc_kernel>> instances;
  /// A list that only grows, at its head.
  std::atomic<const Deduction *> deductions = nullptr;
};

struct kc_module : kernelc::Counted<kc_module> {
  kc_module(std::string_view contents, std::string name, kernelc::Options options);

  /// `spelling` is empty for the only kernel.
  kc_kernel &findKernel(std::string_view spelling, kernelc::Options base,
                        const kernelc::Options *overrides);

  const std::string name;
  const kernelc::Options options;
  const bool isBundle;
  std::shared_ptr<const kernelc::Module> source;

private:
  const kernelc::KernelInfo &findInfo(std::string_view kernel) const;

  std::mutex mutex;
  std::multimap<const kernelc::KernelInfo *, kc_kernel> kernels;
};

namespace kernelc {

/// Of kernels that have instances.
std::string buildBundle(std::span<const Kernel *const> kernels, std::string_view targets,
                        const Options &options);

/// Throws KC_ERROR_USAGE if the linked compiler does not know it.
void checkTarget(std::string_view target);

} // namespace kernelc
