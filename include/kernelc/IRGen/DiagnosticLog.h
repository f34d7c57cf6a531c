// Gathers what the front end and every later pass report, and renders it for the user at the end.

#pragma once

#include "kernelc/Syntax/Diagnostic.h"

#include "mlir/IR/Diagnostics.h"

#include <deque>

namespace kernelc {

/// Collects a context's diagnostics for as long as it lives. `files` must outlive it.
class DiagnosticLog {
public:
  using Severity = syntax::Diagnostic::Severity;

  DiagnosticLog(mlir::MLIRContext &context, std::span<const SourceFile> files);

  mlir::MLIRContext &context() const { return owner; }
  /// Leaves out a repeat: unrolled and widened code has many copies of one operation.
  void add(syntax::Diagnostic diagnostic);

  llvm::ArrayRef<syntax::Diagnostic> all() const { return diagnostics; }
  /// Whether every error so far came through emitRefusal.
  bool hasOnlyRefusals() const { return onlyRefusals; }
  std::string errors() const { return render(Severity::Error); }
  std::string warnings() const { return render(Severity::Warning); }
  std::string render(Severity severity) const;
  /// Of the first of those, if there is one.
  std::optional<Headline> headline(Severity severity) const;

private:
  void take(mlir::Diagnostic &reported);
  /// The places in `location`, innermost first.
  llvm::SmallVector<syntax::Range> placesOf(mlir::Location location);
  std::uint32_t indexOf(llvm::StringRef name);
  const SourceFile &fileAt(std::uint32_t index) const;

  mlir::MLIRContext &owner;
  std::span<const SourceFile> files;
  /// Files that locations name but whose text is not at hand. Their numbers follow those of
  /// `files`.
  std::deque<SourceFile> otherFiles;
  std::vector<syntax::Diagnostic> diagnostics;
  bool onlyRefusals = true;
  mlir::ScopedDiagnosticHandler handler;
};

} // namespace kernelc
