// The built-in functions, each a row in one of a few tables. A row's rule checks the arguments,
// converts them, and adds the node.

#pragma once

#include "Context.h"

namespace kernelc::sema {

/// One call of a built-in, with the right numbers of arguments.
struct BuiltinCall {
  BuiltinId id;
  StringRef name;
  Range range;
  ArrayRef<Operand> generics;
  ArrayRef<Operand> arguments;
  /// The Call expression; null when the call is through a generic parameter.
  const Expr *syntax;

  const Operand &operator[](size_t index) const { return arguments[index]; }
  /// "'name'".
  std::string user() const { return ("'" + name + "'").str(); }
};

struct Builtin {
  struct Count {
    constexpr Count(unsigned count) : least(count), most(count) {}
    constexpr Count(std::initializer_list<unsigned> bounds)
        : least(std::min(bounds)), most(std::max(bounds)) {}
    unsigned least;
    unsigned most;
  };
  enum class Passing : std::uint8_t {
    Values,
    Views,      ///< The same, but an array is not copied.
    PlaceFirst, ///< The first argument is not read.
    Syntax,     ///< The arguments are not checked.
  };

  llvm::StringLiteral name;
  BuiltinId id;
  Operand (*check)(Context &, const BuiltinCall &);
  Count arguments;
  Count generics = 0;
  Passing passing = Passing::Values;

  bool needsSyntax() const { return passing == Passing::PlaceFirst || passing == Passing::Syntax; }
};

/// Whether that atomic function applies to `type`.
bool hasAtomic(BuiltinId id, Type type);

ArrayRef<Builtin> coreBuiltins();
ArrayRef<Builtin> reportBuiltins();
ArrayRef<Builtin> mathBuiltins();
ArrayRef<Builtin> vectorBuiltins();
ArrayRef<Builtin> formulaBuiltins();
ArrayRef<Builtin> groupBuiltins();
ArrayRef<Builtin> tensorBuiltins();
ArrayRef<Builtin> tileBuiltins();
std::vector<const Builtin *> allBuiltins();
/// `__add`, `__raw_add` and the like, which only the prelude may use.
const Builtin *findLibraryBuiltin(StringRef name);

inline Operand addBuiltin(Context &c, Node::Kind kind, BuiltinId id, Type type,
                          ArrayRef<const Node *> operands) {
  return c.add({.kind = kind, .type = type, .operands = operands, .builtin = id});
}

} // namespace kernelc::sema
