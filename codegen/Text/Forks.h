// SwiftShader, which runs a browser's shaders where there is no GPU, follows every shortest path
// through a loop. So each fork in one, such as an `if` with an `else`, can double its compile time.
// An `if` alone has just one such path.

#pragma once

#include "kernelc/IR/Dialect.h"

namespace kernelc::shader {

/// What reaches the driver as a branch with two arms.
enum class Forks : std::uint8_t {
  Elses,
  ElsesAndSelects,
};

/// Whether some loop has so many that they must be spelled in another way.
bool hasLoopWithMany(Forks forks, mlir::ModuleOp module);

} // namespace kernelc::shader
