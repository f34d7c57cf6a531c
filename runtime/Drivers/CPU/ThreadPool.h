// Runs a sequence of parallel loops with one wake-up of its workers.

#pragma once

#include "kernelc/System/Interrupt.h"

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <span>
#include <thread>
#include <vector>

namespace kernelc {

/// A loop over `units` that are independent of each other.
class Task {
public:
  virtual ~Task() = default;
  /// `worker` is below the pool's size, and no two threads have the same. An interrupt abandons
  /// the call at any point, so it must own nothing.
  virtual void run(std::uint64_t begin, std::uint64_t end, unsigned worker) const = 0;

  std::uint64_t units = 0;
  /// As last measured, or 0 if never. It decides how finely the loop is divided.
  double secondsPerUnit = 0;

private:
  friend class ThreadPool;
  /// The units before this have been run already.
  std::uint64_t firstUnit = 0;
  std::uint64_t chunks = 0;
  alignas(64) std::atomic<std::uint64_t> nextChunk = 0;
  alignas(64) std::atomic<std::uint64_t> finishedChunks = 0;
};

class ThreadPool {
public:
  /// The size counts the calling thread. The others start when they are first needed.
  explicit ThreadPool(unsigned size) : size(size) {}
  ~ThreadPool();

  /// Each task starts when the one before has finished, and all have when this returns. Throws
  /// KC_ERROR_INTERRUPTED, once no thread is running any.
  void run(std::span<Task *const> tasks);

private:
  void runSequence(std::span<Task *const> sequence);
  void runUnits(const Task &task, std::uint64_t begin, std::uint64_t end, unsigned worker) const;
  template <class Condition>
  void waitUntil(unsigned worker, Condition isMet);
  bool tryAlone(Task &task);
  std::uint64_t chunksFor(const Task &task) const;
  void wakeWorkers();
  void runChunk(Task &task, std::uint64_t chunk, unsigned worker) const;
  void takeChunks(unsigned worker);
  void serve(unsigned worker);

  const unsigned size;
  std::vector<std::thread> workers;
  std::mutex mutex;
  std::condition_variable wakeUp;

  // Each group below has a cache line to itself.
  alignas(64) std::span<Task *const> tasks;
  const kc_thread *caller = nullptr;
  /// Odd while a sequence is open to workers.
  std::atomic<std::uint64_t> epoch = 0;
  std::atomic<bool> isStopping = false;
  std::atomic<unsigned> sleepers = 0;
  /// Workers that may be looking at the sequence.
  alignas(64) std::atomic<unsigned> visitors = 0;
  alignas(64) std::atomic<std::size_t> currentTask = 0;
};

} // namespace kernelc
