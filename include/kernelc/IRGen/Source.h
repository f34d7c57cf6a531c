// A parsed .kc file with everything that it imports. It is immutable and holds nothing of MLIR, so
// any number of threads can instantiate kernels from it at once.

#pragma once

#include "kernelc/ABI/EmbeddedFile.h"
#include "kernelc/ABI/Program.h"

#include <functional>
#include <memory>

namespace kernelc {

namespace frontend {
struct Unit;
} // namespace frontend

struct SourceFile {
  std::string name;
  std::string text;
};

struct Imports {
  /// What `import "std/NAME"` finds. Each is named "NAME" or "std/NAME".
  std::span<const EmbeddedFile> standardFiles;
  /// Reads any other import, whose path has been joined to the importing file's folder. Gives
  /// nothing if it cannot. When this is empty, files come from disk.
  std::function<std::optional<std::string>(const std::string &path)> read;
  /// Tried in order after the importing file's folder.
  std::vector<std::string> folders;
};

/// A kernel as it is declared, before its generic parameters have arguments.
struct KernelDeclaration {
  struct Generic {
    enum class Kind : std::uint8_t { Type, Constant, Function };

    std::string name;
    Kind kind = Kind::Type;
    /// As written; empty if there is none.
    std::string defaultValue;
  };
  struct Pattern {
    std::string name;
    Parameter::Kind kind = Parameter::Kind::Value;
    /// The value's or element's type as written, such as "vec<T, 4>".
    std::string type;
  };

  std::string name;
  std::vector<Generic> generics;
  std::vector<Pattern> parameters;
  bool isImported = false;
  bool isRecipe = false;
};

class Source {
public:
  /// Never null: look at errors() before anything else.
  static std::shared_ptr<const Source> parse(SourceFile file, const Imports &imports = {});
  /// The prelude: files that all see one another, and may use the `__` built-ins.
  static std::shared_ptr<const Source> parseLibrary(std::span<const EmbeddedFile> files);

  explicit Source(std::unique_ptr<frontend::Unit> unit);
  ~Source();

  /// Syntax and import errors, ready to print. Empty if there are none.
  const std::string &errors() const;
  /// The main file, then each import once.
  std::span<const SourceFile> files() const;
  /// The main file's first, in order.
  std::span<const KernelDeclaration> kernels() const;

  bool hasFunction(std::string_view name) const;
  /// Whether a top-level `const` or `type` has this name, so that a definition can override it.
  bool hasConstant(std::string_view name) const;

  const frontend::Unit &unit() const { return *contents; }

private:
  std::unique_ptr<frontend::Unit> contents;
};

} // namespace kernelc
