// Turns the diagnostics of the front end and of every later pass into text for the user.

#pragma once

#include "kernelc/IRGen/Source.h"

#include "mlir/IR/Diagnostics.h"

namespace kernelc {

/// "file:line:col: error: …", the source line and a caret; then the calls that led there, and the
/// diagnostic's notes. Every line ends in a newline. `files` supplies the source lines.
std::string renderDiagnostic(const mlir::Diagnostic &diagnostic, std::span<const SourceFile> files);

/// Collects a context's diagnostics for as long as it lives. `files` must outlive it.
class DiagnosticLog {
public:
  DiagnosticLog(mlir::MLIRContext &context, std::span<const SourceFile> files);

  const std::string &errors() const { return errorText; }
  /// Whether every error so far came through emitRefusal.
  bool hasOnlyRefusals() const { return onlyRefusals; }
  const std::string &warnings() const { return warningText; }
  const std::string &remarks() const { return remarkText; }

private:
  std::string errorText;
  std::string warningText;
  std::string remarkText;
  bool onlyRefusals = true;
  mlir::ScopedDiagnosticHandler handler;
};

} // namespace kernelc
