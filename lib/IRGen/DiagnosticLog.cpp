#include "kernelc/IRGen/DiagnosticLog.h"

#include "kernelc/IR/Refusal.h"

namespace kernelc {

DiagnosticLog::DiagnosticLog(mlir::MLIRContext &context, std::span<const SourceFile> files)
    : owner(context), files(files),
      handler(&context, [this](mlir::Diagnostic &reported) { take(reported); }) {}

void DiagnosticLog::add(syntax::Diagnostic diagnostic) {
  onlyRefusals &= !diagnostic.isError();
  if (!llvm::is_contained(diagnostics, diagnostic))
    diagnostics.push_back(std::move(diagnostic));
}

std::uint32_t DiagnosticLog::indexOf(llvm::StringRef name) {
  auto isNamed = [&](const SourceFile &file) { return file.name == name; };
  if (auto found = llvm::find_if(files, isNamed); found != files.end())
    return std::uint32_t(found - files.begin());
  size_t index = llvm::find_if(otherFiles, isNamed) - otherFiles.begin();
  if (index == otherFiles.size())
    otherFiles.push_back({name.str()});
  return std::uint32_t(files.size() + index);
}

const SourceFile &DiagnosticLog::fileAt(std::uint32_t index) const {
  return index < files.size() ? files[index] : otherFiles[index - files.size()];
}

llvm::SmallVector<syntax::Range> DiagnosticLog::placesOf(mlir::Location location) {
  llvm::SmallVector<syntax::Range> places;
  for (llvm::SmallVector<mlir::Location> pending{location}; !pending.empty();) {
    mlir::Location next = pending.pop_back_val();
    if (auto place = llvm::dyn_cast<mlir::FileLineColRange>(next))
      places.push_back(
          {indexOf(place.getFilename()), place.getStartLine(), place.getStartColumn()});
    else if (auto named = llvm::dyn_cast<mlir::NameLoc>(next))
      pending.push_back(named.getChildLoc());
    else if (auto call = llvm::dyn_cast<mlir::CallSiteLoc>(next))
      pending.append({call.getCaller(), call.getCallee()});
    else if (auto fused = llvm::dyn_cast<mlir::FusedLoc>(next))
      llvm::append_range(pending, fused.getLocations().take_front());
  }
  // A place in the prelude means nothing to the user, if there is one in their own code.
  auto isForeign = [&](syntax::Range place) { return place.file >= files.size(); };
  if (!llvm::all_of(places, isForeign))
    llvm::erase_if(places, isForeign);
  if (places.empty())
    places.emplace_back();
  return places;
}

void DiagnosticLog::take(mlir::Diagnostic &reported) {
  llvm::SmallVector<syntax::Range> places = placesOf(reported.getLocation());
  mlir::DiagnosticSeverity severity = reported.getSeverity();
  syntax::Diagnostic diagnostic{places.front(), reported.str(),
                                severity == mlir::DiagnosticSeverity::Error     ? Severity::Error
                                : severity == mlir::DiagnosticSeverity::Warning ? Severity::Warning
                                                                                : Severity::Remark};
  diagnostic.addCalls(llvm::ArrayRef(places).drop_front());
  for (const mlir::Diagnostic &note : reported.getNotes())
    diagnostic.notes.push_back({placesOf(note.getLocation()).front(), note.str()});

  bool staysRefusal = onlyRefusals && (!diagnostic.isError() || isRefusal(reported));
  add(std::move(diagnostic));
  onlyRefusals = staysRefusal;
}

std::string DiagnosticLog::render(Severity severity) const {
  std::string text;
  for (const syntax::Diagnostic &diagnostic : diagnostics)
    if (diagnostic.severity == severity)
      text += syntax::render(diagnostic, std::bind_front(&DiagnosticLog::fileAt, this));
  return text;
}

std::optional<Headline> DiagnosticLog::headline(Severity severity) const {
  auto first = std::ranges::find(diagnostics, severity, &syntax::Diagnostic::severity);
  if (first == diagnostics.end())
    return std::nullopt;
  return syntax::headlineOf(*first, std::bind_front(&DiagnosticLog::fileAt, this));
}

} // namespace kernelc
