// Device memory, and typed views of it. Views count in bits, since an element can be half a byte.

#pragma once

#include "Device.h"
#include "Geometry.h"
#include "TypeHandle.h"

namespace kernelc {

using Buffer = ::kc_buffer;

class Allocation : public std::enable_shared_from_this<Allocation> {
public:
  /// Zeroed, and padded so that a binding can end on a multiple of 16 bytes.
  Allocation(Device &device, std::uint64_t bytes);
  /// The caller's memory, from a multiple of 256.
  Allocation(Device &device, Memory borrowed);
  /// Memory that was used before.
  Allocation(Device &device, std::unique_ptr<Memory> memory);
  ~Allocation();

  /// For reuse, once nothing else refers to this.
  std::unique_ptr<Memory> takeMemory() { return std::move(owned); }

  Memory *memory() { return owned ? owned.get() : &borrowed; }
  /// Bits of two allocations are the same memory if these are, and so are their addresses.
  const void *addressSpace() { return owned && !owned->address ? this : nullptr; }

  const Ref<Device> device;
  void (*release)(void *) = nullptr;
  void *user = nullptr;

private:
  std::unique_ptr<Memory> owned;
  Memory borrowed;
};

struct View {
  View(std::shared_ptr<Allocation> allocation, std::uint64_t startBit, const Geometry &geometry,
       const kc_type *type)
      : allocation(std::move(allocation)), startBit(startBit), length(geometry.length()),
        type(type), isDense(geometry.isDense()), geometry(geometry) {}

  /// The geometry of a new buffer. Throws if that is past any device's memory.
  static Geometry denseGeometry(const kc_type *type, std::span<const std::uint64_t> shape);
  static View allocate(Device &device, const kc_type *type, std::uint64_t length);
  static View borrow(Device &device, const kc_type *type, std::uint64_t length, void *address);

  Device &device() const { return *allocation->device; }
  /// Of the elements, without the gaps.
  std::uint64_t bits() const { return length * type->bits; }
  std::uint64_t bytes() const { return (bits() + 7) / 8; }
  /// Where the element at this offset from the first starts.
  std::uint64_t bitAt(std::int64_t offset) const { return startBit + offset * type->bits; }
  std::uint64_t spanStartBit() const { return startBit - geometry.origin() * type->bits; }
  /// All from the lowest element to the highest, in one dimension.
  View wholeSpan() const;

  // These are the kc_buffer functions of the same names, but for `reinterpret`, which is `view`.
  View slice(std::uint64_t begin, std::uint64_t end) const;
  View reinterpret(const kc_type *as) const;
  View reshape(std::span<const std::uint64_t> shape) const;
  View narrow(std::uint32_t dimension, std::uint64_t begin, std::uint64_t end,
              std::int64_t step = 1) const;
  View select(std::uint32_t dimension, std::uint64_t index) const;
  View transpose(std::uint32_t first, std::uint32_t second) const;
  View strided(std::int64_t offset, std::span<const std::uint64_t> shape,
               std::span<const std::int64_t> strides) const;

  std::shared_ptr<Allocation> allocation;
  /// Of the first element, whose indices are all 0.
  std::uint64_t startBit;
  std::uint64_t length;
  const kc_type *type;
  bool isDense;
  Geometry geometry;
};

} // namespace kernelc

struct kc_buffer : kernelc::Counted<kc_buffer>, kernelc::View {
  explicit kc_buffer(View view) : View(std::move(view)) {}
};
