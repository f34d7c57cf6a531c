// Watches a launch for data races, indices out of range and reads of unwritten shared memory.

#pragma once

#include "Code.h"
#include "Ordering.h"

#include <map>
#include <memory>

namespace kernelc::interpreter {

enum class Action : uint8_t { Read, Write, AtomicRead, AtomicWrite, AtomicUpdate };

struct Launch;

class Checker {
public:
  Checker(const Code &code, const Launch &launch);

  /// `item` is a work-item of the running group, and `bit` counts from the start of the memory.
  void access(uint32_t item, const Access &access, uint64_t bit, Action action);
  void indexOutOfRange(uint32_t item, const Bound &bound, const uint64_t *frame,
                       const Access *access);
  /// For an access that leaves its memory with no failed bounds check to explain it.
  void addressOutOfRange(uint32_t item, const Access &access);

  /// If there are any, throws KC_ERROR_CHECK with a diagnostic for each, in the order found.
  void throwFindings() const;

  Ordering ordering;

private:
  /// Accesses of one kind that a later one may race with. Two are enough: of two work-items, at
  /// least one is not the work-item that comes later.
  using Witnesses = std::array<Stamp, 2>;

  /// What has happened to one granule of memory since it was last written plainly.
  struct PlainHistory {
    Stamp write;
    Witnesses reads;
  };
  struct AtomicHistory {
    Witnesses reads;
    Witnesses writes;
    Ordering::Knowledge carried = 0;
  };

  /// An array that takes memory only where it is touched.
  template <typename T>
  class Paged {
  public:
    T *find(uint64_t index) {
      const uint64_t page = index / kPage;
      return page < pages.size() && pages[page] ? &(*pages[page])[index % kPage] : nullptr;
    }
    T &operator[](uint64_t index) {
      const uint64_t page = index / kPage;
      if (page >= pages.size())
        pages.resize(page + 1);
      if (!pages[page])
        pages[page] = std::make_unique<std::array<T, kPage>>();
      return (*pages[page])[index % kPage];
    }

  private:
    static constexpr uint64_t kPage = 1024;
    std::vector<std::unique_ptr<std::array<T, kPage>>> pages;
  };

  struct Shadow {
    Paged<PlainHistory> plain;
    Paged<AtomicHistory> atomic;
  };

  /// The access being checked.
  struct Event {
    uint32_t item;
    const Access &access;
    uint64_t bit;
    Action action;
  };

  enum class Fault : uint8_t { Race, OutOfRange, Unwritten };
  struct Finding {
    Fault fault;
    uint32_t place;
    std::string summary;
    /// Whole diagnostics.
    std::string notes;
  };

  void checkGranule(const Event &event, uint64_t granule);
  void checkRace(const Event &event, const Stamp &earlier, Action earlierAction);
  void remember(Witnesses &witnesses, const Event &event) const;
  bool isNew(Fault fault, uint32_t place, uint32_t otherPlace = 0);

  std::string diagnostic(uint32_t place, std::string_view severity, const std::string &text) const;
  std::string describeItem(uint64_t item) const;
  std::string describeMemory(uint32_t memory) const;
  std::string describeTarget(const Event &event) const;

  const Code &code;
  const Launch &launch;
  std::vector<Shadow> shadows;
  std::set<std::tuple<Fault, uint32_t, uint32_t>> seen;
  std::set<uint32_t> racingPlaces;
  std::vector<Finding> findings;
};

} // namespace kernelc::interpreter
