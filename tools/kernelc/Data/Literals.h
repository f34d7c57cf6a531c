// Values as text, both ways: `2.5`, `[1, 2, 3, 4]`, `{scale: 0.5, q: [1, 2]}`.

#pragma once

#include "Array.h"

namespace kernelc::cli {

/// Reads elements of `type` separated by commas. Brackets around an element's members are optional.
/// Lists of scalars may be nested, which gives them a shape.
Array parseElements(std::string_view text, const kc_type *type);

/// Whether `text` starts as a literal would, whatever its type.
bool startsLikeLiteral(std::string_view text);

/// The type that the language gives a literal without context.
const kc_type *defaultTypeOf(std::string_view literal);

/// "bf16[2x512] = [1, 2, ..., 7]", with the type and shape of `array`. Asks only for the elements
/// that it shows.
std::string formatAbridged(const Array &array,
                           const std::function<Bytes(std::uint64_t index)> &elementAt);

} // namespace kernelc::cli
