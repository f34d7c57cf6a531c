// Takes values apart and puts them together, as the bits that they are in memory.

#pragma once

#include "kernelc/IR/Builder.h"

namespace kernelc {

/// `value` as integers of `bits` each, lowest first.
inline Values splitBits(Builder &b, mlir::Value value, unsigned bits) {
  unsigned count = bitWidth(value.getType()) / bits;
  mlir::Value parts = b.bitcast(value, vectorOf(b.getIntegerType(bits), count));
  Values result;
  for (unsigned index = 0; index < count; ++index)
    result.push_back(b.extract(parts, index));
  return result;
}

/// The inverse of splitBits.
inline mlir::Value joinBits(Builder &b, mlir::ValueRange parts, mlir::Type type) {
  return b.bitcast(b.build(parts), type);
}

} // namespace kernelc
