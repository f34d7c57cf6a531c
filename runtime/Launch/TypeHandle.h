// Types as the C API sees them: made once each, so that a launch compares only pointers.

#pragma once

#include "ABI/Floats.h"
#include "kernelc/ABI/Type.h"
#include "kernelc/kernelc.h"

struct kc_type {
  struct Member {
    const kc_type *type;
    std::uint64_t bitOffset;
  };

  kernelc::DataType data;
  std::string name;
  kc_type_kind kind;
  std::uint64_t bits;
  std::uint32_t alignmentInBits;
  /// A struct's fields, or the first lane or element.
  std::vector<Member> members;

  bool isInteger() const { return kind <= KC_TYPE_UNSIGNED; }
};

namespace kernelc {

const kc_type *intern(const DataType &type);

} // namespace kernelc
