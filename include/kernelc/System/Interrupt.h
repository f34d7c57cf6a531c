// What kc_thread_interrupt() acts on: a flag for each thread, which long work and long waits look
// at. Generated code looks at nothing, so that its loops stay fast, and is left through a signal.

#pragma once

#include "kernelc/kernelc.h"

#include <atomic>
#include <csetjmp>
#include <functional>

#include <pthread.h>

struct kc_thread {
  /// On the thread itself.
  void allowInterrupts();
  /// Async-signal-safe.
  void interrupt();

  void throwIfInterrupted() const {
    if (isInterrupted.load(std::memory_order_relaxed)) [[unlikely]]
      throwInterruption();
  }

  /// Each call of the C API starts by clearing it.
  std::atomic<bool> isInterrupted = false;
  /// Whether the program has asked for this handle. If not, waits may simply block.
  bool canBeInterrupted = false;
  pthread_t id = {};

  // Set inside runAbandonable().
  std::atomic<std::jmp_buf *> escape = nullptr;
  std::atomic<const kc_thread *> caller = nullptr;

private:
  [[noreturn, gnu::cold]] static void throwInterruption();
};

namespace kernelc {

kc_thread &thisThread();

/// Calls `work(data)` on behalf of `caller`, unless that is interrupted. An interrupt abandons it
/// at any instruction, so it must own nothing and take no lock. If this thread is not the caller,
/// the caller must pass the interrupt on with abandonWorkOf().
void runAbandonable(const kc_thread &caller, void (*work)(const void *), const void *data);
void abandonWorkOf(pthread_t thread);

/// For drivers whose own waits cannot be interrupted. Throws KC_ERROR_INTERRUPTED.
void pollUntil(const std::function<bool()> &isDone);

} // namespace kernelc
