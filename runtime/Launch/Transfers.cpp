// Drivers move only ranges of whole bytes. A strided view is many short ranges, and a call may cost
// as much as moving thousands of bytes. So where the gaps are narrow, a block is moved with its
// gaps and sorted out on the host; and half a byte is merged with its neighbour there.

#include "Transfers.h"

#include "ABI/Support.h"
#include "Graph.h"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace kernelc {
namespace {

using Bytes = std::vector<std::uint8_t>;

// What things cost, as the bytes that could be moved in that time. Only the magnitudes matter.
constexpr double kHostCall = 64, kTransferCall = 64 << 10, kQueuedCall = 16 << 10, kWait = 1 << 20;

/// Bounds the host memory that a block takes.
constexpr std::uint64_t kMaxBlockBits = std::uint64_t{8} << 23;

/// Whether the device's memory is the host's, where other threads may be using the gaps.
bool isHost(const Device &device) {
  return device.driver->canBorrow() && device.driver->info.kind >= DeviceInfo::Kind::Processor;
}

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

/// One read or write of a view, block by block.
class HostTransfer {
public:
  enum class Direction : std::uint8_t { Read, Write };

  /// The host's elements have the view's shape, and are laid out as `host` says.
  HostTransfer(const View &view, const Geometry &host, Direction direction)
      : view(view), driver(*view.device().driver), memory(*view.allocation->memory()),
        bits(view.type->bits), walk(view.geometry, host), direction(direction) {
    for (unsigned candidate = 1; candidate <= walk.count; ++candidate)
      if (costAt(candidate) <= costAt(level))
        level = candidate;
  }

  double cost() const { return costAt(level); }

  void read(std::uint8_t *data) {
    forEachBlock([&](const Walk &block) {
      std::uint64_t start = view.bitAt(block.offset);
      if (isDirect(block))
        return driver.read(memory, start / 8, data + block.otherOffset * bits / 8, bytesOf(block));
      staging.resize(bytesOf(block));
      driver.read(memory, start / 8, staging.data(), staging.size());
      std::uint64_t runBits = block.runLength() * bits;
      block.forEachRun([&](std::int64_t offset, std::int64_t hostOffset) {
        copyNibbles(data, hostOffset * bits, staging.data(), view.bitAt(offset) - start / 8 * 8,
                    runBits);
      });
    });
  }

  void write(const std::uint8_t *data) {
    forEachBlock([&](const Walk &block) {
      std::uint64_t start = view.bitAt(block.offset);
      if (isDirect(block))
        return driver.write(memory, start / 8, data + block.otherOffset * bits / 8, bytesOf(block));
      staging.resize(bytesOf(block));
      readNeighbours(block);
      std::uint64_t runBits = block.runLength() * bits;
      block.forEachRun([&](std::int64_t offset, std::int64_t hostOffset) {
        copyNibbles(staging.data(), view.bitAt(offset) - start / 8 * 8, data, hostOffset * bits,
                    runBits);
      });
      driver.write(memory, start / 8, staging.data(), staging.size());
    });
  }

private:
  /// With one block for the innermost `axes`.
  double costAt(unsigned axes) const {
    std::uint64_t blocks = walk.countFrom(axes), span = walk.spanBelow(axes);
    bool readsFirst = direction == Direction::Write && span * blocks != view.length;
    if (readsFirst && isHost(view.device()))
      return HUGE_VAL;
    double call = isHost(view.device()) ? kHostCall : kTransferCall;
    return (readsFirst ? 2 : 1) * static_cast<double>(blocks) *
           (call + static_cast<double>(span * bits) / 8);
  }

  /// The bytes that it touches on the device.
  std::uint64_t bytesOf(const Walk &block) const {
    return divideUp(view.bitAt(block.offset) % 8 + block.spanBelow(block.count) * bits, 8);
  }

  /// Whether it is the same whole bytes on both sides.
  bool isDirect(const Walk &block) const {
    return block.runCount() == 1 &&
           (view.bitAt(block.offset) | block.otherOffset * bits | block.runLength() * bits) % 8 ==
               0;
  }

  /// Fetches what a write of the block's bytes must leave as it is.
  void readNeighbours(const Walk &block) {
    std::uint64_t start = view.bitAt(block.offset), span = block.spanBelow(block.count);
    if (span != block.countFrom(0))
      return driver.read(memory, start / 8, staging.data(), staging.size());
    if (start % 8)
      driver.read(memory, start / 8, &staging.front(), 1);
    if (std::uint64_t end = start + span * bits; end % 8)
      driver.read(memory, end / 8, &staging.back(), 1);
  }

