#include "kernelc/ABI/Messages.h"

#include <algorithm>
#include <numeric>
#include <vector>

namespace kernelc {

std::string toString(__int128_t number) {
  __uint128_t magnitude = number < 0 ? -static_cast<__uint128_t>(number) : number;
  std::string digits;
  do {
    digits.insert(digits.begin(), static_cast<char>('0' + magnitude % 10));
    magnitude /= 10;
  } while (magnitude);
  return number < 0 ? "-" + digits : digits;
}

/// The fewest insertions, deletions and replacements that turn `from` into `to`. The runtime has
/// no LLVM to ask.
static std::size_t editDistance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (char letter : from) {
    std::size_t diagonal = row[0]++;
    for (std::size_t i = 1; i < row.size(); ++i) {
      std::size_t replaced = diagonal + (letter == to[i - 1] ? 0 : 1);
      diagonal = row[i];
      row[i] = std::min({replaced, row[i] + 1, row[i - 1] + 1});
    }
  }
  return row.back();
}

std::string_view closestName(std::string_view name, std::span<const std::string_view> candidates) {
  if (name.size() < 3 || name.size() > 40)
    return {};
  std::string_view best;
  std::size_t allowed = name.size() < 5 ? 1 : 2;
  for (std::string_view candidate : candidates) {
    if (candidate.size() > name.size() + allowed || name.size() > candidate.size() + allowed)
      continue;
    if (std::size_t distance = editDistance(name, candidate); distance <= allowed) {
      best = candidate;
      allowed = distance;
    }
  }
  return best;
}

} // namespace kernelc
