// Prints the seconds that std::sort takes on a number of random 32-bit keys.

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <random>
#include <string>
#include <vector>

int main(int count, char **arguments) {
  if (count < 2)
    return 2;
  std::vector<std::uint32_t> keys(std::stoul(arguments[1]));
  std::ranges::generate(keys, std::mt19937(keys.size()));
  auto start = std::chrono::steady_clock::now();
  std::sort(keys.begin(), keys.end());
  std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
  std::printf("%.9f\n", taken.count());
  return std::ranges::is_sorted(keys) ? 0 : 1;
}