  template <class Visit>
  void forEachBlock(Visit visit) const {
    Walk block = walk;
    block.count = level;
    // Too large a block is cut along its outermost axis.
    while (block.count > 1 && walk.spanBelow(block.count - 1) * bits > kMaxBlockBits)
      --block.count;
    Walk::Axis whole = block.count ? block.axes[block.count - 1] : Walk::Axis{1, 0, 0};
    std::uint64_t most = std::max<std::uint64_t>(
        whole.stride ? kMaxBlockBits / (whole.stride * bits) : whole.size, 1);

    walk.forEachFrom(block.count, [&](std::int64_t offset, std::int64_t hostOffset) {
      block.offset = offset;
      block.otherOffset = hostOffset;
      if (whole.size <= most || isDirect(block))
        return visit(block);
      Walk piece = block;
      for (std::uint64_t done = 0; done < whole.size; done += most) {
        piece.axes[block.count - 1].size = std::min(most, whole.size - done);
        piece.offset = offset + static_cast<std::int64_t>(done) * whole.stride;
        piece.otherOffset = hostOffset + static_cast<std::int64_t>(done) * whole.otherStride;
        visit(piece);
      }
    });
  }

  const View &view;
  Driver &driver;
  Memory &memory;
  std::uint64_t bits;
  Walk walk;
  Direction direction;
  /// How many axes a block has.
  unsigned level = 0;
  Bytes staging;
};

using enum HostTransfer::Direction;

Geometry denseLike(const View &view) { return Geometry::dense(view.geometry.shape()); }

void refuseRecordedMemory(const View &view, const char *action) {
  if (Graph *graph = view.device().recording(); graph && graph->uses(*view.allocation))
    fail(KC_ERROR_USAGE, "cannot {} a buffer that the graph being recorded uses", {action});
}

void refuseSelfOverlap(const View &view) {
  if (!view.isDense && view.geometry.mayOverlapItself())
    fail(KC_ERROR_ARGUMENT, "cannot write to a buffer of {}, which may overlap itself",
         {view.geometry.text()});
}

bool hasRunsOfWholeBytes(const Walk &walk, const View &first, const View &other) {
  std::uint64_t elements = walk.runLength();
  for (unsigned i = walk.runLevel(); i < walk.count; ++i)
    elements |= walk.axes[i].stride | walk.axes[i].otherStride;
  return (first.bitAt(walk.offset) | other.bitAt(walk.otherOffset) | elements * first.type->bits) %
             8 ==
         0;
}

/// Whether to pass the elements through the host, at the cost that `costOnHost()` gives, instead of
/// queueing a command for each run.
template <class Cost>
bool needsHost(const Walk &walk, const View &first, const View &other, Cost costOnHost) {
  Device &device = first.device();
  if (!hasRunsOfWholeBytes(walk, first, other)) {
    if (device.recording())
      fail(KC_ERROR_UNSUPPORTED,
           "a graph cannot copy or fill a view that starts or ends in the middle of a byte, or has "
           "a gap that does");
    return true;
  }
  double queued = static_cast<double>(walk.runCount()) * kQueuedCall;
  return queued > kWait && !isHost(device) && !device.recording() &&
         !device.driver->isCapturing() && queued > kWait + costOnHost();
}

void copyRuns(const Walk &walk, const View &to, const View &from) {
  std::uint64_t bytes = walk.runLength() * to.type->bits / 8;
  walk.forEachRun([&](std::int64_t offset, std::int64_t fromOffset) {
    copyBytes(*to.allocation, to.bitAt(offset) / 8, *from.allocation, from.bitAt(fromOffset) / 8,
              bytes);
  });
}

/// Sets all the runs aside before it overwrites any.
void copyRunsByWayOfMemory(const Walk &walk, const View &to, const View &from) {
  auto aside = std::make_shared<Allocation>(to.device(), to.bytes());
  std::uint64_t bytes = walk.runLength() * to.type->bits / 8, saved = 0, restored = 0;
  walk.forEachRun([&](std::int64_t, std::int64_t fromOffset) {
    copyBytes(*aside, saved, *from.allocation, from.bitAt(fromOffset) / 8, bytes);
    saved += bytes;
  });
  walk.forEachRun([&](std::int64_t offset, std::int64_t) {
    copyBytes(*to.allocation, to.bitAt(offset) / 8, *aside, restored, bytes);
    restored += bytes;
  });
}

bool overlap(const View &a, const View &b) {
  auto footprintOf = [](const View &view) {
    return Footprint{view.allocation->memory()->address * 8 + view.spanStartBit(), view.type->bits,
                     view.geometry};
  };
  return a.allocation->addressSpace() == b.allocation->addressSpace() &&
         shareBits(footprintOf(a), footprintOf(b));
}

void fillBytes(Allocation &allocation, std::uint64_t offset, std::uint64_t bytes,
               std::uint32_t pattern) {
  Fill fill{allocation.memory(), offset, bytes, pattern};
  if (Graph *graph = allocation.device->recording()) {
    graph->keep(allocation);
    graph->add({.kind = Command::Kind::Fill, .fill = fill});
  } else {
    allocation.device->driver->fill(fill);
  }
}

Bytes repeat(const void *element, const kc_type *type, std::uint64_t count) {
  Bytes data(divideUp(count * type->bits, 8));
  for (std::uint64_t i = 0; element && i < count; ++i)
    copyNibbles(data.data(), i * type->bits, static_cast<const std::uint8_t *>(element), 0,
                type->bits);
  return data;
}

/// The word that repeats in memory when `unit` does from a multiple of 4 on, if there is one.
std::optional<std::uint32_t> repeatingWord(const Bytes &unit) {
  std::uint32_t word = 0;
  for (std::size_t i = 0; i < 4 * unit.size(); ++i) {
    if (unit[i % unit.size()] != unit[i % 4 % unit.size()])
      return std::nullopt;
    word |= std::uint32_t{unit[i % unit.size()]} << i % 4 * 8;
  }
  return word;
}

/// Uploads the first few elements of a run of whole bytes, and doubles them on the device.
void fillByDoubling(const View &run, const void *element) {
  std::uint64_t done = std::min(run.length, 2 * divideUp(std::uint64_t{1} << 18, run.type->bits));
  View seed = View::allocate(run.device(), run.type, done);
  writeElements(seed, repeat(element, run.type, done).data());
  copyElements(run.slice(0, done), seed);
  for (; done < run.length; done *= 2) {
    std::uint64_t count = std::min(done, run.length - done);
    copyElements(run.slice(done, done + count), run.slice(0, count));
  }
}

} // namespace

