// The signal that abandons work is SIGURG: few programs use it, and a stray one is ignored. Its
// handler is installed at the first need, so a program that interrupts nothing never sees it.

#include "kernelc/System/Interrupt.h"

#include "kernelc/ABI/Error.h"

#include <algorithm>
#include <chrono>
#include <csignal>
#include <thread>

namespace kernelc {
namespace {

constinit thread_local kc_thread current;

struct sigaction earlierAction;

void onUrgentSignal(int number, siginfo_t *info, void *context) {
  if (std::jmp_buf *escape = current.escape; escape && current.caller.load()->isInterrupted)
    _longjmp(*escape, 1);
  if (earlierAction.sa_handler == SIG_DFL || earlierAction.sa_handler == SIG_IGN)
    return;
  if (earlierAction.sa_flags & SA_SIGINFO)
    earlierAction.sa_sigaction(number, info, context);
  else
    earlierAction.sa_handler(number);
}

} // namespace

kc_thread &thisThread() { return current; }

void runAbandonable(const kc_thread &caller, void (*work)(const void *), const void *data) {
  kc_thread &self = current;
  std::jmp_buf escape;
  // This form leaves the signal mask alone, and so makes no system call.
  if (_setjmp(escape) == 0) {
    self.caller.store(&caller, std::memory_order_relaxed);
    self.escape = &escape;
    if (!caller.isInterrupted)
      work(data);
  }
  self.escape.store(nullptr, std::memory_order_release);
}

void abandonWorkOf(pthread_t thread) {
  static constinit std::atomic_flag isInstalled;
  if (!isInstalled.test_and_set()) {
    struct sigaction action = {};
    action.sa_sigaction = onUrgentSignal;
    // A handler that jumps out never unblocks its signal, so that must not be blocked.
    action.sa_flags = SA_SIGINFO | SA_NODEFER | SA_RESTART | SA_ONSTACK;
    sigaction(SIGURG, &action, &earlierAction);
  }
  // A thread that abandons its own work is in the handler of another signal. That must return
  // first, which also undoes this mask.
  if (pthread_equal(thread, pthread_self())) {
    sigset_t urgent;
    sigemptyset(&urgent);
    sigaddset(&urgent, SIGURG);
    pthread_sigmask(SIG_BLOCK, &urgent, nullptr);
  }
  pthread_kill(thread, SIGURG);
}

void pollUntil(const std::function<bool()> &isDone) {
  using namespace std::chrono_literals;
  using Clock = std::chrono::steady_clock;
  for (Clock::time_point start = Clock::now(); !isDone();) {
    current.throwIfInterrupted();
    // Yielding can lose a whole time slice, and sleeping about a hundredth of the wait.
    Clock::duration waited = Clock::now() - start;
    if (waited < 50us)
      continue;
    if (waited < 10ms)
      std::this_thread::yield();
    else
      std::this_thread::sleep_for(std::min<Clock::duration>(waited / 256, 20ms));
  }
}

} // namespace kernelc

void kc_thread::allowInterrupts() {
  if (canBeInterrupted)
    return;
  canBeInterrupted = true;
  id = pthread_self();
}

void kc_thread::interrupt() {
  isInterrupted = true;
  if (escape)
    kernelc::abandonWorkOf(id);
}

void kc_thread::throwInterruption() {
  throw kernelc::Error(KC_ERROR_INTERRUPTED, "the call was interrupted");
}
