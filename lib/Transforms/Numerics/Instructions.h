// Decides how a target gets each kc.math and kc.convert: as an instruction, or from which routine
// of the prelude. docs/internals/prelude.md describes the rules.

#pragma once

#include "kernelc/IR/Builder.h"
#include "kernelc/IR/RoutineLibrary.h"

namespace kernelc {

struct Routine {
  std::string name;
  llvm::SmallVector<RoutineLibrary::Argument, 2> arguments;
  kc::Mode mode = kc::Mode::precise;
  /// For the user, if the routine is much slower than the instruction would be.
  llvm::StringRef remark;
  /// Flushing cannot change the routine's result, so its own arithmetic needs no checks.
  bool toleratesFlushing = false;
};

/// The operation is an instruction already; or this value, made with the builder, replaces it; or
/// this routine does.
using Choice = std::variant<std::monostate, mlir::Value, Routine>;

/// Whether the basic arithmetic on a float type gives IEEE's result for every operand.
bool isFaithful(mlir::Type type, const Capabilities &caps);

/// Whether lib/Prelude/Math defines `op`.
bool isMathFunction(mlir::Operation *op);

/// Whether `op` makes an f32 of a 32-bit integer that may have too many digits for it.
bool mayRoundAnInteger(kc::ConvertOp op);

/// The hardware's own operation, rounded as written: a driver that may fuse cannot see its result.
mlir::Value bareOperation(Builder &builder, kc::MathKind kind, mlir::ValueRange inputs,
                          kc::Mode mode, const Capabilities &caps);

/// Makes the sums and products in `function` and its callees the hardware's own, each rounded as
/// written, where mode `exact` would otherwise check them one by one.
void useBareArithmetic(kc::FuncOp function, const Capabilities &caps);

Choice chooseFor(kc::MathOp op, const Capabilities &caps, Builder &builder);
Choice chooseFor(kc::ConvertOp op, const Capabilities &caps, Builder &builder);

} // namespace kernelc
