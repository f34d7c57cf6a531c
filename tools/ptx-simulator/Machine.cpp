#include "Machine.h"

#include <utility>

namespace simulator {

void Barrier::arrive(unsigned warp, unsigned expected) {
  // The hardware reports an illegal instruction.
  if (std::exchange(count, expected) != expected && arrived != 0)
    throw Fault("threads that meet at one barrier disagree on how many they are");
  // The hardware would count it as another warp.
  if ((arrived >> warp & 1) != 0)
    throw Fault("a warp arrives at a barrier twice before the others have come");
  arrived |= 1ULL << warp;
  if (unsigned(std::popcount(arrived)) == expected) {
    arrived = 0;
    ++phase;
  }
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

std::uint64_t Warp::uniform(const Operand &operand, const char *what, Type type) const {
  const Lanes &values = (*this)[operand];
  std::uint64_t differences = 0;
  for (unsigned lane = 0, count = std::popcount(present); lane < count; ++lane)
    differences |= values[lane] ^ values[0];
  if (type.truncate(differences) != 0)
    throw Fault(std::string("the lanes disagree on ") + what);
  return type.truncate(values[0]);
}

Signal &Block::signalAt(std::uint32_t address) {
  sharedAt(address, 8);
  auto found = signals.find(address);
  if (found == signals.end())
    throw Fault("this mbarrier is not initialised");
  return found->second;
}

Block &Cluster::ownerOf(std::uint32_t address, Block &own) {
  if (address >> 24 > blocks.size())
    throw Fault("the cluster has no such block");
  return address >> 24 == 0 ? own : blocks[(address >> 24) - 1];
}

} // namespace simulator
