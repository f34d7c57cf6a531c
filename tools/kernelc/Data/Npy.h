// NumPy's .npy format, versions 1 to 3.

#pragma once

#include "Array.h"

namespace kernelc::cli {

bool isNpy(std::string_view file);
StoredArray readNpy(Bytes contents);

/// Fails if the format cannot hold elements of `type`.
void checkNpyCanHold(const kc_type *type);
/// What comes before the items of an array of this type and shape. Types that NumPy lacks are
/// written as `<V2` or `<V1`.
std::string npyHeader(const Array &array);
/// The items of an array, or of one piece after another.
Bytes npyItems(const Array &array);

} // namespace kernelc::cli
