#include "Buffer.h"

#include "ABI/Support.h"
#include "Graph.h"
#include "kernelc/System/Interrupt.h"

#include <algorithm>
#include <cstring>

namespace kernelc {
namespace {

using Bytes = std::vector<std::uint8_t>;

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

bool isWholeBytes(const View &view) { return view.startBit % 8 == 0 && view.bits() % 8 == 0; }

/// Copies half-bytes between host arrays.
void copyNibbles(std::uint8_t *to, std::uint64_t toBit, const std::uint8_t *from,
                 std::uint64_t fromBit, std::uint64_t bits) {
  if (toBit % 8 == 0 && fromBit % 8 == 0) {
    std::memcpy(to + toBit / 8, from + fromBit / 8, bits / 8);
    toBit += bits / 8 * 8;
    fromBit += bits / 8 * 8;
    bits %= 8;
  }
  for (; bits; bits -= 4, toBit += 4, fromBit += 4) {
    unsigned nibble = from[fromBit / 8] >> fromBit % 8 & 0xf;
    to[toBit / 8] = (to[toBit / 8] & (0xf0 >> toBit % 8)) | nibble << toBit % 8;
  }
}

void refuseHalfBytesInGraph(Device &device) {
  if (device.recording())
    fail(KC_ERROR_UNSUPPORTED,
         "a graph cannot copy or fill a view that starts or ends in the middle of a byte");
}

void refuseRecordedMemory(const View &view, const char *action) {
  if (Graph *graph = view.device().recording(); graph && graph->uses(*view.allocation))
    fail(KC_ERROR_USAGE, "cannot {} a buffer that the graph being recorded uses", {action});
}

void fillBytes(const View &view, std::uint32_t pattern) {
  Fill fill{view.allocation->memory(), view.startBit / 8, view.bytes(), pattern};
  if (Graph *graph = view.device().recording()) {
    graph->keep(*view.allocation);
    graph->add({.kind = Command::Kind::Fill, .fill = fill});
  } else {
    view.device().driver->fill(fill);
  }
}

/// The word that repeats in memory when `unit` does from `offset` on, if there is one.
std::optional<std::uint32_t> repeatingWord(const Bytes &unit, std::uint64_t offset) {
  std::uint32_t word = 0;
  for (std::size_t i = 0; i < 4 * unit.size(); ++i) {
    if (unit[i % unit.size()] != unit[i % 4 % unit.size()])
      return std::nullopt;
    word |= std::uint32_t{unit[i % unit.size()]} << (offset + i) % 4 * 8;
  }
  return word;
}

bool overlap(const View &a, const View &b) {
  std::uint64_t aStart = a.allocation->memory()->address * 8 + a.startBit;
  std::uint64_t bStart = b.allocation->memory()->address * 8 + b.startBit;
  return a.allocation->addressSpace() == b.allocation->addressSpace() &&
         aStart < bStart + b.bits() && bStart < aStart + a.bits();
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

View View::allocate(Device &device, const kc_type *type, std::uint64_t length) {
  std::uint64_t bytes = divideUp(checkedBits(type, length), 8);
  return {std::make_shared<Allocation>(device, bytes), 0, length, type};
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
  return {std::make_shared<Allocation>(device, memory), start % 256 * 8, length, type};
}

View View::slice(std::uint64_t begin, std::uint64_t end) const {
  if (begin > end || end > length)
    fail(KC_ERROR_ARGUMENT, "slice {}..{} is not within a buffer of {} elements",
         {begin, end, length});
  return {allocation, startBit + begin * type->bits, end - begin, type};
}

View View::reinterpret(const kc_type *as) const {
  if (bits() % as->bits)
    fail(KC_ERROR_ARGUMENT, "cannot view {} as {}: that is no multiple of its size of {}",
         {describeSize(bits()), as->name, describeSize(as->bits)});
  if (startBit % as->alignmentInBits)
    fail(KC_ERROR_ARGUMENT,
         "cannot view as {}: an offset of {} is no multiple of its alignment of {}",
         {as->name, describeSize(startBit), describeSize(as->alignmentInBits)});
  return {allocation, startBit, bits() / as->bits, as};
}

void View::write(const void *data) const {
  refuseRecordedMemory(*this, "write");
  Driver &driver = *device().driver;
  Memory &memory = *allocation->memory();
  if (length == 0)
    return;
  if (isWholeBytes(*this))
    return driver.write(memory, startBit / 8, data, bytes());

  // The bytes at the ends are shared with neighbours.
  Bytes merged(divideUp(startBit % 8 + bits(), 8));
  if (startBit % 8)
    driver.read(memory, startBit / 8, &merged.front(), 1);
  if ((startBit + bits()) % 8)
    driver.read(memory, (startBit + bits()) / 8, &merged.back(), 1);
  copyNibbles(merged.data(), startBit % 8, static_cast<const std::uint8_t *>(data), 0, bits());
  driver.write(memory, startBit / 8, merged.data(), merged.size());
}

void View::read(void *data) const {
  refuseRecordedMemory(*this, "read");
  Driver &driver = *device().driver;
  if (length == 0)
    return driver.finish();
  if (isWholeBytes(*this))
    return driver.read(*allocation->memory(), startBit / 8, data, bytes());

  Bytes covering(divideUp(startBit % 8 + bits(), 8));
  driver.read(*allocation->memory(), startBit / 8, covering.data(), covering.size());
  auto *to = static_cast<std::uint8_t *>(data);
  to[bytes() - 1] = 0;
  copyNibbles(to, 0, covering.data(), startBit % 8, bits());
}

void View::copyFrom(const View &source) const {
  if (&device() != &source.device())
    fail(KC_ERROR_ARGUMENT, "cannot copy between two devices: read the buffer, then write it");
  if (type != source.type || length != source.length)
    fail(KC_ERROR_ARGUMENT, "cannot copy {} elements of {} to {} elements of {}",
         {source.length, source.type->name, length, type->name});
  if (length == 0)
    return;

  if (!isWholeBytes(*this) || !isWholeBytes(source)) {
    refuseHalfBytesInGraph(device());
    Bytes data(bytes());
    source.read(data.data());
    write(data.data());
  } else if (overlap(*this, source)) {
    View aside = allocate(device(), type, length);
    aside.copyFrom(source);
    copyFrom(aside);
  } else {
    copyBytes(*allocation, startBit / 8, *source.allocation, source.startBit / 8, bytes());
  }
}

void View::fill(const void *element) const {
  if (length == 0)
    return;
  auto repeat = [&](std::uint64_t count) {
    Bytes data(divideUp(count * type->bits, 8));
    for (std::uint64_t i = 0; element && i < count; ++i)
      copyNibbles(data.data(), i * type->bits, static_cast<const std::uint8_t *>(element), 0,
                  type->bits);
    return data;
  };
  if (!isWholeBytes(*this)) {
    refuseHalfBytesInGraph(device());
    return write(repeat(length).data());
  }

  // Two elements are always whole bytes.
  if (std::optional<std::uint32_t> word = repeatingWord(repeat(2), startBit / 8))
    return fillBytes(*this, *word);

  // Upload the first few, and double them on the device.
  std::uint64_t done = std::min(length, 2 * divideUp(std::uint64_t{1} << 18, type->bits));
  View seed = allocate(device(), type, done);
  seed.write(repeat(done).data());
  slice(0, done).copyFrom(seed);
  for (; done < length; done *= 2) {
    std::uint64_t count = std::min(done, length - done);
    slice(done, done + count).copyFrom(slice(0, count));
  }
}

void copyBytes(Allocation &to, std::uint64_t toOffset, Allocation &from, std::uint64_t fromOffset,
               std::uint64_t bytes) {
  Copy copy{to.memory(), toOffset, from.memory(), fromOffset, bytes};
  if (Graph *graph = to.device->recording()) {
    graph->keep(to);
    graph->keep(from);
    graph->add({.kind = Command::Kind::Copy, .copy = copy});
  } else {
    to.device->driver->copy(copy);
  }
}

void copyBits(Allocation &to, std::uint64_t toBit, Allocation &from, std::uint64_t fromBit,
              std::uint64_t bits) {
  const kc_type *nibble = intern({.scalar = Scalar::U4});
  View{to.shared_from_this(), toBit, bits / 4, nibble}.copyFrom(
      {from.shared_from_this(), fromBit, bits / 4, nibble});
}

} // namespace kernelc
