// What each name in the source stands for. No name depends on a generic argument, so all are
// resolved once, before any instance is checked, and known by identity from then on.

#pragma once

#include "kernelc/ABI/Type.h"
#include "kernelc/Syntax/Unit.h"

#include "llvm/ADT/DenseMap.h"

#include <deque>

namespace kernelc::sema {

using namespace syntax;

struct Builtin;

struct Meaning {
  enum class Kind : std::uint8_t {
    None, ///< It is no name, or one that is not looked up, such as the argument of `has`.
    Local,
    Dimension, ///< A size in a tensor's type, which elsewhere is the Local in its `slot`.
    Declaration,
    Builtin,
    Number, ///< A scalar or vector type.
    // The other names that the language has.
    Vec,
    Mat,
    Tile,
    Accumulator,
    Compute,
    Bits,
    Infinity,
    NaN,
    Scratch,
    /// Unknown or ambiguous. There is no `problem` if a syntax error may be the cause.
    Unresolved,
  };

  Kind kind = Kind::None;
  Scalar scalar = Scalar::Bool;
  std::uint8_t lanes = 1;
  /// It is Unresolved because another file keeps the declaration to itself.
  bool isPrivate = false;
  /// A Local's number in its declaration: generic parameters, then parameters, then the dimensions
  /// that their types name, then the rest.
  std::uint32_t slot = 0;
  const Decl *decl = nullptr;
  const Builtin *builtin = nullptr;
  const Diagnostic *problem = nullptr;
};

/// The top-level declarations of a unit, by name.
class Declarations {
public:
  /// Reports a name that one file declares twice.
  Declarations(const Unit &unit, std::vector<Diagnostic> &errors);

  /// What `name` means in `file`: its own declaration, or else every imported one that is not
  /// private. The name may be "dense.matmul".
  SmallVector<const Decl *, 1> lookup(StringRef name, std::uint32_t file) const;
  /// What that would find if nothing were private, or null.
  const Decl *lookupPrivate(StringRef name, std::uint32_t file) const;
  /// The first that the main file can see without an import's name, or null.
  const Decl *find(StringRef name, Decl::Kind kind) const;
  /// The import of `file` that has this name, or null.
  const Import *findImport(StringRef name, std::uint32_t file) const;
  /// What the main file calls `decl`, or "" if it cannot name it.
  std::string nameInMainFile(const Decl &decl) const;
  bool isUnique(const Decl &decl) const { return byName.at(decl.name).size() == 1; }

  const Unit &unit;

private:
  SmallVector<const Decl *, 1> search(StringRef name, std::uint32_t file, bool seesPrivate) const;

  llvm::DenseMap<StringRef, SmallVector<const Decl *, 1>> byName;
  llvm::DenseMap<std::pair<StringRef, std::uint32_t>, const Import *> namedImports;
};

/// Tables beside the syntax tree of one arena.
struct Names {
  struct StatementFacts {
    /// Of what a declaration or a `for` declares; of the first name, if there are several.
    std::uint32_t slot = 0;
    bool isEverAssigned = false;
    /// The slots from outside that a loop assigns to or passes as `inout`, each once.
    SmallVector<std::uint32_t, 0> assigned;
  };

  const Meaning &of(const Expr &expr) const { return meanings[expr.id]; }
  const StatementFacts &of(const Stmt &stmt) const { return statements[stmt.id]; }
  /// Whether `type` is written as a tensor's: only names tell `[n]T` from an array.
  bool isTensorType(const Expr &type) const {
    return type.kind == Expr::Kind::TensorType || type.kind == Expr::Kind::MutableTensorType ||
           (type.kind == Expr::Kind::ArrayType && of(type[0]).kind == Meaning::Kind::Dimension);
  }

  std::vector<Meaning> meanings;
  std::vector<StatementFacts> statements;
  std::deque<Diagnostic> problems;
  /// Those in the main file's generic declarations that every instance would have.
  std::vector<const Diagnostic *> problemsOfGenerics;
};

Names resolveNames(const Declarations &declarations);
/// Adds to `names` an expression of `arena`, as the main file's top level would see it.
void resolveNames(const Declarations &declarations, const Expr &expr, const Arena &arena,
                  Names &names);

} // namespace kernelc::sema
