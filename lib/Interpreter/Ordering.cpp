#include "Ordering.h"

#include <algorithm>

namespace kernelc::interpreter {

void Ordering::startGroup(uint64_t group) {
  firstItem = group * items.size();
  lastBarrier = 0;
  std::ranges::fill(items, Item());
}

void Ordering::barrier() {
  lastBarrier = ++now;
  if (nodes.size() == 1)
    return;
  Item all;
  for (const Item &item : items)
    all = {join(all.known, item.known), join(all.pending, item.pending),
           join(all.released, item.released)};
  std::ranges::fill(items, all);
}

void Ordering::fence(uint32_t item) {
  Item &state = items[item];
  state.known = join(state.known, state.pending);
  state.pending = 0;
  nodes.push_back({state.known, state.released, ++now, true, lastBarrier, firstItem + item});
  state.released = nodes.size() - 1;
}

void Ordering::acquire(uint32_t item, Knowledge released) {
  items[item].pending = join(items[item].pending, released);
}

Ordering::Knowledge Ordering::release(uint32_t item, Knowledge carried) {
  return join(carried, items[item].released);
}

Ordering::Knowledge Ordering::join(Knowledge a, Knowledge b) {
  const auto [older, newer] = std::minmax(a, b);
  if (older == 0 || older == newer || nodes[newer].left == older || nodes[newer].right == older)
    return newer;
  nodes.push_back({older, newer, now});
  return nodes.size() - 1;
}

bool Ordering::contains(Knowledge knowledge, const Stamp &access) {
  if (knowledge == 0)
    return false;
  if (search.root != knowledge)
    search = {.root = knowledge, .frontier = {knowledge}};
  // A node says nothing of what came after it, so the search stops at the access's own time.
  while (!search.frontier.empty() && nodes[*search.frontier.rbegin()].time > access.time) {
    const Node &node = nodes[search.frontier.extract(std::prev(search.frontier.end())).value()];
    search.frontier.insert({node.left, node.right});
    if (node.isFence) {
      search.itemTimes.try_emplace(node.item, node.time);
      search.groupTimes.try_emplace(node.item / items.size(), node.lastBarrier);
    }
  }
  auto isBefore = [&](const auto &times, uint64_t key) {
    const auto entry = times.find(key);
    return entry != times.end() && access.time < entry->second;
  };
  return isBefore(search.itemTimes, access.item) ||
         isBefore(search.groupTimes, access.item / items.size());
}

} // namespace kernelc::interpreter
