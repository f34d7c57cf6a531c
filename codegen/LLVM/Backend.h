// Takes LLVM IR through the optimiser and one of LLVM's back ends.

#pragma once

#include "Translator.h"
#include "kernelc/CodeGen/Target.h"

#include <shared_mutex>

namespace kernelc::codegen {

struct Backend {
  std::string triple;
  std::string processor;
  /// The processor to schedule for, if it is another.
  std::string tuning;
  /// As LLVM spells them: "+avx2,+fma".
  std::string features;
  /// Whether the back end's own output is assembly text, rather than an object file.
  bool emitsText = false;
  /// Whether the output goes through another optimiser, to which a huge function can be left.
  bool isOptimizedByDriver = false;

  std::function<std::unique_ptr<Translator>(llvm::Module &)> createTranslator;
  /// Rewrites an optimised function into what the back end selects well. It may leave dead code.
  std::function<void(llvm::Function &)> prepare;
};

/// Sets all of the result but its features. With OutputForm::Code, that is an object file unless
/// the back end `emitsText`.
mlir::FailureOr<GeneratedCode> compile(mlir::ModuleOp source, const Backend &backend,
                                       OutputForm form);

/// Guards LLVM's global options and its registry of targets. Compiling reads them; lld resets them.
std::shared_mutex &globalStateMutex();

} // namespace kernelc::codegen
