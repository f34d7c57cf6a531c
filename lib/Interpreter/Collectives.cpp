// Group and subgroup operations, in the order that docs/internals/ir.md fixes.

#include "Arithmetic.h"

#include <algorithm>

namespace kernelc::interpreter {
namespace {

using kc::CollectiveKind;
using kc::MathKind;

constexpr size_t kLanes = 32;
using Subgroup = std::array<uint64_t, kLanes>;

/// The binary operation behind a reduction or scan.
class Operation {
public:
  Operation(CollectiveKind kind, Scalar type) : kind(kind), type(infoOf(type)) {}

  uint64_t operator()(uint64_t a, uint64_t b) const {
    switch (kind) {
    case CollectiveKind::min_s:
      return integerMath(MathKind::min_s, type.bits, a, b);
    case CollectiveKind::max_s:
      return integerMath(MathKind::max_s, type.bits, a, b);
    case CollectiveKind::min_u:
    case CollectiveKind::all:
      return std::min(a, b);
    case CollectiveKind::max_u:
    case CollectiveKind::any:
      return std::max(a, b);
    case CollectiveKind::min:
      return floatMath(MathKind::min, type.scalar, a, b);
    case CollectiveKind::max:
      return floatMath(MathKind::max, type.scalar, a, b);
    default:
      return type.isFloat() ? floatMath(MathKind::add, type.scalar, a, b)
                            : (a + b) & maskOf(type.bits);
    }
  }

  /// Up to 32 values from the front of `values`, padded with the identity.
  Subgroup pad(std::span<const uint64_t> values) const {
    Subgroup lanes;
    lanes.fill(identity());
    std::copy_n(values.begin(), std::min(values.size(), kLanes), lanes.begin());
    return lanes;
  }

private:
  uint64_t identity() const {
    const uint64_t ones = maskOf(type.bits);
    const uint64_t topBit = ones ^ (ones >> 1);
    switch (kind) {
    case CollectiveKind::min_s:
    case CollectiveKind::min: // As a float, this is a NaN.
    case CollectiveKind::max:
      return ones >> 1;
    case CollectiveKind::max_s:
      return topBit;
    case CollectiveKind::min_u:
    case CollectiveKind::all:
      return ones;
    default:
      return type.isFloat() ? topBit : 0;
    }
  }

  CollectiveKind kind;
  const ScalarInfo &type;
};

/// Every operation commutes, so each lane of the butterfly ends with the value that lane 0 does.
uint64_t reduce(const Operation &operation, Subgroup lanes) {
  for (size_t distance = kLanes / 2; distance > 0; distance /= 2)
    for (size_t lane = 0; lane < distance; ++lane)
      lanes[lane] = operation(lanes[lane], lanes[lane ^ distance]);
  return lanes[0];
}

/// Leaves the exclusive sums, and returns the total.
uint64_t scan(const Operation &add, Subgroup &lanes) {
  for (size_t distance = 1; distance < kLanes; distance *= 2)
    for (size_t lane = kLanes - 1; lane >= distance; --lane)
      lanes[lane] = add(lanes[lane - distance], lanes[lane]);
  const uint64_t total = lanes.back();
  std::shift_right(lanes.begin(), lanes.end(), 1);
  lanes[0] = 0;
  return total;
}

void reduceAll(const Operation &operation, kc::Scope scope, std::span<uint64_t> values) {
  llvm::SmallVector<uint64_t, kLanes> partial;
  for (size_t first = 0; first < values.size(); first += kLanes)
    partial.push_back(reduce(operation, operation.pad(values.subspan(first))));
  std::ranges::fill(values, scope == kc::Scope::group ? reduce(operation, operation.pad(partial))
                                                      : partial[0]);
}

void scanAll(const Operation &add, kc::Scope scope, std::span<uint64_t> values) {
  llvm::SmallVector<uint64_t, kLanes> totals;
  for (size_t first = 0; first < values.size(); first += kLanes) {
    const std::span<uint64_t> rest = values.subspan(first);
    Subgroup lanes = add.pad(rest);
    totals.push_back(scan(add, lanes));
    std::copy_n(lanes.begin(), std::min(rest.size(), kLanes), rest.begin());
  }
  if (scope == kc::Scope::subgroup)
    return;
  Subgroup offsets = add.pad(totals);
  scan(add, offsets);
  for (size_t item = 0; item < values.size(); ++item)
    values[item] = add(offsets[item / kLanes], values[item]);
}

void exchange(CollectiveKind kind, std::span<uint64_t> values, std::span<const uint64_t> lanes) {
  const llvm::SmallVector<uint64_t, kLanes> before(values.begin(), values.end());
  for (uint64_t item = 0; item < values.size(); ++item) {
    uint64_t source = lanes[item];
    if (kind == CollectiveKind::shuffle_xor)
      source = item ^ lanes[item];
    else if (kind == CollectiveKind::shuffle_up)
      source = item - lanes[item];
    else if (kind == CollectiveKind::shuffle_down)
      source = item + lanes[item];
    if (source < values.size())
      values[item] = before[source];
  }
}

} // namespace

void collective(CollectiveKind kind, kc::Scope scope, Scalar type, std::span<uint64_t> values,
                std::span<const uint64_t> lanes) {
  assert(values.size() <= kLanes * kLanes);
  switch (kind) {
  case CollectiveKind::broadcast:
  case CollectiveKind::shuffle:
  case CollectiveKind::shuffle_xor:
  case CollectiveKind::shuffle_up:
  case CollectiveKind::shuffle_down:
    exchange(kind, values, lanes);
    return;
  case CollectiveKind::ballot: {
    uint64_t votes = 0;
    for (size_t lane = 0; lane < std::min(values.size(), kLanes); ++lane)
      votes |= values[lane] << lane;
    std::ranges::fill(values, votes);
    return;
  }
  case CollectiveKind::scan:
    scanAll(Operation(kind, type), scope, values);
    return;
  default:
    reduceAll(Operation(kind, type), scope, values);
  }
}

} // namespace kernelc::interpreter