void writeElements(const View &view, const void *data) {
  refuseRecordedMemory(view, "write");
  refuseSelfOverlap(view);
  if (view.length)
    HostTransfer(view, denseLike(view), Write).write(static_cast<const std::uint8_t *>(data));
}

void readElements(const View &view, void *data) {
  refuseRecordedMemory(view, "read");
  if (view.length == 0)
    return view.device().driver->finish();
  auto *bytes = static_cast<std::uint8_t *>(data);
  if (view.bits() % 8)
    bytes[view.bytes() - 1] = 0;
  HostTransfer(view, denseLike(view), Read).read(bytes);
}

void copyElements(const View &to, const View &from) {
  if (&to.device() != &from.device())
    fail(KC_ERROR_ARGUMENT, "cannot copy between two devices: read the buffer, then write it");
  bool isFlat = to.isDense && from.isDense;
  if (!isFlat && !std::ranges::equal(to.geometry.shape(), from.geometry.shape()))
    fail(KC_ERROR_ARGUMENT, "cannot copy shape {} to shape {}, unless both are dense",
         {from.geometry.shapeText(), to.geometry.shapeText()});
  if (to.type != from.type || to.length != from.length)
    fail(KC_ERROR_ARGUMENT, "cannot copy {} elements of {} to {} elements of {}",
         {from.length, from.type->name, to.length, to.type->name});
  refuseSelfOverlap(to);
  if (to.length == 0)
    return;

  Walk walk(to.geometry, isFlat ? to.geometry : from.geometry);
  auto costOnHost = [&] {
    return HostTransfer(from, denseLike(from), Read).cost() +
           HostTransfer(to, denseLike(to), Write).cost();
  };
  if (needsHost(walk, to, from, costOnHost)) {
    Bytes data(to.bytes());
    readElements(from, data.data());
    writeElements(to, data.data());
  } else if (overlap(to, from)) {
    copyRunsByWayOfMemory(walk, to, from);
  } else {
    copyRuns(walk, to, from);
  }
}

void fillElements(const View &view, const void *element) {
  refuseSelfOverlap(view);
  if (view.length == 0)
    return;
  Walk walk(view.geometry, view.geometry);
  // Two elements are always whole bytes.
  Bytes pair = repeat(element, view.type, 2);
  Geometry everywhere = view.geometry;
  everywhere.strides = {};
  if (needsHost(walk, view, view, [&] { return HostTransfer(view, everywhere, Write).cost(); }))
    return HostTransfer(view, everywhere, Write).write(pair.data());

  std::uint64_t first = view.bitAt(walk.offset), bytes = walk.runLength() * view.type->bits / 8;
  std::optional<std::uint32_t> word = repeatingWord(pair);
  if (!word)
    fillByDoubling({view.allocation, first, Geometry::flat(walk.runLength()), view.type}, element);
  walk.forEachRun([&](std::int64_t offset, std::int64_t) {
    std::uint64_t start = view.bitAt(offset) / 8;
    if (word)
      fillBytes(*view.allocation, start, bytes, std::rotl(*word, static_cast<int>(start % 4 * 8)));
    else if (offset != walk.offset)
      copyBytes(*view.allocation, start, *view.allocation, first / 8, bytes);
  });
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

} // namespace kernelc
