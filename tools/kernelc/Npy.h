// NumPy's .npy format, versions 1 to 3.

#pragma once

#include "Array.h"

namespace kernelc::cli {

bool isNpy(std::string_view file);
StoredArray readNpy(std::string_view file);

/// Fails if the format cannot hold elements of `type`.
void checkNpyCanHold(const kc_type *type);
/// Types that NumPy lacks are written as it writes those of ml_dtypes: `<V2` or `<V1`.
std::string writeNpy(const Array &array);

} // namespace kernelc::cli
