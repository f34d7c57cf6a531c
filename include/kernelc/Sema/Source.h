// A .kc file with everything that it imports, parsed and with its names resolved. It is immutable,
// so any number of threads can instantiate kernels from it at once.

#pragma once

#include "kernelc/ABI/Program.h"
#include "kernelc/Sema/Names.h"

#include <atomic>

namespace kernelc {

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
    /// 4 for that; 0 unless it is such a vector, with a literal count.
    std::uint32_t lanes = 0;
    /// A tensor's sizes, and a value's default, as written.
    std::vector<std::string> shape;
    std::string defaultValue;
  };

  std::string name;
  std::vector<Generic> generics;
  std::vector<Pattern> parameters;
  bool isImported = false;
  bool isRecipe = false;
};

class Source {
public:
  /// Never null, even if there are errors.
  static std::shared_ptr<const Source> parse(SourceFile file, const Imports &imports = {});
  /// The prelude: files that all see one another, and may use the `__` built-ins.
  static std::shared_ptr<const Source> parseLibrary(std::span<const EmbeddedFile> files);

  explicit Source(std::unique_ptr<syntax::Unit> parsed);

  /// Of syntax, of imports, and of names that are declared twice. Nothing can be instantiated if
  /// there is one, but the other declarations can still be checked.
  std::span<const syntax::Diagnostic> errors() const { return tree->errors; }
  /// The main file, then each import once.
  std::span<const SourceFile> files() const { return tree->files; }
  /// The main file's first, in order.
  std::span<const KernelDeclaration> kernels() const { return launchable; }

  bool hasFunction(std::string_view name) const;
  /// Whether a top-level `const` or `type` has this name, so that a definition can override it.
  bool hasConstant(std::string_view name) const;

  const syntax::Unit &unit() const { return *tree; }
  bool isLibrary() const { return tree->isLibrary; }
  const sema::Declarations &declarations() const { return topLevel; }
  const sema::Names &names() const { return meanings; }

  /// Remembers that the main file's unused declarations have passed their check.
  mutable std::atomic<bool> isChecked = false;

private:
  std::unique_ptr<syntax::Unit> tree;
  sema::Declarations topLevel;
  sema::Names meanings;
  std::vector<KernelDeclaration> launchable;
};

} // namespace kernelc
