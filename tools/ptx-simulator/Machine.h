// The state of a running cluster. Whatever PTX leaves open is decided at random, or for the worse:
// a warp may run far ahead of the others, a copy poisons its destination and lands late, and memory
// and registers start as garbage.

#pragma once

#include "Program.h"

#include <array>
#include <deque>
#include <functional>
#include <map>
#include <span>
#include <utility>

namespace simulator {

constexpr unsigned kWarpSize = 32;
constexpr unsigned kChunkBytes = 16;
/// It is a large number in every type.
constexpr std::uint8_t kPoison = 0x6b;

using Bytes = std::span<std::uint8_t>;
/// Faults unless the access is aligned, and inside `memory`.
Bytes within(Bytes memory, const char *space, std::uint64_t address, unsigned size);

/// Work that an instruction has started, and that something later finishes.
using Deferred = std::vector<std::function<void()>>;

/// Asynchronous work, in the groups that `commit_group` closes and `wait_group` waits for.
struct Batches {
  Deferred open;
  std::deque<Deferred> closed;

  void commit() { closed.push_back(std::exchange(open, {})); }
  void waitUntil(std::uint64_t left);
};

struct Barrier {
  unsigned arrived = 0, phase = 0, count = 0;

  void arrive(unsigned expected) {
    // The hardware reports an illegal instruction.
    if (std::exchange(count, expected) != expected && arrived != 0)
      throw Fault("threads that meet at one barrier disagree on how many they are");
    arrived = (arrived + 1) % expected;
    phase += arrived == 0;
  }
};

/// An mbarrier.
struct Signal {
  std::int64_t expected = 0, pending = 0, bytes = 0;
  unsigned phase = 0;

  void update(std::int64_t arrivals, std::int64_t moreBytes);
};

struct Cluster;
struct Thread;

struct Block {
  Cluster *cluster;
  std::vector<Thread> threads;
  unsigned running = 0;
  std::vector<std::uint8_t> shared;
  /// For each chunk, the thread that has written it and not yet run a proxy fence.
  std::vector<const Thread *> unfenced;
  std::array<Barrier, 16> barriers;
  std::map<std::uint32_t, Signal> signals;

  Bytes sharedAt(std::uint32_t address, unsigned size);
  Signal &signalAt(std::uint32_t address);
};

struct Cluster {
  std::deque<Block> blocks;
  Bytes parameters;
  Barrier barrier;
  /// The copy engine finishes these in any order.
  Deferred copies;

  /// The top byte of an address in shared memory is 0 for `own`, or else 1 plus a block's rank.
  Block &ownerOf(std::uint32_t address, Block &own);
};

struct Thread {
  Block *block;
  /// The next instruction.
  size_t next = 0;
  bool hasExited = false;
  std::vector<std::uint64_t> registers;
  std::vector<std::uint8_t> local;
  /// The phase of the barrier at which it has arrived.
  std::optional<unsigned> awaited, awaitedInCluster;
  Batches copies, products;

  std::uint64_t get(const Operand &operand) const {
    return registers[operand.reg] + operand.constant;
  }
  void set(const Operand &operand, std::uint64_t value) { registers[operand.reg] = value; }
  std::span<Thread> warp() { return {this - registers[kLane], kWarpSize}; }
  /// Shared memory, to be written by an ordinary instruction.
  Bytes sharedToWrite(std::uint32_t address, unsigned size);
};

/// Runs one instruction for one thread. Returns false, and is tried again, if it has to wait.
using Step = std::function<bool(Thread &)>;

/// Instructions that never wait, by how their opcodes start.
using Rules = std::map<std::string, void (*)(Thread &, const std::vector<Operand> &)>;

// Each returns no step for an instruction that is not its own.
Step decodeBy(const Rules &rules, const Instruction &instruction);
Step decodeArithmetic(const Instruction &instruction);
Step decodeMemory(const Instruction &instruction);
Step decodeSynchronization(const Instruction &instruction);
Step decodeCollective(const Instruction &instruction);

struct Kernel {
  explicit Kernel(std::string_view text);

  struct Launch {
    std::array<unsigned, 3> blocks;
    unsigned clusterSize, threads, dynamicSharedBytes;
    void **parameters;
  };
  void run(const Launch &launch) const;

  Program program;
  std::vector<Step> steps;
};

} // namespace simulator
