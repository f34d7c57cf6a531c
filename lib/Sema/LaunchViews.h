// The views that a launch makes of buffers and tensors. Each has formulas for its sizes, so that
// `len` and `shape` of it need no operation of their own.

#pragma once

#include "LaunchValues.h"

namespace kernelc::sema {

/// A bound that is left out is the dimension's own.
LaunchView sliceView(Context &c, LaunchView view, unsigned dimension,
                     const std::optional<Formula> &begin, const std::optional<Formula> &end);
/// These two need a tensor with more than one dimension.
LaunchView indexView(Context &c, LaunchView view, unsigned dimension, const Formula &index);
LaunchView transposeView(Context &c, LaunchView view);
/// `view<element>` of a buffer.
LaunchView reinterpretView(Context &c, const LaunchView &view, Type element);

} // namespace kernelc::sema
