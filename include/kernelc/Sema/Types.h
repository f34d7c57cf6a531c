// The types of the language. They are interned, so equal types are equal pointers.

#pragma once

#include "kernelc/ABI/Messages.h"
#include "kernelc/ABI/Tiles.h"
#include "kernelc/Syntax/Tree.h"

#include "llvm/ADT/DenseMap.h"

#include <array>
#include <deque>
#include <map>

namespace kernelc::sema {

using namespace syntax;

struct TypeInfo;
using Type = const TypeInfo *;

struct Member {
  std::string name;
  Type type = nullptr;
  /// In bits.
  std::uint64_t offset = 0;
};

struct TypeInfo {
  enum class Kind : std::uint8_t {
    Scalar,
    Vector,
    Enum,
    Array,
    Struct,
    Buffer,
    Tensor,
    Tile,
    Accumulator
  };

  Kind kind = Kind::Scalar;
  /// A scalar's type, a vector's lane type, or `u32` for an enum.
  Scalar scalar = Scalar::Bool;
  /// Lanes, an array's elements, or a matrix's rows.
  std::uint32_t count = 1;
  std::uint32_t columns = 1;
  /// Of a vector, an array, a buffer, a tensor or a matrix.
  Type element = nullptr;
  bool isMutable = false;
  /// A tuple is a struct whose fields have numbers for names.
  bool isTuple = false;
  /// A `mat` is an array of its columns.
  bool isMat = false;
  std::string name;
  std::vector<Member> members;
  std::vector<std::string> cases;
  /// A tensor's dimensions, with 0 where a size is known only at run time.
  SmallVector<std::uint32_t, 0> sizes;

  /// The same layout as DataType has.
  std::uint64_t bits = 0;
  std::uint32_t alignment = 0;
  /// The registers that a value of this type fills.
  std::uint64_t leaves = 1;
  std::uint64_t nestedFields = 0;
  unsigned depth = 0;
  bool hasArray = false;
  bool hasTuple = false;

  /// A scalar or a vector. The predicates after it look at the lanes.
  bool isNumber() const { return kind == Kind::Scalar || kind == Kind::Vector; }
  bool isBool() const { return isNumber() && scalar == Scalar::Bool; }
  bool isFloat() const { return isNumber() && infoOf(scalar).isFloat(); }
  bool isInteger() const { return isNumber() && !isBool() && !isFloat(); }
  bool isSigned() const { return isNumber() && infoOf(scalar).isSigned; }
  unsigned laneBits() const { return infoOf(scalar).bits; }
  bool isNarrow() const { return isNumber() && !isBool() && laneBits() < 32; }

  bool isScalar() const { return kind == Kind::Scalar; }
  bool isVector() const { return kind == Kind::Vector; }
  /// A vector of three lanes. The IR has none, and holds the lanes as three scalars.
  bool isTriple() const { return isVector() && count == 3; }
  bool isEnum() const { return kind == Kind::Enum; }
  /// Whether it is read and assigned as one value, and needs no memory in a `var`.
  bool isPrimitive() const { return isNumber() || isEnum(); }
  /// Whether it is one value in the IR.
  bool fitsRegister() const { return isPrimitive() && !isTriple(); }
  bool isArray() const { return kind == Kind::Array; }
  bool isStruct() const { return kind == Kind::Struct; }
  bool isBuffer() const { return kind == Kind::Buffer; }
  bool isTensor() const { return kind == Kind::Tensor; }
  bool isView() const { return isBuffer() || isTensor(); }
  bool isTile() const { return kind == Kind::Tile; }
  bool isAccumulator() const { return kind == Kind::Accumulator; }
  /// One that a group shares, as opposed to a `mat`.
  bool isMatrix() const { return isTile() || isAccumulator(); }
  /// The generic name of a matrix's type.
  StringRef matrixName() const { return isTile() ? "tile" : "accumulator"; }
  MatrixShape shape() const { return {element->scalar, count, columns}; }
  bool isAggregate() const { return isArray() || isStruct(); }

  /// An aggregate's fields or elements, or a vector's lanes.
  size_t partCount() const { return isStruct() ? members.size() : count; }
  Type partType(size_t index) const { return isStruct() ? members[index].type : element; }
  std::uint64_t partOffset(size_t index) const {
    return isStruct() ? members[index].offset : index * element->bits;
  }

  /// As the user would write it.
  std::string str() const;
  DataType toDataType() const;
};

class TypeTable {
public:
  /// A scalar if `lanes` is 1.
  Type number(Scalar scalar, unsigned lanes = 1);
  Type array(Type element, std::uint32_t count);
  Type mat(Type column, std::uint32_t columns);
  Type enumeration(StringRef name, std::vector<std::string> cases);
  Type buffer(Type element, bool isMutable);
  Type tensor(Type element, bool isMutable, ArrayRef<std::uint32_t> sizes);
  Type tuple(ArrayRef<Type> parts);
  /// A tile or an accumulator.
  Type matrix(TypeInfo::Kind kind, Type element, std::uint32_t rows, std::uint32_t columns);
  /// Fills in the offsets.
  Type structure(StringRef name, std::vector<Member> members);
  Type from(const DataType &type);

  Type boolean() { return number(Scalar::Bool); }
  Type u32() { return number(Scalar::U32); }
  Type withLane(Type shape, Scalar lane) { return number(lane, shape->count); }
  Type integer(unsigned bits, bool isSigned, unsigned lanes = 1);
  /// What the f32-register rule makes of `type`.
  Type compute(Type type);

private:
  Type add(TypeInfo info) { return &storage.emplace_back(std::move(info)); }

  std::deque<TypeInfo> storage;
  /// By scalar, then by the lane count.
  std::array<std::array<Type, 17>, size_t(Scalar::F64) + 1> numbers{};
  llvm::DenseMap<std::pair<Type, std::uint32_t>, Type> arrays;
  llvm::DenseMap<std::pair<Type, std::uint32_t>, Type> mats;
  std::map<std::pair<std::string, std::vector<std::string>>, Type> enums;
  llvm::DenseMap<std::pair<Type, unsigned>, Type> buffers;
  std::map<std::tuple<TypeInfo::Kind, Type, std::uint32_t, std::uint32_t>, Type> matrices;
  std::map<std::tuple<Type, bool, std::vector<std::uint32_t>>, Type> tensors;
  std::multimap<std::string, Type, std::less<>> structs;
};

inline bool isLaneCount(std::uint64_t count) {
  return (count >= 2 && count <= 4) || count == 8 || count == 16;
}

/// Whether every value of `from` is one of `to`. No narrow float holds another type.
bool isLossless(Scalar from, Scalar to);

/// "1 argument", "2 arguments".
inline std::string countOf(size_t count, StringRef noun) {
  return (Twine(count) + " " + noun + (count == 1 ? "" : "s")).str();
}

/// "'f32'".
inline std::string quoted(Type type) { return "'" + type->str() + "'"; }

} // namespace kernelc::sema
