// How passes get the routines that stand in for operations a target lacks, without knowing the
// front end that compiles them. docs/internals/prelude.md explains how they are named and chosen.

#pragma once

#include "kernelc/ABI/Program.h"
#include "kernelc/IR/Dialect.h"

#include "mlir/IR/DialectInterface.h"

#include <variant>

namespace kernelc {

/// Whoever makes a context attaches one to the kc dialect.
class RoutineLibrary : public mlir::DialectInterface::Base<RoutineLibrary> {
public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(RoutineLibrary)

  /// A type, or the value of an integer or bool constant.
  using Argument = std::variant<Scalar, std::int64_t>;

  struct Instance {
    /// Null on failure, which has been reported.
    kc::FuncOp function;
    bool isNoInline = false;
  };

  using Base::Base;

  static RoutineLibrary &of(mlir::MLIRContext *context) {
    auto *library =
        context->getLoadedDialect<kc::KCDialect>()->getRegisteredInterface<RoutineLibrary>();
    assert(library && "the context was made without a library of routines");
    return *library;
  }

  virtual bool has(llvm::StringRef name) const = 0;

  /// Adds a routine to `module`, with the `@noinline` functions that it calls, or finds the copy
  /// that is already there.
  virtual Instance instantiate(mlir::ModuleOp module, llvm::StringRef name,
                               llvm::ArrayRef<Argument> arguments, kc::Mode mode,
                               const Capabilities &capabilities) = 0;
};

} // namespace kernelc
