// Decides whether one access happens before another.
//
// It does if the same work-item made both, if a barrier of their group lies between them, or if a
// chain of these leads from one to the other: a fence, then an atomic write, an atomic read that
// sees it, and a fence. A barrier may stand between a fence and its atomic, so that one work-item
// can signal or wait for its whole group.
//
// Vector clocks would need an entry for every work-item in the grid. Instead each fence adds a node
// to a graph, saying what came before it, and what a work-item knows is one node of that graph.
// Groups run one after another, which lets a single clock date everything.

#pragma once

#include <cstdint>
#include <set>
#include <unordered_map>
#include <vector>

namespace kernelc::interpreter {

/// Who made an access, when and where.
struct Stamp {
  /// Counted through the whole grid, group by group.
  uint64_t item = 0;
  /// 0 if there was no access.
  uint32_t time = 0;
  uint32_t place = 0;
};

class Ordering {
public:
  /// A set of accesses. 0 is the empty one.
  using Knowledge = uint32_t;

  explicit Ordering(uint32_t groupSize) : items(groupSize) {}

  void startGroup(uint64_t group);
  void barrier();

  // `item` is a work-item of the running group.
  Stamp stamp(uint32_t item, uint32_t place) const { return {firstItem + item, now, place}; }
  void fence(uint32_t item);
  /// An atomic read of a location that carries `released`.
  void acquire(uint32_t item, Knowledge released);
  /// What a location carries after an atomic write, if it keeps `carried` from before.
  Knowledge release(uint32_t item, Knowledge carried);

  bool isFromThisGroup(const Stamp &access) const {
    return access.time != 0 && access.item >= firstItem;
  }
  /// Program order and barriers alone put `access` before whatever `item` does next.
  bool plainlyPrecedes(const Stamp &access, uint32_t item) const {
    return access.time == 0 || access.item == firstItem + item ||
           (access.item >= firstItem && access.time < lastBarrier);
  }
  bool precedes(const Stamp &access, uint32_t item) {
    return plainlyPrecedes(access, item) || contains(items[item].known, access);
  }

private:
  /// The union of two earlier nodes; for a fence, also what its work-item did before `time`, and
  /// what its group did before `lastBarrier`.
  struct Node {
    Knowledge left = 0;
    Knowledge right = 0;
    uint32_t time = 0;
    bool isFence = false;
    uint32_t lastBarrier = 0;
    uint64_t item = 0;
  };

  struct Item {
    Knowledge known = 0;
    /// Read by atomics, and known after the next fence.
    Knowledge pending = 0;
    /// What the last fence gives to atomic writes.
    Knowledge released = 0;
  };

  /// The part of the graph under `root` that has been read so far, newest first. A work-item that
  /// gathers from every group asks about one root many times.
  struct Search {
    Knowledge root = 0;
    std::set<Knowledge> frontier;
    std::unordered_map<uint64_t, uint32_t> itemTimes;
    std::unordered_map<uint64_t, uint32_t> groupTimes;
  };

  Knowledge join(Knowledge a, Knowledge b);
  bool contains(Knowledge knowledge, const Stamp &access);

  std::vector<Item> items;
  std::vector<Node> nodes = {Node()};
  Search search;
  uint64_t firstItem = 0;
  uint32_t now = 1;
  uint32_t lastBarrier = 0;
};

} // namespace kernelc::interpreter
