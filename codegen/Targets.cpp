// The registry of code generators.

#include "Targets.h"

namespace kernelc {

llvm::ArrayRef<const Target *> allTargets() {
  static const std::vector<const Target *> targets = {
      // One per line, in the order that users see them.
      &ptxTarget(),  &openclTarget(), &spirvTarget(), &glslTarget(),
      &wgslTarget(), &webglTarget(),  &wasmTarget(),  &cpuTarget(),
  };
  return targets;
}

const Target *findTarget(llvm::StringRef name) {
  for (const Target *target : allTargets())
    if (target->name() == name)
      return target;
  return nullptr;
}

} // namespace kernelc
