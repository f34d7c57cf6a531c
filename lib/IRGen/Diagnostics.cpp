#include "kernelc/IRGen/Diagnostics.h"

#include "Syntax.h"
#include "kernelc/IR/Refusal.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace kernelc {
namespace {

const SourceFile *findFile(StringRef name, std::span<const SourceFile> files) {
  auto found = llvm::find_if(files, [&](const SourceFile &file) { return file.name == name; });
  return found == files.end() ? nullptr : &*found;
}

/// Counts lines as the lexer does.
StringRef lineOf(StringRef text, unsigned line) {
  text.consume_front("\xEF\xBB\xBF");
  auto isBreak = [](char c) { return c == '\n' || c == '\r'; };
  for (; line > 1 && !text.empty(); --line) {
    text = text.drop_until(isBreak);
    text = text.substr(text.starts_with("\r\n") ? 2 : 1);
  }
  return text.take_until(isBreak);
}

bool continuesCharacter(char byte) { return (byte & 0xC0) == 0x80; }

/// `line` and under it a caret at byte `index`. Of a long line, only the part around the caret.
std::string excerpt(StringRef line, size_t index) {
  constexpr size_t kContext = 100;
  index = std::min(index, line.size());
  size_t begin = index > kContext ? index - kContext : 0;
  size_t end = std::min(line.size(), index + kContext);
  while (begin < index && continuesCharacter(line[begin]))
    ++begin;
  while (end > index && end < line.size() && continuesCharacter(line[end]))
    --end;

  std::string text = begin > 0 ? "..." : "";
  std::string indent(text.size(), ' ');
  for (size_t i = begin; i < end; ++i) {
    // Control characters would drive the user's terminal.
    bool isControl = llvm::isASCII(line[i]) && !llvm::isPrint(line[i]) && line[i] != '\t';
    text += isControl ? '?' : line[i];
    if (i < index && !continuesCharacter(line[i]))
      indent += line[i] == '\t' ? '\t' : ' ';
  }
  return text + (end < line.size() ? "...\n" : "\n") + indent + "^\n";
}

/// The places in `location`, innermost first.
void collectPlaces(Location location, SmallVectorImpl<FileLineColRange> &places) {
  if (auto place = dyn_cast<FileLineColRange>(location)) {
    places.push_back(place);
  } else if (auto named = dyn_cast<NameLoc>(location)) {
    collectPlaces(named.getChildLoc(), places);
  } else if (auto call = dyn_cast<CallSiteLoc>(location)) {
    collectPlaces(call.getCallee(), places);
    collectPlaces(call.getCaller(), places);
  } else if (auto fused = dyn_cast<FusedLoc>(location); fused && !fused.getLocations().empty()) {
    collectPlaces(fused.getLocations().front(), places);
  }
}

StringRef labelOf(DiagnosticSeverity severity) {
  switch (severity) {
  case DiagnosticSeverity::Note:
    return "note";
  case DiagnosticSeverity::Warning:
    return "warning";
  case DiagnosticSeverity::Remark:
    return "remark";
  case DiagnosticSeverity::Error:
    break;
  }
  return "error";
}

} // namespace

std::string frontend::formatMessage(StringRef file, unsigned line, unsigned column,
                                    StringRef severity, StringRef message,
                                    std::span<const SourceFile> files) {
  std::string text =
      (file + ":" + Twine(line) + ":" + Twine(column) + ": " + severity + ": " + message + "\n")
          .str();
  const SourceFile *source = findFile(file, files);
  if (StringRef shown = source ? lineOf(source->text, line) : ""; !shown.empty() && column > 0)
    text += excerpt(shown, column - 1);
  return text;
}

std::string renderDiagnostic(const Diagnostic &diagnostic, std::span<const SourceFile> files) {
  constexpr size_t kMaxCallsShown = 8;
  SmallVector<FileLineColRange> places;
  collectPlaces(diagnostic.getLocation(), places);
  // A place in the prelude means nothing to the user, if there is one in their own code.
  auto isForeign = [&](FileLineColRange place) { return !findFile(place.getFilename(), files); };
  if (!llvm::all_of(places, isForeign))
    llvm::erase_if(places, isForeign);
  if (places.size() > kMaxCallsShown + 1)
    places.erase(places.begin() + kMaxCallsShown, places.end() - 1);

  auto format = [&](FileLineColRange place, StringRef label, StringRef message) {
    return frontend::formatMessage(place.getFilename(), place.getStartLine(),
                                   place.getStartColumn(), label, message, files);
  };
  StringRef label = labelOf(diagnostic.getSeverity());
  std::string text = places.empty() ? (label + ": " + diagnostic.str() + "\n").str()
                                    : format(places.front(), label, diagnostic.str());
  if (diagnostic.getSeverity() != DiagnosticSeverity::Note)
    for (size_t i = 1; i < places.size(); ++i)
      text += format(places[i], "note", "called from here");
  for (const Diagnostic &note : diagnostic.getNotes())
    text += renderDiagnostic(note, files);
  return text;
}

DiagnosticLog::DiagnosticLog(MLIRContext &context, std::span<const SourceFile> files)
    : handler(&context, [this, files](Diagnostic &diagnostic) {
        DiagnosticSeverity severity = diagnostic.getSeverity();
        std::string &log = severity == DiagnosticSeverity::Error     ? errorText
                           : severity == DiagnosticSeverity::Warning ? warningText
                                                                     : remarkText;
        onlyRefusals &= severity != DiagnosticSeverity::Error || isRefusal(diagnostic);
        // Unrolled and widened code has many copies of one operation.
        if (std::string text = renderDiagnostic(diagnostic, files); !StringRef(log).contains(text))
          log += text;
      }) {}

} // namespace kernelc
