// Barriers of a block and of a cluster, and mbarriers.

#include "Step.h"

namespace simulator {
namespace {

using Operands = std::vector<Operand>;

/// Operands: the barrier's number, and perhaps a count of threads. Threads that have exited are
/// missed, which the hardware would forgive.
bool passBarrier(Warp &warp, const Operands &operands, bool waits) {
  Block &block = *warp.block;
  Barrier &barrier =
      block.barriers.at(operands.empty() ? 0 : warp.uniform(operands[0], "a barrier"));
  if (!warp.awaited) {
    unsigned threads = operands.size() > 1 ? warp.uniform(operands[1], "a barrier's count")
                                           : block.warps.size() * kWarpSize;
    if (threads == 0 || threads % kWarpSize != 0)
      throw Fault("a barrier counts a part of a warp");
    warp.awaited = barrier.phase;
    barrier.arrive(warp.number, threads / kWarpSize);
  }
  if (waits && warp.awaited == barrier.phase)
    return false;
  warp.awaited.reset();
  return true;
}

void arriveInCluster(Warp &warp) {
  Cluster &cluster = *warp.block->cluster;
  unsigned perBlock = warp.block->warps.size();
  warp.awaitedInCluster = cluster.barrier.phase;
  cluster.barrier.arrive(warp.block->rank * perBlock + warp.number,
                         cluster.blocks.size() * perBlock);
}

bool awaitCluster(Warp &warp, Mask) {
  // In a launch without clusters, ptxas has the block meet at barrier 0 instead.
  if (warp.block->cluster->blocks.size() == 1)
    return passBarrier(warp, {}, /*waits=*/true);
  return warp.awaitedInCluster != warp.block->cluster->barrier.phase;
}

void initialise(Warp &warp, unsigned lane, const Operands &operands) {
  std::uint32_t address = warp.address(operands[0], lane);
  std::uint32_t count = warp[operands[1]][lane];
  warp.block->sharedAt(address, 8);
  warp.block->signals[address] = {.expected = count, .pending = count};
}

/// Operands: a sink, the mbarrier, and perhaps bytes to expect.
void arrive(Warp &warp, unsigned lane, const Operands &operands) {
  std::uint32_t address = warp.address(operands[1], lane);
  std::uint32_t bytes = operands.size() > 2 ? warp[operands[2]][lane] : 0;
  warp.block->cluster->ownerOf(address, *warp.block).signalAt(address & 0xffffff).update(1, bytes);
}

/// It never gives up, so that a loop around it can be seen to be stuck.
bool awaitParity(Warp &warp, Mask lanes, const Operands &operands) {
  for (; lanes != 0; lanes &= lanes - 1) {
    unsigned lane = warp.currentLane = std::countr_zero(lanes);
    const Signal &signal = warp.block->signalAt(warp.address(operands[1], lane));
    if ((signal.phase ^ warp[operands[2]][lane]) % 2 == 0)
      return false;
    warp[operands[0]][lane] = 1;
  }
  return true;
}

} // namespace

Decoded decodeSynchronization(const Instruction &instruction) {
  using U = std::uint64_t;
  const std::string &opcode = instruction.opcode;
  const Operands &x = instruction.operands;
  if (opcode == "barrier.cluster.arrive")
    return together(arriveInCluster);
  if (opcode == "barrier.cluster.wait")
    return Step{awaitCluster, Step::Collective};
  if (opcode == "bar.warp.sync")
    return together([](Warp &) {});
  if (opcode == "bar.sync" || opcode == "barrier.sync" || opcode == "bar.arrive" ||
      opcode == "barrier.arrive")
    return Step{[&, waits = instruction.has("sync")](Warp &warp, Mask) {
                  return passBarrier(warp, x, waits);
                },
                Step::Collective};
  // Launches run one after another.
  if (opcode == "griddepcontrol.wait")
    return eachLane([](Warp &warp, unsigned lane) { warp.early &= ~(1U << lane); });
  if (opcode == "griddepcontrol.launch_dependents")
    return Step{[](Warp &, Mask) { return true; }};
  // Memory is sequentially consistent.
  if (opcode.starts_with("membar") || opcode.starts_with("fence.sc") ||
      opcode.starts_with("fence.acq") || opcode.starts_with("fence.release"))
    return Step{[](Warp &, Mask) { return true; }};

  if (opcode.starts_with("mbarrier.init"))
    return eachLane([&](Warp &warp, unsigned lane) { initialise(warp, lane, x); });
  if (opcode.starts_with("mbarrier.arrive.") && (x.size() == 2 || instruction.has("expect_tx")))
    return eachLane([&](Warp &warp, unsigned lane) { arrive(warp, lane, x); });
  if (opcode.starts_with("mbarrier.try_wait.parity"))
    return Step{[&](Warp &warp, Mask lanes) { return awaitParity(warp, lanes, x); }, Step::Visible};
  if (opcode.starts_with("mapa.shared::cluster"))
    return computing(instruction, [](U address, U rank, U, U) {
      return (address & 0xffffff) | (rank + 1) << 24;
    });
  return {};
}

} // namespace simulator
