// The child of a fork has only the thread that forked. Locks that other threads held stay locked,
// and a driver's own threads are gone. What depended on either must fail there, and not hang.

#pragma once

#include "System.h"

#include <atomic>
#include <mutex>

namespace kernelc {

/// The lock of a device. Recursive, since freeing memory takes it too.
class DeviceMutex {
public:
  explicit DeviceMutex(bool driverSurvivesFork) : driverSurvivesFork(driverSurvivesFork) {}

  /// Whether a fork has left the device unusable. Its objects must then be leaked, since their
  /// destructors would call the driver.
  bool isLostToFork() { return forks.load(std::memory_order_relaxed) != forkCount() && !adopt(); }

  /// Throws KC_ERROR_DEVICE if so.
  void lock() {
    if (isLostToFork()) [[unlikely]]
      throwLost();
    mutex.lock();
  }
  void unlock() { mutex.unlock(); }

private:
  bool adopt();
  [[noreturn]] void throwLost() const;

  const bool driverSurvivesFork;
  /// That of the process which the device belongs to.
  std::atomic<unsigned> forks = forkCount();
  std::recursive_mutex mutex;
};

/// Marks work, such as compiling, that takes locks of the whole process. A fork waits some seconds
/// for other threads to leave it. If one has not, this throws KC_ERROR_UNSUPPORTED in the child.
class ForkBarrier {
public:
  ForkBarrier();
  ForkBarrier(const ForkBarrier &) = delete;
  ForkBarrier &operator=(const ForkBarrier &) = delete;
  ~ForkBarrier();
};

/// Has exit() in any forked child end the process before the handlers that it has inherited. That
/// of Mesa joins the parent's threads, whose handles by then name the child's own, or nothing.
void skipExitHandlersInChildren();

} // namespace kernelc
