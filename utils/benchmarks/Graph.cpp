// Measures what a small launch costs from C++, singly and in a graph of 400. Each figure is the
// median over rounds of the wall time for 400 dependent launches, divided by their number.
//
// usage: kernelc-graph-benchmark [DEVICE...]

#include <kernelc/kernelc.hpp>

#include <chrono>
#include <cstdio>
#include <functional>

using namespace kernelc;

namespace {

constexpr int kLaunches = 400;
constexpr int kRounds = 51;
constexpr std::uint32_t kLength = 256;

constexpr const char *kSource = R"(
kernel accumulate(x: []u32, y: []mut u32, scale: u32) {
  y[global_id(0)] += x[global_id(0)] * scale;
})";

struct Contender {
  const char *name;
  /// Queues kLaunches launches.
  std::function<void()> batch;
  std::vector<double> queued = {};
  std::vector<double> finished = {};
};

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

void measure(const std::string &name) {
  Device device = Device::open(name);
  Kernel accumulate = Module::fromSource(kSource).kernel();
  Buffer x = device.upload(std::vector<std::uint32_t>(kLength, 1));
  Buffer y = device.allocate<std::uint32_t>(kLength);
  auto batch = [&] {
    for (int i = 0; i < kLaunches; ++i)
      accumulate(x, y, 1);
  };
  Graph graph = device.record(batch);

  std::vector<Contender> contenders = {{"launch", batch}, {"graph", [&] { graph.launch(); }}};

  // In turns, so that a change of clock speed falls on all alike.
  for (int round = 0; round < kRounds; ++round) {
    for (Contender &contender : contenders) {
      using Clock = std::chrono::steady_clock;
      auto since = [start = Clock::now()] {
        return std::chrono::duration<double, std::micro>(Clock::now() - start).count() / kLaunches;
      };
      contender.batch();
      contender.queued.push_back(since());
      device.finish();
      contender.finished.push_back(since());
    }
  }
  if (y.download() != std::vector<std::uint32_t>(kLength, contenders.size() * kRounds * kLaunches))
    throw std::runtime_error("the launches on " + name + " gave a wrong result");

  for (const Contender &contender : contenders)
    std::printf("%-8s %-16s %8.3f %8.3f\n", name.c_str(), contender.name, median(contender.queued),
                median(contender.finished));
}

} // namespace

int main(int count, char **arguments) try {
  std::vector<std::string> devices(arguments + 1, arguments + count);
  if (devices.empty())
    devices.emplace_back(Device::open("auto").info().name);
  std::printf("%-25s %8s %8s\n", "microseconds per launch", "queued", "finished");
  for (const std::string &device : devices)
    measure(device);
  return 0;
} catch (const std::exception &error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
