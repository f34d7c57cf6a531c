// The values of top-level constants, types, structs and enums, and the `-D`s that replace them.

#pragma once

#include "Operand.h"
#include "kernelc/Sema/Names.h"
#include "kernelc/Sema/Request.h"

namespace kernelc::sema {

struct Context;

class Globals {
public:
  struct Entry {
    enum class State : std::uint8_t { Open, Done, Failed };
    State state = State::Open;
    Operand operand;
  };

  /// The declaration that a struct or an enum was made from.
  struct Origin {
    const Decl *decl = nullptr;
    Operands generics;
  };

  Globals(Context &context, const Definitions &definitions)
      : c(context), definitions(definitions) {}

  /// Evaluates `decl` on its first use.
  Operand valueOf(const Decl &decl);
  /// A generic struct. The arguments that are left out take their defaults.
  Type instanceOf(const Decl &decl, ArrayRef<Operand> generics);
  /// Empty for a type that only the host has described.
  Origin originOf(Type type) const { return origins.lookup(type); }
  /// The value of a `-D`. Any error in it points at `user`.
  std::optional<Operand> definitionOf(StringRef name, Range user);
  const Names &definitionNames() const { return names; }

  std::map<const Decl *, Entry> values;
  /// The kernel or recipe that the user asked for. A `-D` is for its generic parameters first.
  const Decl *requested = nullptr;

private:
  Operand evaluate(const Decl &decl);
  /// With the current frame's generic arguments.
  Type evaluateStruct(const Decl &decl);
  /// The `-D` for a `const` or `type`, unless the name is meant for something else.
  std::optional<Operand> definitionOf(const Decl &decl);
  Operand redefine(const Operand &original, const Operand &given);

  Context &c;
  const Definitions &definitions;
  Arena syntax;
  Names names;
  /// By declaration, generic arguments and device. Null while the fields are being evaluated.
  std::map<std::tuple<const Decl *, std::string, const Capabilities *>, Type> structs;
  llvm::DenseMap<Type, Origin> origins;
};

} // namespace kernelc::sema
