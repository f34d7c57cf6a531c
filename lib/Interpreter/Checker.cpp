// Each granule of shared or mutable buffer memory remembers who last touched it. A granule is the
// largest unit that the kernel never splits, which is 4 bits at the least.

#include "Checker.h"

#include "Arithmetic.h"
#include "Machine.h"
#include "kernelc/ABI/Error.h"

#include "llvm/Support/FormatVariadic.h"

#include <algorithm>
#include <numeric>

namespace kernelc::interpreter {
namespace {

bool isAtomic(Action action) { return action != Action::Read && action != Action::Write; }
bool writes(Action action) { return action != Action::Read && action != Action::AtomicRead; }
bool reads(Action action) { return action != Action::Write && action != Action::AtomicWrite; }

std::string verb(Action action) {
  return std::string(isAtomic(action) ? "atomically " : "") + (writes(action) ? "writes" : "reads");
}

/// "7", or "(7, 2)": as many dimensions as `size` uses.
std::string coordinates(uint64_t index, const std::array<uint32_t, 3> &size) {
  if (size[1] == 1 && size[2] == 1)
    return std::to_string(index);
  const uint64_t row = index / size[0];
  if (size[2] == 1)
    return llvm::formatv("({0}, {1})", index % size[0], row);
  return llvm::formatv("({0}, {1}, {2})", index % size[0], row % size[1], row / size[1]);
}

/// "7" in a flat buffer, and "[1, 3]" in a tensor. `offset` counts from the lowest element.
std::string indicesOf(uint64_t offset, const Argument &buffer) {
  auto sizeOf = [&](unsigned d) { return buffer.shape[ShapeWords::size(d)]; };
  auto strideOf = [&](unsigned d) {
    const uint32_t *words = &buffer.shape[ShapeWords::stride(d)];
    return static_cast<int64_t>((uint64_t(words[1]) << 32) | words[0]);
  };
  unsigned rank = 0;
  while (rank < kMaxRank && sizeOf(rank) != 0)
    ++rank;
  if (rank == 0)
    return std::to_string(offset);

  // A written tensor does not overlap itself, so each stride clears the span of the smaller ones.
  std::vector<unsigned> order(rank);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, std::greater(), [&](unsigned d) { return std::abs(strideOf(d)); });
  std::vector<uint64_t> indices(rank);
  for (const unsigned d : order) {
    if (const uint64_t distance = std::abs(strideOf(d)); distance != 0) {
      indices[d] = strideOf(d) < 0 ? sizeOf(d) - 1 - (offset / distance) : offset / distance;
      offset %= distance;
    }
  }
  return llvm::formatv("[{0}]", llvm::make_range(indices.begin(), indices.end()));
}

uint32_t volume(const std::array<uint32_t, 3> &size) { return size[0] * size[1] * size[2]; }

} // namespace

Checker::Checker(const Code &code, const Launch &launch)
    : ordering(volume(code.shape.group)), code(code), launch(launch),
      shadows(code.memories.size()) {}

void Checker::access(uint32_t item, const Access &access, uint64_t bit, Action action) {
  const Memory &memory = code.memories[access.memory];
  if (memory.space != kc::Space::shared && memory.space != kc::Space::global)
    return;
  const Event event{item, access, bit, action};
  const uint64_t end = (bit + (uint64_t(access.lanes) * access.laneBits)) / memory.granule;
  for (uint64_t granule = bit / memory.granule; granule < end; ++granule)
    checkGranule(event, granule);
}

void Checker::checkGranule(const Event &event, uint64_t granule) {
  const Action action = event.action;
  Shadow &shadow = shadows[event.access.memory];
  PlainHistory &plain = shadow.plain[granule];
  AtomicHistory *atomic = isAtomic(action) ? &shadow.atomic[granule] : shadow.atomic.find(granule);

  if (code.memories[event.access.memory].space == kc::Space::shared) {
    auto isCurrent = [&](const Stamp &stamp) { return ordering.isFromThisGroup(stamp); };
    const bool written =
        isCurrent(plain.write) || (atomic != nullptr && isCurrent(atomic->writes[0]));
    const bool read =
        isCurrent(plain.reads[0]) || (atomic != nullptr && isCurrent(atomic->reads[0]));
    // Each group gets new shared memory, so the history that another left is void.
    if (!written && !read) {
      plain = {};
      if (atomic != nullptr)
        *atomic = {};
    }
    const uint32_t place = event.access.place;
    if (!written && reads(action) && isNew(Fault::Unwritten, place))
      findings.push_back(
          {Fault::Unwritten, place,
           llvm::formatv("read of unwritten shared memory: {0} reads {1}",
                         describeItem(ordering.stamp(event.item, 0).item), describeTarget(event))});
  }

  auto checkAll = [&](const Witnesses &witnesses, Action earlierAction) {
    for (const Stamp &earlier : witnesses)
      checkRace(event, earlier, earlierAction);
  };
  checkRace(event, plain.write, Action::Write);
  if (writes(action))
    checkAll(plain.reads, Action::Read);
  if (atomic != nullptr && !isAtomic(action)) {
    checkAll(atomic->writes, Action::AtomicWrite);
    if (writes(action))
      checkAll(atomic->reads, Action::AtomicRead);
  }

  if (action == Action::Read) {
    remember(plain.reads, event);
  } else if (action == Action::Write) {
    plain = {.write = ordering.stamp(event.item, event.access.place)};
    if (atomic != nullptr)
      *atomic = {};
  } else {
    remember(writes(action) ? atomic->writes : atomic->reads, event);
    if (reads(action))
      ordering.acquire(event.item, atomic->carried);
    // An update passes on what earlier writers released; a store starts afresh.
    if (writes(action))
      atomic->carried = ordering.release(event.item, reads(action) ? atomic->carried : 0);
  }
}

