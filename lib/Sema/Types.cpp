#include "kernelc/Sema/Types.h"

#include "llvm/ADT/StringExtras.h"

namespace kernelc::sema {

using Kind = TypeInfo::Kind;

std::string TypeInfo::str() const {
  switch (kind) {
  case Kind::Scalar:
    return std::string(infoOf(scalar).name);
  case Kind::Vector:
    return element->str() + "x" + std::to_string(count);
  case Kind::Array:
    if (isMat)
      return ("mat<" + element->element->str() + "," + Twine(element->count) + "," + Twine(count) +
              ">")
          .str();
    return "[" + std::to_string(count) + "]" + element->str();
  case Kind::Buffer:
    return (isMutable ? "[]mut " : "[]") + element->str();
  case Kind::Tensor: {
    auto spell = [](std::uint32_t size) { return size == 0 ? "_" : std::to_string(size); };
    return "[" + llvm::join(llvm::map_range(sizes, spell), ", ") + (isMutable ? "]mut " : "]") +
           element->str();
  }
  case Kind::Tile:
  case Kind::Accumulator:
    return (matrixName() + "<" + element->str() + "," + Twine(count) + "," + Twine(columns) + ">")
        .str();
  case Kind::Enum:
  case Kind::Struct:
    break;
  }
  return name;
}

DataType TypeInfo::toDataType() const {
  assert(!isView() && !isMatrix());
  if (isPrimitive())
    return {.kind = isVector() ? DataType::Kind::Vector : DataType::Kind::Scalar,
            .scalar = scalar,
            .count = count};
  if (isArray())
    return {.kind = DataType::Kind::Array, .count = count, .fields = {{"", element->toDataType()}}};
  DataType type{.kind = DataType::Kind::Struct, .name = name};
  for (const Member &member : members)
    type.fields.push_back({member.name, member.type->toDataType()});
  return type;
}

Type TypeTable::number(Scalar scalar, unsigned lanes) {
  assert(lanes == 1 || isLaneCount(lanes));
  Type &type = numbers[size_t(scalar)][lanes];
  if (!type) {
    unsigned bits = infoOf(scalar).bits * lanes;
    type = add({.kind = lanes == 1 ? Kind::Scalar : Kind::Vector,
                .scalar = scalar,
                .count = lanes,
                .element = lanes == 1 ? nullptr : number(scalar),
                .bits = bits,
                .alignment = lanes == 3 ? infoOf(scalar).bits : std::min(bits, 128U),
                .leaves = lanes == 3 ? 3U : 1U});
  }
  return type;
}

Type TypeTable::array(Type element, std::uint32_t count) {
  Type &type = arrays[{element, count}];
  if (!type)
    type = add({.kind = Kind::Array,
                .count = count,
                .element = element,
                .bits = llvm::SaturatingMultiply<std::uint64_t>(element->bits, count),
                .alignment = element->alignment,
                .leaves = element->leaves * count,
                .nestedFields = element->nestedFields,
                .depth = element->depth + 1,
                .hasArray = true,
                .hasTuple = element->hasTuple});
  return type;
}

Type TypeTable::mat(Type column, std::uint32_t columns) {
  Type &type = mats[{column, columns}];
  if (!type) {
    TypeInfo info = *array(column, columns);
    info.isMat = true;
    // Its columns are seldom chosen at run time, so it is kept out of memory as a struct is.
    info.hasArray = false;
    type = add(std::move(info));
  }
  return type;
}

Type TypeTable::enumeration(StringRef name, std::vector<std::string> cases) {
  Type &type = enums[{name.str(), cases}];
  if (!type)
    type = add({.kind = Kind::Enum,
                .scalar = Scalar::U32,
                .name = name.str(),
                .cases = std::move(cases),
                .bits = 32,
                .alignment = 32});
  return type;
}

Type TypeTable::buffer(Type element, bool isMutable) {
  Type &type = buffers[{element, isMutable}];
  if (!type)
    type = add({.kind = Kind::Buffer, .element = element, .isMutable = isMutable});
  return type;
}

Type TypeTable::tensor(Type element, bool isMutable, ArrayRef<std::uint32_t> sizes) {
  Type &type = tensors[{element, isMutable, sizes.vec()}];
  if (!type)
    type = add({.kind = Kind::Tensor,
                .element = element,
                .isMutable = isMutable,
                .sizes = SmallVector<std::uint32_t, 0>(sizes)});
  return type;
}

Type TypeTable::tuple(ArrayRef<Type> parts) {
  std::vector<Member> members;
  for (Type part : parts)
    members.push_back({std::to_string(members.size()), part});
  return structure("(" + llvm::join(llvm::map_range(parts, std::mem_fn(&TypeInfo::str)), ", ") +
                       ")",
                   std::move(members));
}

Type TypeTable::matrix(Kind kind, Type element, std::uint32_t rows, std::uint32_t columns) {
  Type &type = matrices[{kind, element, rows, columns}];
  if (!type)
    type = add({.kind = kind, .count = rows, .columns = columns, .element = element});
  return type;
}

Type TypeTable::structure(StringRef name, std::vector<Member> members) {
  auto isSame = [](const Member &a, const Member &b) {
    return a.name == b.name && a.type == b.type;
  };
  for (const auto &[key, known] : llvm::make_range(structs.equal_range(std::string_view(name))))
    if (llvm::equal(known->members, members, isSame))
      return known;

  TypeInfo info{.kind = Kind::Struct, .name = name.str(), .alignment = 8, .leaves = 0};
  info.isTuple = info.hasTuple = name.starts_with("(");
  for (Member &member : members) {
    member.offset = llvm::alignTo(info.bits, member.type->alignment);
    info.bits = member.offset + member.type->bits;
    info.alignment = std::max(info.alignment, member.type->alignment);
    info.leaves += member.type->leaves;
    info.nestedFields += member.type->nestedFields + 1;
    info.depth = std::max(info.depth, member.type->depth + 1);
    info.hasArray |= member.type->hasArray;
    info.hasTuple |= member.type->hasTuple;
  }
  info.bits = llvm::alignTo(info.bits, info.alignment);
  info.members = std::move(members);
  return structs.emplace(name, add(std::move(info)))->second;
}

Type TypeTable::from(const DataType &type) {
  if (type.kind == DataType::Kind::Array)
    return array(from(type.fields.front().type), type.count);
  if (type.kind != DataType::Kind::Struct)
    return number(type.scalar, type.count);
  std::vector<Member> members;
  members.reserve(type.fields.size());
  for (const Field &field : type.fields)
    members.push_back({field.name, from(field.type)});
  return structure(type.name, std::move(members));
}

Type TypeTable::integer(unsigned bits, bool isSigned, unsigned lanes) {
  for (const ScalarInfo &info : allScalars())
    if (info.scalar != Scalar::Bool && !info.isFloat() && info.bits == bits &&
        info.isSigned == isSigned)
      return number(info.scalar, lanes);
  llvm_unreachable("no integer has this width");
}

Type TypeTable::compute(Type type) {
  if (type->isMat)
    return mat(compute(type->element), type->count);
  if (!type->isNarrow())
    return type;
  if (type->isFloat())
    return withLane(type, Scalar::F32);
  return type->isVector() ? type : number(Scalar::I32);
}

bool isLossless(Scalar from, Scalar to) {
  if (from == to || from == Scalar::Bool || to == Scalar::Bool)
    return from == to;
  const ScalarInfo &source = infoOf(from);
  const ScalarInfo &target = infoOf(to);
  if (target.isFloat())
    return target.bits >= 32 && source.bits < target.bits;
  return !source.isFloat() && source.bits < target.bits && (target.isSigned || !source.isSigned);
}

} // namespace kernelc::sema
