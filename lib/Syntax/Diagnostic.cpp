#include "kernelc/Syntax/Diagnostic.h"

#include "llvm/ADT/StringExtras.h"

namespace kernelc::syntax {
namespace {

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

StringRef labelOf(Diagnostic::Severity severity) {
  return severity == Diagnostic::Severity::Error     ? "error"
         : severity == Diagnostic::Severity::Warning ? "warning"
                                                     : "remark";
}

std::string locationOf(Range range, const SourceFile &file) {
  return (file.name + ":" + Twine(range.line) + ":" + Twine(range.column)).str();
}

std::string summaryOf(const Diagnostic &diagnostic) {
  std::string message = diagnostic.message;
  if (!diagnostic.suggestion.empty())
    message += "; did you mean '" + diagnostic.suggestion + "'?";
  if (!diagnostic.instance.empty())
    message += " (in '" + diagnostic.instance + "')";
  return message;
}

} // namespace

void Diagnostic::addCalls(ArrayRef<Range> calls) {
  constexpr size_t kMaxCallsShown = 8;
  for (size_t i = 0; i < calls.size(); ++i)
    if (i + 1 < kMaxCallsShown || i + 1 == calls.size())
      notes.push_back({calls[i], "called from here"});
}

std::string render(const Diagnostic &diagnostic,
                   llvm::function_ref<const SourceFile &(std::uint32_t)> fileOf) {
  auto at = [&](Range range, const Twine &message) {
    if (!range.isInFile())
      return (message + "\n").str();
    const SourceFile &file = fileOf(range.file);
    std::string text = (locationOf(range, file) + ": " + message + "\n").str();
    if (StringRef shown = lineOf(file.text, range.line); !shown.empty() && range.column > 0)
      text += excerpt(shown, range.column - 1);
    return text;
  };
  std::string text =
      at(diagnostic.range, labelOf(diagnostic.severity) + ": " + summaryOf(diagnostic));
  for (const Diagnostic::Note &note : diagnostic.notes)
    text += at(note.range, "note: " + note.message);
  return text;
}

std::string render(ArrayRef<Diagnostic> diagnostics, std::span<const SourceFile> files) {
  std::string text;
  for (const Diagnostic &diagnostic : diagnostics)
    text += render(diagnostic, [&](std::uint32_t file) -> auto & { return files[file]; });
  return text;
}

Headline headlineOf(const Diagnostic &diagnostic,
                    llvm::function_ref<const SourceFile &(std::uint32_t)> fileOf) {
  const Range range = diagnostic.range;
  return {range.isInFile() ? locationOf(range, fileOf(range.file)) : "", summaryOf(diagnostic)};
}

void sortByPlace(std::vector<Diagnostic> &diagnostics) {
  llvm::sort(diagnostics, [](const Diagnostic &a, const Diagnostic &b) {
    return a.range.caret() != b.range.caret() ? a.range.caret() < b.range.caret()
                                              : a.message < b.message;
  });
}

} // namespace kernelc::syntax