void Checker::remember(Witnesses &witnesses, const Event &event) const {
  // The first witness gives way only to an access that comes after it, so one from an earlier
  // group, which no barrier can excuse, stays.
  witnesses[ordering.plainlyPrecedes(witnesses[0], event.item) ? 0 : 1] =
      ordering.stamp(event.item, event.access.place);
}

void Checker::checkRace(const Event &event, const Stamp &earlier, Action earlierAction) {
  if (ordering.precedes(earlier, event.item))
    return;
  const uint32_t place = event.access.place;
  if (!isNew(Fault::Race, std::min(place, earlier.place), std::max(place, earlier.place)))
    return;
  racingPlaces.insert({place, earlier.place});
  const char *between =
      ordering.isFromThisGroup(earlier) ? "no barrier between them" : "nothing to order the two";
  findings.push_back(
      {Fault::Race, place,
       llvm::formatv("data race: {0} {1} {2}", describeItem(ordering.stamp(event.item, 0).item),
                     verb(event.action), describeTarget(event)),
       diagnostic(earlier.place, "note",
                  llvm::formatv("{0} {1} it here, with {2}", describeItem(earlier.item),
                                verb(earlierAction), between))});
}

void Checker::indexOutOfRange(uint32_t item, const Bound &bound, const uint64_t *frame,
                              const Access *access) {
  if (!isNew(Fault::OutOfRange, bound.place))
    return;
  const uint64_t index = frame[bound.index];
  const std::string text = llvm::formatv(
      "index out of range: {0} uses index {1} in {2}, where the length is {3}",
      describeItem(ordering.stamp(item, 0).item),
      bound.isSigned != 0 ? std::to_string(signedValue(index, bound.bits)) : std::to_string(index),
      access != nullptr ? describeMemory(access->memory) : "a vector", frame[bound.length]);
  findings.push_back({Fault::OutOfRange, bound.place, text});
}

void Checker::addressOutOfRange(uint32_t item, const Access &access) {
  if (!isNew(Fault::OutOfRange, access.place))
    return;
  const std::string text =
      llvm::formatv("index out of range: {0} reaches outside {1}",
                    describeItem(ordering.stamp(item, 0).item), describeMemory(access.memory));
  findings.push_back({Fault::OutOfRange, access.place, text});
}

bool Checker::isNew(Fault fault, uint32_t place, uint32_t otherPlace) {
  return seen.emplace(fault, place, otherPlace).second;
}

void Checker::throwFindings() const {
  std::string text;
  std::optional<Headline> first;
  for (const Finding &finding : findings) {
    // A read that overtook the write it races with is that race, and not a second fault.
    if (finding.fault == Fault::Unwritten && racingPlaces.contains(finding.place))
      continue;
    text += diagnostic(finding.place, "error", finding.summary) + finding.notes;
    if (!first)
      first = {code.places[finding.place], finding.summary};
  }
  if (!first)
    return;
  text.pop_back();
  throw Error(KC_ERROR_CHECK, text, first);
}

std::string Checker::diagnostic(uint32_t place, std::string_view severity,
                                const std::string &text) const {
  return llvm::formatv("{0}: {1}: {2}\n{3}", code.places[place], severity, text,
                       code.excerpts[place]);
}

std::string Checker::describeItem(uint64_t item) const {
  if (code.shape.isGroupKernel == 0)
    return "work-item " + coordinates(item, launch.grid);
  const uint32_t size = volume(code.shape.group);
  return "work-item " + coordinates(item % size, code.shape.group) + " of group " +
         coordinates(item / size, launch.grid);
}

std::string Checker::describeMemory(uint32_t memory) const {
  const std::string &name = code.memoryNames[memory];
  return name.empty() ? "an array" : "'" + name + "'";
}

std::string Checker::describeTarget(const Event &event) const {
  const Memory &memory = code.memories[event.access.memory];
  const std::string name = describeMemory(event.access.memory);
  // The IR has forgotten the element type of a shared array.
  if (memory.space != kc::Space::global)
    return llvm::formatv("byte {0} of {1}", event.bit / 8, name);
  return llvm::formatv("element {0} of {1}",
                       indicesOf(event.bit / memory.bits, launch.arguments[memory.parameter]),
                       name);
}

} // namespace kernelc::interpreter
