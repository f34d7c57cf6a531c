// Device memory, and typed views of it. Views count in bits, since an element can be half a byte.

#pragma once

#include "Device.h"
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
  std::shared_ptr<Allocation> allocation;
  std::uint64_t startBit = 0;
  std::uint64_t length = 0;
  const kc_type *type = nullptr;

  static View allocate(Device &device, const kc_type *type, std::uint64_t length);
  static View borrow(Device &device, const kc_type *type, std::uint64_t length, void *address);

  Device &device() const { return *allocation->device; }
  std::uint64_t bits() const { return length * type->bits; }
  std::uint64_t bytes() const { return (bits() + 7) / 8; }

  View slice(std::uint64_t begin, std::uint64_t end) const;
  View reinterpret(const kc_type *as) const;

  // These need the device's lock.
  void write(const void *data) const;
  void read(void *data) const;
  void copyFrom(const View &source) const;
  void fill(const void *element) const;
};

/// Queues a copy of whole bytes that do not overlap, or records it. Needs the device's lock.
void copyBytes(Allocation &to, std::uint64_t toOffset, Allocation &from, std::uint64_t fromOffset,
               std::uint64_t bytes);

/// The same for half-bytes, which if they split a byte go through the host.
void copyBits(Allocation &to, std::uint64_t toBit, Allocation &from, std::uint64_t fromBit,
              std::uint64_t bits);

} // namespace kernelc

struct kc_buffer : kernelc::Counted<kc_buffer>, kernelc::View {
  explicit kc_buffer(View view) : View(std::move(view)) {}
};
