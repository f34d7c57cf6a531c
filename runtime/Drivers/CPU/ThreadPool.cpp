// A thread takes the current task's next chunk with one atomic add. Whoever finishes a task's last
// chunk makes the next task current, and the others spin until then; that is the barrier between
// tasks. No thread has a share of its own, and none holds a chunk while it waits, so one that wakes
// late or loses its core holds nobody up.
//
// After an interrupt every chunk ends at once, so the sequence runs out in the usual way.

#include "ThreadPool.h"

#include "Processor.h"

#include <algorithm>
#include <chrono>

namespace kernelc {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

/// Less work than this is not worth handing to another core.
constexpr double kChunkSeconds = 3e-6;
/// Enough to even out unequal work, with chunks still long enough for the prefetcher.
constexpr std::uint64_t kMaxChunksPerThread = 16;
/// How long an idle worker stays awake for the next launch.
constexpr auto kLinger = 200us;

double secondsSince(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

/// Spins, then lets other threads have the core. Returns false after `patience`.
template <class Condition>
bool spinUntil(Condition isMet, Clock::duration patience) {
  for (int spin = 0; spin < 512; ++spin) {
    if (isMet())
      return true;
    relax();
  }
  for (Clock::time_point end = Clock::now() + patience; Clock::now() < end;) {
    if (isMet())
      return true;
    std::this_thread::yield();
  }
  return false;
}

} // namespace

template <class Condition>
void ThreadPool::waitUntil(unsigned worker, Condition isMet) {
  if (spinUntil(isMet, 2ms))
    return;
  while (!isMet()) {
    if (worker == 0 && caller->isInterrupted)
      for (std::thread &other : workers)
        abandonWorkOf(other.native_handle());
    std::this_thread::sleep_for(20us);
  }
}

void ThreadPool::runUnits(const Task &task, std::uint64_t begin, std::uint64_t end,
                          unsigned worker) const {
  auto work = [&] { task.run(begin, end, worker); };
  if (!caller->canBeInterrupted)
    return work();
  runAbandonable(
      *caller, [](const void *data) { (*static_cast<const decltype(work) *>(data))(); }, &work);
}

ThreadPool::~ThreadPool() {
  {
    std::scoped_lock lock(mutex);
    isStopping = true;
  }
  wakeUp.notify_all();
  for (std::thread &worker : workers)
    worker.join();
}

std::uint64_t ThreadPool::chunksFor(const Task &task) const {
  std::uint64_t units = task.units - task.firstUnit;
  std::uint64_t chunks = size == 1 ? 1 : size * kMaxChunksPerThread;
  double affordable = task.secondsPerUnit * static_cast<double>(units) / kChunkSeconds;
  if (task.secondsPerUnit > 0 && affordable < static_cast<double>(chunks)) {
    chunks = std::max<std::uint64_t>(1, static_cast<std::uint64_t>(affordable));
    // Once every thread has a chunk, more only cost traffic, so they must be worth much more.
    if (chunks > size)
      chunks = std::max<std::uint64_t>(chunks / size / 2, 1) * size;
  }
  return std::min(chunks, units);
}

/// Runs a task that was short last time on this thread. Other arguments may have made it long, so
/// a first part is timed, and the rest left to the pool if that says so.
bool ThreadPool::tryAlone(Task &task) {
  if (chunksFor(task) > 1)
    return false;
  task.firstUnit = size == 1 ? task.units : (task.units - 1) / 16 + 1;
  Clock::time_point start = Clock::now();
  runUnits(task, 0, task.firstUnit, 0);
  double seconds = secondsSince(start);
  if (task.firstUnit < task.units && seconds > kChunkSeconds) {
    task.secondsPerUnit = seconds / static_cast<double>(task.firstUnit);
    return false;
  }
  if (task.firstUnit < task.units)
    runUnits(task, task.firstUnit, task.units, 0);
  task.secondsPerUnit = secondsSince(start) / static_cast<double>(task.units);
  return true;
}

void ThreadPool::run(std::span<Task *const> sequence) {
  // Written only when it changes, since idle workers watch its cache line.
  if (const kc_thread *thread = &thisThread(); thread != caller)
    caller = thread;
  runSequence(sequence);
  caller->throwIfInterrupted();
}

void ThreadPool::runSequence(std::span<Task *const> sequence) {
  DefaultFloatEnvironment environment;
  for (Task *task : sequence)
    task->firstUnit = 0;
  if (sequence.size() == 1 && tryAlone(*sequence[0]))
    return;

  tasks = sequence;
  bool isShared = false;
  for (Task *task : tasks) {
    task->chunks = chunksFor(*task);
    task->nextChunk.store(0, std::memory_order_relaxed);
    task->finishedChunks.store(0, std::memory_order_relaxed);
    isShared |= task->chunks > 1;
  }
  currentTask.store(0, std::memory_order_relaxed);
  if (!isShared)
    return takeChunks(0);

  ++epoch;
  wakeWorkers();
  takeChunks(0);
  // Every chunk is taken, and whoever took one is a visitor until it has finished.
  ++epoch;
  waitUntil(0, [&] { return visitors == 0; });
}

void ThreadPool::wakeWorkers() {
  try {
    while (workers.size() + 1 < size)
      workers.emplace_back(&ThreadPool::serve, this, workers.size() + 1);
  } catch (const std::exception &) { // NOLINT(bugprone-empty-catch): fewer threads do the work.
  }
  if (sleepers) {
    // A worker holds the mutex from its last look at the epoch until it sleeps.
    std::scoped_lock lock(mutex);
    wakeUp.notify_all();
  }
}

void ThreadPool::runChunk(Task &task, std::uint64_t chunk, unsigned worker) const {
  std::uint64_t share = (task.units - task.firstUnit) / task.chunks;
  std::uint64_t longer = (task.units - task.firstUnit) % task.chunks;
  std::uint64_t begin = task.firstUnit + chunk * share + std::min(chunk, longer);
  std::uint64_t count = share + (chunk < longer);
  if (chunk != task.chunks / 2)
    return runUnits(task, begin, begin + count, worker);
  Clock::time_point start = Clock::now();
  runUnits(task, begin, begin + count, worker);
  task.secondsPerUnit = secondsSince(start) / static_cast<double>(count);
}

void ThreadPool::takeChunks(unsigned worker) {
  while (true) {
    std::size_t index = currentTask.load(std::memory_order_acquire);
    Task &task = *tasks[index];
    std::uint64_t finished = 0;
    for (std::uint64_t chunk = 0;
         (chunk = task.nextChunk.fetch_add(1, std::memory_order_relaxed)) < task.chunks; ++finished)
      runChunk(task, chunk, worker);

    if (index + 1 == tasks.size())
      return;
    if (finished && task.finishedChunks.fetch_add(finished, std::memory_order_acq_rel) + finished ==
                        task.chunks)
      currentTask.store(index + 1, std::memory_order_release);
    else
      waitUntil(worker, [&] { return currentTask.load(std::memory_order_relaxed) != index; });
  }
}

void ThreadPool::serve(unsigned worker) {
  DefaultFloatEnvironment environment;
  std::uint64_t served = 0;
  auto hasNews = [&] {
    std::uint64_t now = epoch;
    return (now % 2 && now != served) || isStopping;
  };
  while (!isStopping) {
    if (!spinUntil(hasNews, kLinger)) {
      std::unique_lock lock(mutex);
      ++sleepers;
      wakeUp.wait(lock, hasNews);
      --sleepers;
    }
    ++visitors;
    served = epoch;
    if (served % 2)
      takeChunks(worker);
    --visitors;
  }
}

} // namespace kernelc
