// Decides which lanes of which warp run next.

#include "Kernel.h"

#include <cstring>
#include <random>
#include <set>

namespace simulator {

static Decoded decodeControl(const Instruction &instruction) {
  static const std::map<std::string, Step::Kind> kinds = {
      {"bra", Step::Branch}, {"return", Step::Return}, {"ret", Step::Exit}, {"exit", Step::Exit}};
  if (auto found = kinds.find(instruction.name()); found != kinds.end())
    return Step{.kind = found->second};
  if (instruction.name() == "trap")
    return eachLane([](Warp &, unsigned) { throw Fault("the kernel traps"); });
  return {};
}

Kernel::Kernel(std::string_view text) : program(text) {
  for (const Instruction &instruction : program.instructions) {
    Decoded step;
    for (auto *decode : {decodeControl, decodeInteger, decodeFloat, decodeAccess, decodeCopy,
                         decodeSynchronization, decodeCollective, decodeProduct})
      if ((step = decode(instruction)))
        break;
    if (!step)
      throw Fault("the simulator has no " + instruction.opcode);
    steps.push_back(std::move(*step));
  }
  watchProductRegisters(program, steps);
}

namespace {

std::string describe(const Program &program, const Warp &warp, unsigned lane, unsigned at) {
  const Instruction &instruction = program.instructions[at];
  return "thread " + std::to_string(warp.thread(lane)) + " of block " +
         std::to_string(warp.registers[kBlock][0]) + ", at " + instruction.opcode + " in line " +
         std::to_string(instruction.line);
}

/// Runs one warp for a while.
///
/// For speed, lanes that are at the same instruction run it together, and those furthest back go
/// first so that they meet the others again. That alone would hide a race between two lanes. So
/// after each collective, a random half of them is late: these stop before any instruction that
/// another lane could notice, until the rest have to wait.
class Turn {
public:
  Turn(const Kernel &kernel, Warp &warp, std::mt19937 &random)
      : kernel(kernel), warp(warp), random(random), late(random()) {}

  /// Whether any instruction was run.
  bool run() {
    try {
      while (!isOver && (warp.live & ~waiting) != 0) {
        pickLanes();
        while (at < limit && advance())
          hasRun = true;
        park(lanes, at);
      }
    } catch (const Fault &fault) {
      bool isKnown = (lanes >> warp.currentLane & 1) != 0;
      unsigned lane = isKnown ? warp.currentLane : std::countr_zero(lanes);
      throw Fault(describe(kernel.program, warp, lane, at) + ": " + fault.what());
    }
    return hasRun;
  }

private:
  void pickLanes() {
    if ((warp.live & ~waiting & ~held) == 0)
      late = held = 0;
    Mask ready = warp.live & ~waiting & ~held;
    at = firstOf(ready);
    lanes = ready & lanesAt(at);
    limit = firstOf(ready & ~lanes);
  }

  unsigned firstOf(Mask some) const {
    unsigned first = UINT32_MAX;
    for (; some != 0; some &= some - 1)
      first = std::min(first, warp.next[std::countr_zero(some)]);
    return first;
  }

  Mask lanesAt(unsigned index) const {
    Mask found = 0;
    for (unsigned lane = 0; lane < kWarpSize; ++lane)
      found |= Mask(warp.next[lane] == index) << lane;
    return found & warp.live;
  }

  /// Takes some of the running lanes out, to go on from `index` later.
  void park(Mask some, unsigned index) {
    lanes &= ~some;
    for (; some != 0; some &= some - 1)
      warp.next[std::countr_zero(some)] = index;
  }

  Mask activeLanes(const Instruction &instruction) const {
    if (instruction.guard == kZero)
      return lanes;
    Mask set = 0;
    for (unsigned lane = 0; lane < kWarpSize; ++lane)
      set |= Mask(warp.registers[instruction.guard][lane] & 1) << lane;
    return lanes & (instruction.isGuardNegated ? ~set : set);
  }

  /// Returns false if the lanes could not run their instruction.
  bool advance() {
    const Instruction &instruction = kernel.program.instructions.at(at);
    const Step &step = kernel.steps[at];
    if (step.kind == Step::Collective)
      return runCollective(instruction, step);
    Mask active = activeLanes(instruction);
    if (step.kind == Step::Visible && (active & late) != 0) {
      held |= lanes & late;
      park(lanes & late, at);
      return false;
    }
    if (active != 0 && !step.run)
      transferControl(instruction, step.kind, active);
    else if (active == 0 || step.run(warp, active))
      ++at;
    else
      return wait();
    return true;
  }

  bool wait() {
    waiting |= lanes;
    return false;
  }

  bool runCollective(const Instruction &instruction, const Step &step) {
    if (lanes != warp.present && (lanes | lanesAt(at)) != warp.present)
      return wait();
    lanes = warp.present;
    Mask active = activeLanes(instruction);
    if (active != 0 && active != lanes)
      throw Fault("only some lanes run an instruction of the whole warp");
    if (active != 0 && !step.run(warp, lanes))
      return wait();
    ++at;
    waiting = held = 0;
    late = random();
    isOver = random() % 8 == 0;
    limit = isOver ? 0 : UINT32_MAX;
    return true;
  }

  void transferControl(const Instruction &instruction, Step::Kind kind, Mask active) {
    if (kind == Step::Branch && active == lanes) {
      at = instruction.target;
      return;
    }
    if (kind == Step::Exit)
      exit(active);
    for (Mask rest = active; rest != 0; rest &= rest - 1) {
      unsigned lane = std::countr_zero(rest);
      park(1U << lane,
           kind == Step::Return ? warp[instruction.operands[0]][lane] : instruction.target);
    }
    ++at;
    limit = 0;
  }

