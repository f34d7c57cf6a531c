// Launch expressions and parameters as the language spells them, for comments, messages and plans.

#pragma once

#include "kernelc/ABI/Module.h"

namespace kernelc {

/// `expr` must be valid over `parameters`. `isFloat` says that its value is a float, which a
/// constant alone does not show.
std::string spell(const LaunchExpr &expr, std::span<const Parameter> parameters,
                  bool isFloat = false);

/// "m" or "3".
std::string spell(const Dimension &dimension);

/// "[m, 3]", or "[]" for a flat buffer.
std::string spellShape(const Parameter &buffer);

/// "f32", "[]u8" or "[m, 3]mut f32".
std::string spellType(const Parameter &parameter);

/// "0.5", "u32x2(1, 2)" or "Pair { a: 1, b: true }".
std::string spellValue(const DataType &type, const std::uint32_t *words, std::uint64_t bit = 0);

/// For a kernel whose source is not at hand.
KernelInfo describeKernel(const Signature &signature);

/// The name of the counter of a plan's loop that has `depth` others around it.
std::string spellCounter(std::size_t depth, std::span<const Parameter> parameters);

} // namespace kernelc
