// One use of MLIR: a context of its own, so that threads share nothing, and what it reported.

#pragma once

#include "kernelc/ABI/Error.h"
#include "kernelc/IR/ModuleInfo.h"
#include "kernelc/IRGen/DiagnosticLog.h"
#include "kernelc/Prelude/Prelude.h"

namespace kernelc::driver {

class Session {
public:
  /// `files` must outlive the session.
  explicit Session(std::span<const SourceFile> files)
      : ownContext(createContext()), diagnostics(*ownContext, files) {
    attachPrelude(*ownContext->getLoadedDialect<kc::KCDialect>());
  }

  mlir::MLIRContext &context() { return *ownContext; }
  DiagnosticLog &log() { return diagnostics; }

  /// Throws the errors reported so far.
  [[noreturn]] void fail(kc_status status) const {
    if (diagnostics.errors().empty())
      throw Error(KC_ERROR_INTERNAL, "the compiler failed without saying why");
    throw Error(status, llvm::StringRef(diagnostics.errors()).rtrim().str(),
                diagnostics.headline(DiagnosticLog::Severity::Error));
  }

  /// The same for a kernel that has passed its checks: a refusal, or else a bug of ours.
  [[noreturn]] void failToLower() const {
    if (diagnostics.hasOnlyRefusals())
      fail(KC_ERROR_UNSUPPORTED);
    throw Error(KC_ERROR_INTERNAL, "internal error in the compiler:\n" +
                                       llvm::StringRef(diagnostics.errors()).rtrim().str());
  }

private:
  std::unique_ptr<mlir::MLIRContext> ownContext;
  DiagnosticLog diagnostics;
};

} // namespace kernelc::driver
