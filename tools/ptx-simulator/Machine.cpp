#include "Machine.h"

#include <algorithm>
#include <cstring>
#include <random>

namespace simulator {

Bytes within(Bytes memory, const char *space, std::uint64_t address, unsigned size) {
  if (address % size != 0 || address > memory.size() || size > memory.size() - address)
    throw Fault("a misaligned or stray access to " + std::string(space) + " memory, at " +
                std::to_string(address));
  return memory.subspan(address, size);
}

void Batches::waitUntil(std::uint64_t left) {
  for (; closed.size() > left; closed.pop_front())
    for (const auto &finish : closed.front())
      finish();
}

void Signal::update(std::int64_t arrivals, std::int64_t moreBytes) {
  pending -= arrivals;
  bytes += moreBytes;
  if (pending < 0)
    throw Fault("too many threads arrive at an mbarrier");
  if (pending == 0 && bytes == 0) {
    pending = expected;
    ++phase;
  }
}

Bytes Block::sharedAt(std::uint32_t address, unsigned size) {
  if (running == 0)
    throw Fault("the block that owns this shared memory has exited");
  return within(shared, "shared", address, size);
}

Signal &Block::signalAt(std::uint32_t address) {
  sharedAt(address, 8);
  if (!signals.contains(address))
    throw Fault("this mbarrier is not initialised");
  return signals[address];
}

Block &Cluster::ownerOf(std::uint32_t address, Block &own) {
  if (address >> 24 > blocks.size())
    throw Fault("the cluster has no such block");
  return address >> 24 == 0 ? own : blocks[(address >> 24) - 1];
}

Bytes Thread::sharedToWrite(std::uint32_t address, unsigned size) {
  Bytes bytes = block->sharedAt(address, size);
  block->unfenced[address / kChunkBytes] = this;
  return bytes;
}

Step decodeBy(const Rules &rules, const Instruction &instruction) {
  for (const auto &[prefix, rule] : rules)
    if (instruction.opcode.starts_with(prefix))
      return [&instruction, run = rule](Thread &thread) {
        run(thread, instruction.operands);
        return true;
      };
  return {};
}

static Step decodeControl(const Instruction &instruction) {
  if (instruction.name() == "bra")
    return [&](Thread &thread) {
      thread.next = instruction.operands[0].constant - 1;
      return true;
    };
  if (instruction.name() != "ret")
    return {};
  return [](Thread &thread) {
    if (!thread.products.open.empty() ||
        std::ranges::any_of(thread.products.closed, [](auto &batch) { return !batch.empty(); }))
      throw Fault("a thread exits while its products are running");
    --thread.block->running;
    return thread.hasExited = true;
  };
}

Kernel::Kernel(std::string_view text) : program(text) {
  for (const Instruction &instruction : program.instructions) {
    Step &step = steps.emplace_back();
    for (auto *decode :
         {decodeControl, decodeArithmetic, decodeMemory, decodeSynchronization, decodeCollective})
      step = step ? step : decode(instruction);
    if (!step)
      throw Fault("the simulator has no " + instruction.opcode);
  }
}

namespace {

class Scheduler {
public:
  Scheduler(const Kernel &kernel, Cluster &cluster, std::mt19937 &random)
      : kernel(kernel), cluster(cluster), random(random) {
    for (Block &block : cluster.blocks)
      for (size_t first = 0; first < block.threads.size(); first += kWarpSize)
        warps.push_back(block.threads[first].warp());
  }

  /// Some warps are slow for a while: they run only when no other can.
  void run() {
    while (std::ranges::any_of(cluster.blocks, &Block::running) || !cluster.copies.empty()) {
      if (random() % 8 == 0)
        std::ranges::shuffle(warps, random);
      bool hasRun = std::ranges::any_of(warps, [&](auto warp) { return runWarp(warp); });
      if (!cluster.copies.empty() && (!hasRun || random() % 8 == 0))
        finishCopy();
      else if (!hasRun)
        reportDeadlock();
    }
  }

private:
  /// Each lane in turn runs until it has to wait.
  bool runWarp(std::span<Thread> warp) {
    bool hasRun = false;
    for (unsigned order = random() % kWarpSize, lane = 0; lane < kWarpSize; ++lane)
      while (advance(warp[lane ^ order]))
        hasRun = true;
    return hasRun;
  }

  bool advance(Thread &thread) {
    if (thread.hasExited)
      return false;
    const Instruction &instruction = kernel.program.instructions.at(thread.next);
    try {
      if ((thread.registers[instruction.guard] & 1) != instruction.skipsAt &&
          !kernel.steps[thread.next](thread))
        return false;
    } catch (const Fault &fault) {
      throw Fault(describe(thread) + ": " + fault.what());
    }
    ++thread.next;
    return true;
  }

  void finishCopy() {
    std::swap(cluster.copies[random() % cluster.copies.size()], cluster.copies.back());
    cluster.copies.back()();
    cluster.copies.pop_back();
  }

  std::string describe(const Thread &thread) const {
    const Instruction &instruction = kernel.program.instructions[thread.next];
    return "thread " + std::to_string(thread.registers[kThread]) + " of block " +
           std::to_string(thread.registers[kBlock]) + ", at " + instruction.opcode + " in line " +
           std::to_string(instruction.line);
  }

  void reportDeadlock() const {
    std::string message = "deadlock";
    for (const Block &block : cluster.blocks) {
      std::map<size_t, const Thread *> waiting;
      for (const Thread &thread : block.threads)
        if (!thread.hasExited && waiting.emplace(thread.next, &thread).second)
          message += "\n  " + describe(thread);
    }
    throw Fault(message);
  }

  const Kernel &kernel;
  Cluster &cluster;
  std::mt19937 &random;
  std::vector<std::span<Thread>> warps;
};

void addBlock(Cluster &cluster, const Program &program, const Kernel::Launch &launch,
              unsigned index) {
  Block &block = cluster.blocks.emplace_back(Block{.cluster = &cluster, .running = launch.threads});
  auto [x, y, z] = launch.blocks;
  block.shared.assign(program.sharedBytes + launch.dynamicSharedBytes, kPoison);
  block.unfenced.resize(block.shared.size() / kChunkBytes + 1);
  for (unsigned number = 0; number < launch.threads; ++number) {
    Thread &thread = block.threads.emplace_back(Thread{.block = &block});
    thread.local.assign(program.localBytes, kPoison);
    // In the order of Register.
    thread.registers = {0,
                        0,
                        number,
                        number % kWarpSize,
                        index % x,
                        index / x % y,
                        index / x / y,
                        x,
                        launch.clusterSize};
    thread.registers.resize(program.registers, UINT64_MAX / 0xff * kPoison);
  }
}

} // namespace

void Kernel::run(const Launch &launch) const {
  auto [x, y, z] = launch.blocks;
  if (launch.threads % kWarpSize != 0 || x % launch.clusterSize != 0)
    throw Fault("the simulator needs whole warps and whole clusters");
  std::vector<std::uint8_t> parameters(program.parameterBytes);
  for (size_t index = 0; const Program::Parameter &parameter : program.parameters)
    std::memcpy(&parameters[parameter.offset], launch.parameters[index++], parameter.bytes);

  // A kernel always gets the same schedule, so that a failure can be repeated.
  std::mt19937 random(steps.size());
  for (unsigned first = 0; first < x * y * z; first += launch.clusterSize) {
    Cluster cluster{.parameters = parameters};
    for (unsigned rank = 0; rank < launch.clusterSize; ++rank)
      addBlock(cluster, program, launch, first + rank);
    Scheduler(*this, cluster, random).run();
  }
}

} // namespace simulator
