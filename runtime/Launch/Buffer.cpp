#include "Buffer.h"

#include "ABI/Support.h"
#include "kernelc/System/Interrupt.h"

#include <algorithm>

namespace kernelc {
namespace {

/// Far past any device, and far enough from 2^64 that no sum of bits wraps.
constexpr std::uint64_t kMaxBits = std::uint64_t{1} << 56;

std::string describeSize(std::uint64_t bits) {
  return format(bits % 8 ? "{}.5 bytes" : bits == 8 ? "{} byte" : "{} bytes", {bits / 8});
}

std::uint64_t checkedBits(const kc_type *type, std::uint64_t length) {
  if (length > kMaxBits / type->bits)
    fail(KC_ERROR_OUT_OF_MEMORY, "out of memory: cannot hold {} elements of {}",
         {length, type->name});
  return length * type->bits;
}

void checkRank(std::size_t rank) {
  if (rank < 1 || rank > kMaxRank)
    fail(KC_ERROR_ARGUMENT, "a buffer has from 1 to {} dimensions, not {}", {kMaxRank, rank});
}

void checkDimension(const Geometry &geometry, std::uint32_t dimension) {
  if (dimension >= geometry.rank)
    fail(KC_ERROR_ARGUMENT, "a buffer of shape {} has no dimension {}",
         {geometry.shapeText(), dimension});
}

/// Counts a size of 0 as 1, since the strides of an empty view must not wrap either.
bool isAddressable(const kc_type *type, std::span<const std::uint64_t> shape) {
  std::uint64_t room = kMaxBits / type->bits;
  for (std::uint64_t size : shape)
    room /= std::max<std::uint64_t>(size, 1);
  return room != 0;
}

Geometry checkedShape(const kc_type *type, std::span<const std::uint64_t> shape,
                      kc_status ifTooLarge) {
  checkRank(shape.size());
  Geometry geometry = Geometry::dense(shape);
  if (!isAddressable(type, shape))
    fail(ifTooLarge, "a shape of {} is too large for elements of {}",
         {geometry.shapeText(), type->name});
  return geometry;
}

/// The geometry of the same bits as other elements, if the rows divide into those.
std::optional<Geometry> rescaled(const View &view, const kc_type *as) {
  Geometry geometry = view.geometry.normalized();
  std::uint32_t last = geometry.rank - 1;
  std::uint64_t rowBits = geometry.sizes[last] * view.type->bits;
  if (rowBits % as->bits)
    return std::nullopt;
  if (view.isDense) {
    geometry.sizes[last] = rowBits / as->bits;
    return Geometry::dense(geometry.shape());
  }
  if (as->bits == view.type->bits)
    return view.geometry;
  if (geometry.sizes[last] != 1 && geometry.strides[last] != 1)
    return std::nullopt;
  for (std::int64_t &stride : std::span(geometry.strides).first(last)) {
    std::int64_t bits = stride * static_cast<std::int64_t>(view.type->bits);
    if (bits % static_cast<std::int64_t>(as->bits))
      return std::nullopt;
    stride = bits / static_cast<std::int64_t>(as->bits);
  }
  geometry.sizes[last] = rowBits / as->bits;
  geometry.strides[last] = 1;
  return geometry;
}

Geometry without(Geometry geometry, std::uint32_t dimension) {
  for (std::uint32_t d = dimension + 1; d < geometry.rank; ++d) {
    geometry.sizes[d - 1] = geometry.sizes[d];
    geometry.strides[d - 1] = geometry.strides[d];
  }
  --geometry.rank;
  geometry.sizes[geometry.rank] = 0;
  geometry.strides[geometry.rank] = 0;
  return geometry;
}

} // namespace

Allocation::Allocation(Device &owner, std::uint64_t bytes) : device(owner) {
  std::scoped_lock lock(device->mutex);
  bytes = roundUp(std::max<std::uint64_t>(bytes, 1), 16);
  try {
    owned = device->driver->allocate(bytes);
  } catch (const Error &error) {
    if (error.status != KC_ERROR_OUT_OF_MEMORY || device->spareMemory.empty())
      throw;
    device->spareMemory.clear();
    device->driver->finish();
    owned = device->driver->allocate(bytes);
  }
}

Allocation::Allocation(Device &owner, std::unique_ptr<Memory> memory)
    : device(owner), owned(std::move(memory)) {}

Allocation::Allocation(Device &owner, Memory borrowed) : device(owner), borrowed(borrowed) {}

Allocation::~Allocation() {
  if (owned || release) {
    std::scoped_lock lock(device->mutex);
    owned.reset();
    // The caller is about to free the memory, so this wait must not be cut short.
    bool couldBeInterrupted = std::exchange(thisThread().canBeInterrupted, false);
    try {
      if (release)
        device->driver->finish();
    } catch (const std::exception &) { // NOLINT(bugprone-empty-catch): a lost device stays lost.
    }
    thisThread().canBeInterrupted = couldBeInterrupted;
  }
  // Outside the lock, as the caller may take locks of its own.
  if (release)
    release(user);
}

Geometry View::denseGeometry(const kc_type *type, std::span<const std::uint64_t> shape) {
  return checkedShape(type, shape, KC_ERROR_OUT_OF_MEMORY);
}

View View::allocate(Device &device, const kc_type *type, std::uint64_t length) {
  std::uint64_t bytes = divideUp(checkedBits(type, length), 8);
  return {std::make_shared<Allocation>(device, bytes), 0, Geometry::flat(length), type};
}

View View::borrow(Device &device, const kc_type *type, std::uint64_t length, void *address) {
  if (!device.driver->canBorrow())
    fail(KC_ERROR_UNSUPPORTED, "device '{}' cannot use the caller's memory", {device.name()});
  // Even an empty view is bound to memory that can be read.
  if (checkedBits(type, length) == 0)
    return allocate(device, type, 0);
  auto start = reinterpret_cast<std::uintptr_t>(address);
  if (!start)
    fail(KC_ERROR_ARGUMENT, "cannot borrow {} elements at a null address", {length});
  if (std::uint64_t past = start % 256 * 8 % type->alignmentInBits)
    fail(KC_ERROR_ARGUMENT, "{} needs an alignment of {}, but the address is {} past a multiple",
         {type->name, describeSize(type->alignmentInBits), describeSize(past)});
  Memory memory;
  memory.address = start - start % 256;
  return {std::make_shared<Allocation>(device, memory), start % 256 * 8, Geometry::flat(length),
          type};
}

View View::wholeSpan() const {
  return {allocation, spanStartBit(), Geometry::flat(geometry.span()), type};
}

View View::slice(std::uint64_t begin, std::uint64_t end) const {
  if (!isDense && geometry.rank > 1)
    fail(KC_ERROR_ARGUMENT,
         "a buffer of {} is not dense, so it has no flat slices; narrow one of its dimensions",
         {geometry.text()});
  if (begin > end || end > length)
    fail(KC_ERROR_ARGUMENT, "slice {}..{} is not within a buffer of {} elements",
         {begin, end, length});
  if (!isDense)
    return narrow(0, begin, end);
  return {allocation, startBit + begin * type->bits, Geometry::flat(end - begin), type};
}

View View::reinterpret(const kc_type *as) const {
  if (as == type)
    return *this;
  std::optional<Geometry> result = rescaled(*this, as);
  if (!result && !isDense)
    fail(KC_ERROR_ARGUMENT,
         "cannot view {} of {} as {}: that needs a last stride of 1, and rows and strides that are "
         "multiples of its size of {}",
         {type->name, geometry.text(), as->name, describeSize(as->bits)});
  if (bits() % as->bits)
    fail(KC_ERROR_ARGUMENT, "cannot view {} as {}: that is no multiple of its size of {}",
         {describeSize(bits()), as->name, describeSize(as->bits)});
  if (startBit % as->alignmentInBits)
    fail(KC_ERROR_ARGUMENT,
         "cannot view as {}: an offset of {} is no multiple of its alignment of {}",
         {as->name, describeSize(startBit), describeSize(as->alignmentInBits)});
  if (!result)
    result = Geometry::flat(bits() / as->bits);
  else if (result->rank > 1 && result->shape().back() == 1 && !as->members.empty())
    result = without(*result, result->rank - 1);
  return {allocation, startBit, *result, as};
}

View View::reshape(std::span<const std::uint64_t> shape) const {
  Geometry result = checkedShape(type, shape, KC_ERROR_ARGUMENT);
  if (!isDense)
    fail(KC_ERROR_ARGUMENT, "cannot reshape a buffer of {}, which is not dense; copy it first",
         {geometry.text()});
  if (result.length() != length)
    fail(KC_ERROR_ARGUMENT, "cannot reshape {} elements to {}, which has {}",
         {length, result.shapeText(), result.length()});
  return {allocation, startBit, result, type};
}

View View::narrow(std::uint32_t dimension, std::uint64_t begin, std::uint64_t end,
                  std::int64_t step) const {
  checkDimension(geometry, dimension);
  if (begin > end || end > geometry.sizes[dimension])
    fail(KC_ERROR_ARGUMENT, "{}..{} is not within dimension {} of a buffer of shape {}",
         {begin, end, dimension, geometry.shapeText()});
  if (step == 0)
    fail(KC_ERROR_ARGUMENT, "cannot narrow a buffer with a step of 0");
  std::uint64_t distance = step < 0 ? -static_cast<std::uint64_t>(step) : step;
  Geometry result = geometry;
  result.sizes[dimension] = divideUp(end - begin, distance);
  // A step that is never taken may be of any size.
  if (result.sizes[dimension] > 1)
    result.strides[dimension] *= step;
  auto first = static_cast<std::int64_t>(step < 0 ? end - 1 : begin);
  return {allocation, bitAt(result.length() ? first * geometry.strides[dimension] : 0), result,
          type};
}

View View::select(std::uint32_t dimension, std::uint64_t index) const {
  checkDimension(geometry, dimension);
  if (geometry.rank == 1)
    fail(KC_ERROR_ARGUMENT, "cannot select from a buffer's only dimension; take a slice");
  if (index >= geometry.sizes[dimension])
    fail(KC_ERROR_ARGUMENT, "index {} is not within dimension {} of a buffer of shape {}",
         {index, dimension, geometry.shapeText()});
  return {allocation, narrow(dimension, index, index + 1).startBit, without(geometry, dimension),
          type};
}

View View::transpose(std::uint32_t first, std::uint32_t second) const {
  checkDimension(geometry, first);
  checkDimension(geometry, second);
  Geometry result = geometry;
  std::swap(result.sizes[first], result.sizes[second]);
  std::swap(result.strides[first], result.strides[second]);
  return {allocation, startBit, result, type};
}

View View::strided(std::int64_t offset, std::span<const std::uint64_t> shape,
                   std::span<const std::int64_t> strides) const {
  Geometry result = checkedShape(type, shape, KC_ERROR_ARGUMENT);
  if (result.length() == 0)
    return {allocation, startBit, result, type};

  std::ranges::copy(strides, result.strides.begin());
  __int128_t lowest = offset, highest = offset;
  for (std::size_t d = 0; d < shape.size(); ++d)
    (strides[d] < 0 ? lowest : highest) += __int128_t{strides[d]} * (shape[d] - 1);
  __int128_t begin = -__int128_t{geometry.origin()}, end = begin + geometry.span();
  if (lowest < begin || highest >= end)
    fail(KC_ERROR_ARGUMENT,
         "a view of {} at offset {} spans elements {}..{}, and its buffer only {}..{}",
         {result.text(), offset, toString(lowest), toString(highest + 1), toString(begin),
          toString(end)});
  // Only the stride of a dimension of size 1 can still be this large, and it means nothing.
  for (std::int64_t &stride : result.strides)
    if (constexpr auto kLimit = std::int64_t{kMaxBits}; stride < -kLimit || stride > kLimit)
      stride = 0;
  return {allocation, bitAt(offset), result, type};
}

} // namespace kernelc
