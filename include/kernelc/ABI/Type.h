// The types of the kernel language that can cross a launch: their names and their C layout.

#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace kernelc {

// clang-format off
enum class Scalar : std::uint8_t {
  Bool, I4, U4, I8, U8, I16, U16, I32, U32, I64, U64,
  F4E2M1, F8E8M0, F8E4M3, F8E5M2, F16, BF16, F32, F64,
};
// clang-format on

/// A binary floating-point format, as data. Integers have no exponent bits.
struct FloatFormat {
  unsigned exponentBits = 0;
  unsigned fractionBits = 0;
  bool hasInfinity = false;
  bool hasNaN = false;
};

struct ScalarInfo {
  Scalar scalar;
  /// As the language spells it.
  std::string_view name;
  /// In memory; 8 for bool.
  unsigned bits;
  bool isSigned;
  FloatFormat format;

  bool isFloat() const { return format.exponentBits != 0; }
};

std::span<const ScalarInfo> allScalars();
const ScalarInfo &infoOf(Scalar scalar);

struct Field;

struct DataType {
  enum class Kind : std::uint8_t { Scalar, Vector, Array, Struct };

  Kind kind = Kind::Scalar;
  /// A scalar's type, or a vector's lane type.
  Scalar scalar = Scalar::U8;
  /// The lanes of a vector or the elements of an array.
  std::uint32_t count = 1;
  /// A struct's name.
  std::string name;
  /// A struct's fields, or one unnamed entry for an array's element.
  std::vector<Field> fields;

  std::uint64_t sizeInBits() const;
  std::uint32_t alignmentInBits() const;
  std::uint64_t fieldOffsetInBits(std::size_t field) const;

  /// "bf16", "f32x4", "[32]i8" or "Q8Block{scale:f16,q:[32]i8}".
  std::string str() const;
  /// Reads what str() writes, and also "vec<f32,4>".
  static std::optional<DataType> parse(std::string_view text);

  bool operator==(const DataType &other) const;
};

struct Field {
  std::string name;
  DataType type;

  bool operator==(const Field &) const = default;
};

} // namespace kernelc
