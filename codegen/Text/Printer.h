// Prints a module's statements in any C-like language.

#pragma once

#include "Language.h"

namespace kernelc::shader {

struct PrintedCode {
  /// The definitions of the functions that the kernel calls.
  std::string functions;
  /// The kernel's statements, indented once.
  std::string body;
};

mlir::FailureOr<PrintedCode> printCode(Language &language);

} // namespace kernelc::shader
