// Deduces, binds, spells and identifies generic arguments.

#pragma once

#include "Context.h"

namespace kernelc::sema {

/// Fills the entries of `generics` that are Nothing from `arguments`, as far as they tell.
void deduce(Context &c, const Decl &decl, ArrayRef<Operand> arguments, Operands &generics);

/// Declares generic parameter number `index` in the current frame; `argument` may be Nothing.
void bindGeneric(Context &c, size_t index, Operand argument);
/// The same for all of them.
void bindGenerics(Context &c, ArrayRef<Operand> arguments);

/// The current frame's generic arguments, with commas between, as an instance's name has them.
std::string spellGenerics(Context &c);
/// "quantize<f32,bf16>" for the current frame, or "" if it is not generic.
std::string instanceName(Context &c);
/// "Pair<f32,2>", with the current frame's generic arguments. It is the same in every file.
std::string structName(Context &c, const Decl &decl);
/// Text that is equal for two lists of generic arguments exactly if they mean the same. It does not
/// depend on the compilation, so it can go into a symbol.
std::string identify(Context &c, ArrayRef<Operand> generics);

} // namespace kernelc::sema
