#include "TypeHandle.h"

#include <map>
#include <mutex>

namespace kernelc {
namespace {

kc_type_kind kindOf(const DataType &type) {
  switch (type.kind) {
  case DataType::Kind::Vector:
    return KC_TYPE_VECTOR;
  case DataType::Kind::Array:
    return KC_TYPE_ARRAY;
  case DataType::Kind::Struct:
    return KC_TYPE_STRUCT;
  case DataType::Kind::Scalar:
    break;
  }
  const ScalarInfo &info = infoOf(type.scalar);
  if (type.scalar == Scalar::Bool)
    return KC_TYPE_BOOL;
  if (info.isFloat())
    return KC_TYPE_FLOAT;
  return info.isSigned ? KC_TYPE_SIGNED : KC_TYPE_UNSIGNED;
}

} // namespace

const kc_type *intern(const DataType &type) {
  // Never destroyed: handles may be used while other static objects are.
  static auto &mutex = *new std::recursive_mutex;
  static auto &types = *new std::map<std::string, kc_type>;

  std::string name = type.str();
  std::scoped_lock lock(mutex);
  if (auto known = types.find(name); known != types.end())
    return &known->second;
  kc_type result{type, name, kindOf(type), type.sizeInBits(), type.alignmentInBits()};
  if (type.kind == DataType::Kind::Vector)
    result.members.push_back({intern({.scalar = type.scalar}), 0});
  for (std::size_t i = 0; i < type.fields.size(); ++i)
    result.members.push_back({intern(type.fields[i].type), type.fieldOffsetInBits(i)});
  return &types.emplace(name, std::move(result)).first->second;
}

} // namespace kernelc
