// The state of a running cluster. Whatever PTX leaves open is decided at random, or for the worse:
// a warp may run far ahead of the others, a copy poisons its destination and lands late, and memory
// and registers start as garbage.

#pragma once

#include "Memory.h"
#include "Program.h"

#include <array>
#include <deque>
#include <functional>

namespace simulator {

constexpr unsigned kWarpSize = 32;

/// A set of a warp's lanes.
using Mask = std::uint32_t;
constexpr Mask kEveryLane = UINT32_MAX;
/// A register of each lane. The bits above those of its type are garbage.
using Lanes = std::array<std::uint64_t, kWarpSize>;

/// A barrier of a block or of a cluster. It counts whole warps.
struct Barrier {
  /// A bit for each warp that has arrived in this phase.
  std::uint64_t arrived = 0;
  unsigned phase = 0, count = 0;

  void arrive(unsigned warp, unsigned expected);
};

/// An mbarrier.
struct Signal {
  std::int64_t expected = 0, pending = 0, bytes = 0;
  unsigned phase = 0;

  void update(std::int64_t arrivals, std::int64_t moreBytes);
};

/// What a thread has started with cp.async. Batches count from 0.
struct Copies {
  struct Copy {
    std::uint32_t to, size;
    /// Zeros follow.
    Bytes from;
    unsigned batch;
  };
  std::vector<Copy> running;
  unsigned committed = 0;
};

/// What a thread has started with TMA's stores. Batches count from 0.
struct Stores {
  /// Each with its batch, and what finishes it.
  std::deque<std::pair<unsigned, std::function<void()>>> running;
  unsigned committed = 0;
};

/// What a warp has started with wgmma. Batches count from 1.
struct Products {
  /// What is known of a register that products use.
  struct Use {
    /// The time of the instruction that made its value. A copy keeps it.
    std::uint64_t made = 0;
    /// The last batches in which it is a sum, and a part of the left matrix.
    unsigned sumIn = 0, factorIn = 0;
    /// How many sums the product that made it has, or 0.
    unsigned shape = 0;
  };

  /// The chunks of shared memory that each unfinished batch reads. The last is not yet committed.
  std::deque<std::vector<unsigned>> batches{1};
  unsigned finished = 0;
  std::vector<Use> uses;
  std::uint64_t time = 0, lastFence = 0;
  /// When each finished batch was waited for.
  std::vector<std::uint64_t> ends = {0};

  unsigned openBatch() const { return finished + batches.size(); }
};

struct Block;

struct Warp {
  Block *block;
  /// In the block.
  unsigned number;
  Lanes *registers;
  /// The lanes that the launch has, and those of them that have not exited.
  Mask present, live;
  /// Those that have yet to wait for the launch before theirs.
  Mask early = 0;
  /// Each lane's next instruction.
  std::array<unsigned, kWarpSize> next;
  /// The one that a fault is blamed on.
  unsigned currentLane = 0;
  /// Each lane's in turn.
  std::vector<std::uint8_t> local;
  /// The phase of the barrier at which it has arrived.
  std::optional<unsigned> awaited, awaitedInCluster;
  std::array<Copies, kWarpSize> copies;
  std::array<Stores, kWarpSize> stores;
  Products products;

  Lanes &operator[](const Operand &operand) const { return registers[operand.reg]; }
  std::uint64_t address(const Operand &operand, unsigned lane) const {
    return registers[operand.reg][lane] + operand.offset;
  }
  /// Faults unless every lane has the same 32 bits, or as many as `type` has.
  std::uint64_t uniform(const Operand &operand, const char *what, Type type = {32}) const;
  void reachMemory(unsigned lane) const {
    if ((early >> lane & 1) != 0)
      throw Fault("a thread reaches global memory before it has waited for the launch before");
  }
  unsigned thread(unsigned lane) const { return number * kWarpSize + lane; }

  template <class Visit>
  void forEach(Mask lanes, Visit visit) {
    for (; lanes != 0; lanes &= lanes - 1)
      visit(currentLane = std::countr_zero(lanes));
  }
};

struct Cluster;

struct Block {
  /// What is known of 16 bytes of shared memory.
  struct Chunk {
    /// The thread that wrote it last, and its entry in `fences` then. That is 0 for TMA.
    unsigned writer = 0, fences = 0;
    /// The running products and stores that read it.
    unsigned readers = 0;
  };

  Cluster *cluster;
  unsigned rank;
  std::vector<Warp> warps;
  /// Threads that have not exited.
  unsigned running = 0;
  std::vector<std::uint8_t> shared;
  std::vector<Chunk> chunks;
  /// For each thread, 1 more than the proxy fences that it has run.
  std::vector<unsigned> fences;
  std::array<Barrier, 16> barriers;
  std::map<std::uint32_t, Signal> signals;

  Bytes sharedAt(std::uint32_t address, unsigned size) {
    if (running == 0)
      throw Fault("the block that owns this shared memory has exited");
    return within(shared, "shared", address, size);
  }
  /// With no thread, it is TMA that writes.
  Bytes sharedToWrite(std::uint32_t address, unsigned size, std::optional<unsigned> thread) {
    Bytes bytes = sharedAt(address, size);
    Chunk &chunk = chunks[address / kChunkBytes];
    if (chunk.readers != 0)
      throw Fault("a tile changed while a product or a store was reading it");
    chunk = {thread.value_or(0), thread ? fences[*thread] : 0};
    return bytes;
  }
  /// For a product or TMA, which then counts among the chunk's readers.
  Bytes startReading(std::uint32_t address) {
    Bytes bytes = sharedAt(address, kChunkBytes);
    Chunk &chunk = chunks[address / kChunkBytes];
    if (chunk.fences == fences[chunk.writer])
      throw Fault(
          "a product or a store reads a tile that was written with no proxy fence after it");
    ++chunk.readers;
    return bytes;
  }
  Signal &signalAt(std::uint32_t address);
};

struct Cluster {
  std::deque<Block> blocks;
  Bytes parameters;
  Barrier barrier;
  /// TMA finishes these in any order.
  std::vector<std::function<void()>> copies;

  /// The top byte of an address in shared memory is 0 for `own`, or else 1 plus a block's rank.
  Block &ownerOf(std::uint32_t address, Block &own);
};

} // namespace simulator
