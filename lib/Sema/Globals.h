// The values of top-level constants, types and structs, and the `-D`s that replace them.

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

  Globals(Context &context, const Definitions &definitions)
      : c(context), definitions(definitions) {}

  /// Evaluates `decl` on its first use.
  Operand valueOf(const Decl &decl);
  /// The value of a `-D`. Any error in it points at `user`.
  std::optional<Operand> definitionOf(StringRef name, Range user);
  const Names &definitionNames() const { return names; }

  std::map<const Decl *, Entry> values;
  /// The kernel or recipe that the user asked for. A `-D` is for its generic parameters first.
  const Decl *requested = nullptr;

private:
  Operand evaluate(const Decl &decl);
  /// The `-D` for a `const` or `type`, unless the name is meant for something else.
  std::optional<Operand> definitionOf(const Decl &decl);
  Operand redefine(const Operand &original, const Operand &given);

  Context &c;
  const Definitions &definitions;
  Arena syntax;
  Names names;
};

} // namespace kernelc::sema
