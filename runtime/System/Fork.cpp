#include "Fork.h"

#include "ABI/Support.h"

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <thread>

#include <pthread.h>
#include <unistd.h>

namespace kernelc {
namespace {

using namespace std::chrono_literals;

/// The wait has a limit because a driver may fork while it holds a lock that the work needs.
constexpr auto kForkPatience = 5s;

/// This thread's barriers, and the threads that have any.
thread_local unsigned depth = 0;
std::atomic<unsigned> threadsInside = 0;
std::atomic<unsigned> forksUnderWay = 0;
bool hasOrphanedLocks = false;
std::atomic<bool> hasUnsafeExitHandlers = false;

bool areOthersInside() { return threadsInside > (depth ? 1 : 0); }

void beforeFork() {
  ++forksUnderWay;
  auto end = std::chrono::steady_clock::now() + kForkPatience;
  // A driver that forks from inside the work does so to run a program.
  while (!depth && areOthersInside() && std::chrono::steady_clock::now() < end)
    std::this_thread::sleep_for(1ms);
}

void exitAtOnce(int status, void *) {
  std::fflush(nullptr);
  _exit(status);
}

void inChild() {
  // Handlers run in the reverse of their order here, so those that the child adds still do.
  if (hasUnsafeExitHandlers)
    on_exit(exitAtOnce, nullptr);
  hasOrphanedLocks |= areOthersInside();
  threadsInside = depth ? 1 : 0;
  forksUnderWay = 0;
}

[[maybe_unused]] const int kRegistered =
    pthread_atfork(beforeFork, [] { --forksUnderWay; }, inChild);

} // namespace

void skipExitHandlersInChildren() { hasUnsafeExitHandlers = true; }

bool DeviceMutex::adopt() {
  if (driverSurvivesFork && mutex.try_lock()) {
    forks = forkCount();
    mutex.unlock();
  }
  return forks == forkCount();
}

void DeviceMutex::throwLost() const {
  fail(KC_ERROR_DEVICE,
       driverSurvivesFork ? "another thread was using this device at a fork; open it again"
                          : "this device was opened before a fork, and only the parent can use it");
}

ForkBarrier::ForkBarrier() {
  if (hasOrphanedLocks)
    fail(KC_ERROR_UNSUPPORTED, "this process was forked while another thread was compiling, so it "
                               "cannot compile or open devices; start it with spawn instead");
  if (depth++)
    return;
  while (true) {
    while (forksUnderWay)
      std::this_thread::sleep_for(1ms);
    ++threadsInside;
    if (!forksUnderWay)
      return;
    --threadsInside;
  }
}

ForkBarrier::~ForkBarrier() {
  if (--depth == 0)
    --threadsInside;
}

} // namespace kernelc
