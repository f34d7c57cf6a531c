// Barriers of a block and of a cluster, and mbarriers.

#include "Machine.h"

namespace simulator {
namespace {

using Operands = std::vector<Operand>;

/// Operands: the barrier's number, and perhaps a count of threads. Threads that have exited are
/// missed, which the hardware would forgive.
bool passBarrier(Thread &thread, const Operands &operands) {
  Barrier &barrier = thread.block->barriers.at(operands.empty() ? 0 : thread.get(operands[0]));
  if (!thread.awaited) {
    thread.awaited = barrier.phase;
    barrier.arrive(operands.size() > 1 ? thread.get(operands[1]) : thread.block->threads.size());
  }
  if (thread.awaited == barrier.phase)
    return false;
  thread.awaited.reset();
  return true;
}

void arriveInCluster(Thread &thread, const Operands &) {
  Cluster &cluster = *thread.block->cluster;
  thread.awaitedInCluster = cluster.barrier.phase;
  cluster.barrier.arrive(cluster.blocks.size() * thread.block->threads.size());
}

void initialise(Thread &thread, const Operands &operands) {
  std::uint32_t address = thread.get(operands[0]);
  std::uint32_t count = thread.get(operands[1]);
  thread.block->sharedAt(address, 8);
  thread.block->signals[address] = {.expected = count, .pending = count};
}

/// Operands: a sink, the mbarrier, and perhaps bytes to expect.
void arrive(Thread &thread, const Operands &operands) {
  std::uint32_t address = thread.get(operands[1]);
  Block &owner = thread.block->cluster->ownerOf(address, *thread.block);
  owner.signalAt(address & 0xffffff).update(1, operands.size() > 2 ? thread.get(operands[2]) : 0);
}

/// It never gives up, so that a loop around it can be seen to be stuck.
bool awaitParity(Thread &thread, const Operands &operands) {
  thread.set(operands[0], 1);
  return (thread.block->signalAt(thread.get(operands[1])).phase ^ thread.get(operands[2])) % 2 != 0;
}

void mapToRank(Thread &thread, const Operands &operands) {
  thread.set(operands[0], (thread.get(operands[1]) & 0xffffff) | (thread.get(operands[2]) + 1)
                                                                     << 24);
}

} // namespace

Step decodeSynchronization(const Instruction &instruction) {
  const std::string &opcode = instruction.opcode;
  if (opcode == "bar.sync" || opcode == "barrier.sync")
    return [&](Thread &thread) { return passBarrier(thread, instruction.operands); };
  if (opcode.starts_with("mbarrier.try_wait.parity"))
    return [&](Thread &thread) { return awaitParity(thread, instruction.operands); };
  if (opcode == "barrier.cluster.wait")
    return [](Thread &thread) {
      // In a launch without clusters, ptxas has the block meet at barrier 0 instead.
      if (thread.block->cluster->blocks.size() == 1)
        return passBarrier(thread, {});
      return thread.awaitedInCluster != thread.block->cluster->barrier.phase;
    };
  static const Rules rules = {{"barrier.cluster.arrive", arriveInCluster},
                              {"mbarrier.init", initialise},
                              {"mbarrier.arrive", arrive},
                              {"mapa.shared::cluster", mapToRank}};
  return decodeBy(rules, instruction);
}

} // namespace simulator
