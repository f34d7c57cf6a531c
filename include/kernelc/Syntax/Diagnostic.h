// What the compiler has to say about a place in the source. It stays data until it is shown, so
// that an editor can underline the range and apply the suggestion.

#pragma once

#include "kernelc/ABI/Messages.h"

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/ADT/SmallVector.h"
#include "llvm/ADT/StringRef.h"
#include "llvm/ADT/Twine.h"

#include <optional>
#include <span>
#include <string>
#include <tuple>
#include <vector>

namespace kernelc {

struct SourceFile {
  std::string name;
  std::string text;
};

namespace syntax {

using llvm::ArrayRef;
using llvm::SmallVector;
using llvm::StringRef;
using llvm::Twine;

struct Range {
  /// Nowhere, or in text that came with the request, such as the value of a `-D`.
  static constexpr std::uint32_t kNoFile = 0xffffffff;

  std::uint32_t file = kNoFile;
  /// Where a caret points: at the operator of `a + b`, for instance. Both count from 1, and the
  /// column counts bytes.
  std::uint32_t line = 0;
  std::uint32_t column = 0;
  /// The bytes of the file that it covers. A pass knows only the caret, and leaves both 0.
  std::uint32_t begin = 0;
  std::uint32_t end = 0;

  bool isInFile() const { return file != kNoFile; }
  auto caret() const { return std::tuple(file, line, column); }
  bool operator==(const Range &) const = default;
};

struct Diagnostic {
  enum class Severity : std::uint8_t { Error, Warning, Remark };

  struct Note {
    Range range;
    std::string message;

    bool operator==(const Note &) const = default;
  };

  Range range;
  std::string message;
  Severity severity = Severity::Error;
  /// Text that was probably meant, in place of `range`.
  std::string suggestion;
  /// The instance of a generic function that it is in, such as "quantize<f32,bf16>".
  std::string instance;
  /// The calls that led here, innermost first, and then other places that bear on it.
  std::vector<Note> notes;

  bool isError() const { return severity == Severity::Error; }
  /// Adds a note for each of `calls`, innermost first. Of a long chain it keeps both ends.
  void addCalls(ArrayRef<Range> calls);
  bool operator==(const Diagnostic &) const = default;
};

/// "file:line:col: error: …", the source line and a caret, and the same for each note. Every line
/// ends in a newline.
std::string render(const Diagnostic &diagnostic,
                   llvm::function_ref<const SourceFile &(std::uint32_t)> fileOf);
std::string render(ArrayRef<Diagnostic> diagnostics, std::span<const SourceFile> files);
/// The parts of the first line of that.
Headline headlineOf(const Diagnostic &diagnostic,
                    llvm::function_ref<const SourceFile &(std::uint32_t)> fileOf);

/// Orders them as they stand in the source.
void sortByPlace(std::vector<Diagnostic> &diagnostics);

} // namespace syntax
} // namespace kernelc