  void exit(Mask leaving) {
    if (std::ranges::any_of(warp.products.batches, [](auto &batch) { return !batch.empty(); }))
      throw Fault("a thread exits while its products are running");
    warp.forEach(leaving, [&](unsigned lane) {
      if (!warp.stores[lane].running.empty())
        throw Fault("a thread exits while its stores still read shared memory");
    });
    warp.live &= ~leaving;
    warp.block->running -= std::popcount(leaving);
  }

  const Kernel &kernel;
  Warp &warp;
  std::mt19937 &random;
  /// `held` are the late lanes that have stopped.
  Mask late, held = 0, waiting = 0;
  /// The lanes that are running, their instruction, and the one at which others may join them.
  Mask lanes = 0;
  unsigned at = 0, limit = 0;
  bool hasRun = false, isOver = false;
};

[[noreturn]] void reportDeadlock(const Program &program, Cluster &cluster) {
  std::string message = "deadlock";
  for (Block &block : cluster.blocks) {
    std::set<unsigned> seen;
    for (Warp &warp : block.warps)
      warp.forEach(warp.live, [&](unsigned lane) {
        if (seen.insert(warp.next[lane]).second)
          message += "\n  " + describe(program, warp, lane, warp.next[lane]);
      });
  }
  throw Fault(message);
}

/// Some warps are slow for a while: they run only when no other can.
void runCluster(const Kernel &kernel, Cluster &cluster, std::mt19937 &random) {
  std::vector<Warp *> warps;
  for (Block &block : cluster.blocks)
    for (Warp &warp : block.warps)
      warps.push_back(&warp);
  while (std::ranges::any_of(cluster.blocks, &Block::running) || !cluster.copies.empty()) {
    if (random() % 4 == 0)
      std::ranges::shuffle(warps, random);
    bool hasRun =
        std::ranges::any_of(warps, [&](Warp *warp) { return Turn(kernel, *warp, random).run(); });
    if (!cluster.copies.empty() && (!hasRun || random() % 4 == 0)) {
      std::swap(cluster.copies[random() % cluster.copies.size()], cluster.copies.back());
      cluster.copies.back()();
      cluster.copies.pop_back();
    } else if (!hasRun) {
      reportDeadlock(kernel.program, cluster);
    }
  }
}

/// The registers of a cluster's warps, one after another. Each cluster finds what the last left.
std::vector<Lanes> makeRegisters(const Program &program, const Kernel::Launch &launch,
                                 unsigned warpsPerBlock) {
  Lanes poison;
  poison.fill(UINT64_MAX / 0xff * kPoison);
  std::vector<Lanes> all(size_t(launch.clusterSize) * warpsPerBlock * program.registers, poison);
  for (unsigned warp = 0; warp < launch.clusterSize * warpsPerBlock; ++warp) {
    Lanes *own = &all[size_t(warp) * program.registers];
    for (auto [value, reg] : program.constants)
      own[reg].fill(value);
    own[kBlocks].fill(launch.blocks[0]);
    own[kClusterSize].fill(launch.clusterSize);
    for (unsigned lane = 0; lane < kWarpSize; ++lane) {
      own[kLane][lane] = lane;
      own[kThread][lane] = warp % warpsPerBlock * kWarpSize + lane;
    }
  }
  return all;
}

void addBlock(Cluster &cluster, const Program &program, const Kernel::Launch &launch,
              unsigned index, Lanes *registers) {
  Block &block = cluster.blocks.emplace_back(Block{
      .cluster = &cluster, .rank = unsigned(cluster.blocks.size()), .running = launch.threads});
  auto [x, y, z] = launch.blocks;
  block.shared.assign(program.sharedBytes + launch.dynamicSharedBytes, kPoison);
  block.chunks.resize(block.shared.size() / kChunkBytes + 1);
  block.fences.assign(launch.threads, 1);
  block.warps.resize((launch.threads + kWarpSize - 1) / kWarpSize);
  for (unsigned number = 0; Warp &warp : block.warps) {
    warp.block = &block;
    warp.number = number++;
    warp.registers =
        registers + (block.rank * block.warps.size() + warp.number) * program.registers;
    warp.registers[kBlock].fill(index % x);
    warp.registers[kBlockY].fill(index / x % y);
    warp.registers[kBlockZ].fill(index / x / y);
    unsigned count = std::min(launch.threads - warp.thread(0), kWarpSize);
    warp.live = warp.present = kEveryLane >> (kWarpSize - count);
    warp.early = launch.startsEarly ? kEveryLane : 0;
    warp.next.fill(program.start);
    warp.local.assign(size_t(kWarpSize) * program.localBytes, kPoison);
  }
}

} // namespace

void Kernel::run(const Launch &launch) const {
  auto [x, y, z] = launch.blocks;
  if (x % launch.clusterSize != 0 || launch.clusterSize > 2)
    throw Fault("the simulator needs whole clusters of one or two blocks");
  std::vector<std::uint8_t> parameters(program.parameterBytes);
  for (size_t index = 0; const Program::Parameter &parameter : program.parameters)
    std::memcpy(&parameters[parameter.offset], launch.parameters[index++], parameter.bytes);
  std::vector<Lanes> registers =
      makeRegisters(program, launch, (launch.threads + kWarpSize - 1) / kWarpSize);

  // A kernel always gets the same schedule, so that a failure can be repeated.
  std::mt19937 random(steps.size());
  for (unsigned first = 0; first < x * y * z; first += launch.clusterSize) {
    Cluster cluster{.parameters = parameters};
    for (unsigned rank = 0; rank < launch.clusterSize; ++rank)
      addBlock(cluster, program, launch, first + rank, registers.data());
    runCluster(*this, cluster, random);
  }
}

} // namespace simulator
