// A file and everything that it imports, parsed.

#pragma once

#include "kernelc/ABI/EmbeddedFile.h"
#include "kernelc/Syntax/Limits.h"
#include "kernelc/Syntax/Tree.h"

#include <bitset>
#include <functional>
#include <memory>

namespace kernelc {

struct Imports {
  /// What `import "std/NAME"` finds. Each is named "NAME" or "std/NAME".
  std::span<const EmbeddedFile> standardFiles;
  /// Reads any other import, whose path has been joined to the importing file's folder. Gives
  /// nothing if it cannot. When this is empty, files come from disk.
  std::function<std::optional<std::string>(const std::string &path)> read;
  /// Tried in order after the importing file's folder.
  std::vector<std::string> folders;
};

namespace syntax {

struct Unit {
  Arena arena;
  /// The main file, then each import once. Never reallocated, since the tree points into the texts.
  std::vector<SourceFile> files;
  std::vector<FileSyntax> syntax;
  /// For each file, those that it imports without `as`, directly or not.
  std::vector<std::bitset<kMaxFiles>> visible;
  /// About syntax and imports. The tree holds whatever could be parsed in spite of them.
  std::vector<Diagnostic> errors;
  bool isLibrary = false;
};

std::unique_ptr<Unit> parse(SourceFile file, const Imports &imports);
/// The prelude: files that import nothing, and may declare names that begin with `__`.
std::unique_ptr<Unit> parseLibrary(std::span<const EmbeddedFile> files);
/// All of `text`, which is in no file, as one type or expression that may use the names of
/// `imports`. Null after an error.
const Expr *parseArgument(StringRef text, ArrayRef<Import> imports, Arena &arena,
                          std::vector<Diagnostic> &errors);

} // namespace syntax
} // namespace kernelc
