// A row of a generator's instruction table. One table both fills in the capabilities and spells
// the operations, so the two cannot disagree.

#pragma once

#include "kernelc/ABI/Capabilities.h"
#include "kernelc/IR/Dialect.h"

namespace kernelc::shader {

enum TypeSet : unsigned {
  I32 = 1,
  I64 = 2,
  F32 = 4,
  F64 = 8,
  Ints = I32 | I64,
  Floats = F32 | F64
};

enum class Promise : std::uint8_t {
  Defined, ///< The API guarantees the language's result.
  Ieee,    ///< Likewise, unless the device has `loose-floats`.
  Raw,
};

struct InstructionKey {
  kc::MathKind kind;
  unsigned types;
  Promise promise = Promise::Defined;
  /// A device feature without which the instruction is not there.
  std::optional<Feature> feature = {};

  bool matches(kc::MathOp op) const;
  void addTo(Capabilities &capabilities) const;
};

/// Lists the conversions between 32-bit integers and f64, which are exact.
void addExactConversions(Capabilities &capabilities);

/// Marks a shading language's floats as loose, whatever the device said.
void loosenFloats(Capabilities &capabilities);

} // namespace kernelc::shader
