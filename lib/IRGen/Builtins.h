// The built-in functions, each a row in one of a few tables.

#pragma once

#include "Generator.h"

namespace kernelc::frontend {

/// One call of a built-in, with the right numbers of arguments.
struct BuiltinCall {
  const Builtin &builtin;
  StringRef name;
  Position position;
  ArrayRef<Operand> generics;
  ArrayRef<Operand> arguments;
  /// The Call expression; null when the call is through a generic parameter.
  const Expr *syntax;

  const Operand &operator[](size_t index) const { return arguments[index]; }
  /// "'name'".
  std::string user() const { return ("'" + name + "'").str(); }
  template <typename Enum>
  Enum variant() const;
};

struct Builtin {
  /// How many there are of something.
  struct Range {
    Range(unsigned count) : least(count), most(count) {}
    Range(unsigned least, unsigned most) : least(least), most(most) {}
    unsigned least;
    unsigned most;
  };
  enum class Passing : std::uint8_t {
    Values,
    Views,      ///< The same, but an array is not copied.
    PlaceFirst, ///< The first argument is not read.
    Syntax,     ///< The arguments are not evaluated.
  };
  /// Tells apart the built-ins that share one `emit`.
  struct Variant {
    Variant() = default;
    template <typename Enum>
    Variant(Enum value) : value(unsigned(value)) {}
    unsigned value = 0;
  };

  StringRef name;
  Operand (*emit)(Generator &, const BuiltinCall &);
  Range arguments;
  Variant variant = {};
  Range generics = 0;
  Passing passing = Passing::Values;
};

template <typename Enum>
Enum BuiltinCall::variant() const {
  return Enum(builtin.variant.value);
}

ArrayRef<Builtin> coreBuiltins();
ArrayRef<Builtin> mathBuiltins();
ArrayRef<Builtin> vectorBuiltins();
ArrayRef<Builtin> groupBuiltins();
ArrayRef<Builtin> tileBuiltins();
/// `__add`, `__raw_add` and the like, which only the prelude may use.
const Builtin *findLibraryBuiltin(StringRef name);

const Builtin *findBuiltin(StringRef name);
std::vector<StringRef> builtinNames();

} // namespace kernelc::frontend
