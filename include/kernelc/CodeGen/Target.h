// A code generator: a table of what its target can do, and a spelling of the lowered IR.

#pragma once

#include "kernelc/ABI/Program.h"
#include "kernelc/IR/Dialect.h"

namespace kernelc {

enum class OutputForm : std::uint8_t {
  Code,     ///< What the device loads.
  Assembly, ///< The same as text.
  LLVM,     ///< The optimised LLVM IR, where the target goes through it.
};

struct GeneratedCode {
  std::string code;
  std::string entry;
  /// The device features that the code relies on.
  std::vector<Capability> features;
  /// For Layout::sharedBytes.
  std::uint32_t sharedBytes = 0;
};

class Target {
public:
  virtual ~Target() = default;

  virtual llvm::StringRef name() const = 0;
  /// Whether OutputForm::Code is text.
  virtual bool isText() const = 0;

  /// The devices to compile for when none is at hand, best first: a bundle gets variants for each,
  /// and plain output is for the first. `arch` may be empty; one that is unknown gives none.
  virtual std::vector<Capabilities> profiles(llvm::StringRef arch) const = 0;

  /// The `arch` of plain output when the user names none, if the first profile is too narrow.
  virtual llvm::StringRef portableArch() const { return {}; }

  /// A feature that marks a driver with a fault, if any. Where the code for such a driver
  /// differs, a bundle has that too.
  virtual std::optional<Feature> driverFault() const { return std::nullopt; }

  /// Adds this target's traits and instructions to what a device or profile reports.
  virtual void complete(Capabilities &capabilities) const = 0;

  /// Spells a module that went through the pipeline, and leaves it unchanged.
  virtual mlir::FailureOr<GeneratedCode>
  generate(mlir::ModuleOp module, const Capabilities &capabilities, OutputForm form) const = 0;
};

/// Answers Target::profiles from a fixed list: all of it for no `arch`, else those of that name.
inline std::vector<Capabilities> selectProfiles(std::vector<Capabilities> all,
                                                llvm::StringRef arch) {
  if (!arch.empty())
    std::erase_if(all, [&](const Capabilities &profile) { return profile.arch != arch; });
  return all;
}

llvm::ArrayRef<const Target *> allTargets();
const Target *findTarget(llvm::StringRef name);

} // namespace kernelc
