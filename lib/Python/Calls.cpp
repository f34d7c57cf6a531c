// Ctrl-C. Python's handler only sets a flag, which nobody looks at while the main thread is in a
// kernel. So ours goes in front of it, and interrupts that call too. A program that has its own
// handler may mean to carry on, and its launches are left to finish.
//
// Exit. Before Python 3.14, a daemon thread that asks for the GIL during the interpreter's exit is
// ended by unwinding its stack, which would run our destructors without the GIL and then abort. It
// is stopped where it stands instead. One that is still inside the library is brought out before
// the process destroys the compiler's and the drivers' static objects.

#include "Calls.h"

#include <chrono>
#include <csignal>
#include <map>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include <dlfcn.h>
#include <unistd.h>

namespace kernelc::python {
namespace {

using SignalHandler = void (*)(int);

Unlocked *unlockedCalls = nullptr;
bool wasInterrupted = false;
unsigned forks = 0;

unsigned long mainThread = 0;
nb::handle getSignal, defaultSignalHandler;
std::atomic<SignalHandler> pythonsHandler = nullptr;
/// The main thread, while it is in a call.
std::atomic<kc_thread *> listener = nullptr;

thread_local std::vector<std::pair<kc_message_kind, std::string>> pendingMessages;

struct DroppedObjects {
  std::atomic<bool> any = false;
  std::mutex mutex;
  std::vector<PyObject *> objects;
};

/// Never destroyed: a worker may still release a buffer while the process exits.
DroppedObjects *dropped = new DroppedObjects;

/// Calls a function of Python's C API that may take the GIL.
template <typename Function>
[[gnu::noinline]] auto stoppingAtExit(Function function) {
  struct Stop {
    ~Stop() {
      while (!hasReturned)
        pause();
    }
    bool hasReturned = false;
  } stop;
  auto result = function();
  stop.hasReturned = true;
  return result;
}

nb::object resultOf(PyObject *result) {
  if (!result)
    throw nb::python_error();
  return nb::steal(result);
}

void onInterruptSignal(int number) {
  pythonsHandler.load()(number);
  if (kc_thread *thread = listener)
    kc_thread_interrupt(thread);
}

/// Another library's handler may call the one that it found, which could be ours.
bool isPythons(SignalHandler handler) {
  static SignalHandler foreign = nullptr;
  if (handler == pythonsHandler || handler == foreign)
    return handler != foreign;
  Dl_info given{}, python{};
  dladdr(reinterpret_cast<void *>(handler), &given);
  dladdr(Py_None, &python);
  if (given.dli_fbase != python.dli_fbase)
    foreign = handler;
  return handler != foreign;
}

/// signal.signal() puts Python's handler back at any time, as Jupyter does for each cell.
/// Asking for the handler takes half as long as a short launch, so a burst of those asks seldom.
void listenForInterrupts() {
  static std::chrono::steady_clock::time_point nextLook;
  auto now = std::chrono::steady_clock::now();
  if (now < nextLook)
    return;
  nextLook = now + std::chrono::microseconds(20);
  struct sigaction action = {};
  sigaction(SIGINT, nullptr, &action);
  if (action.sa_handler == onInterruptSignal || !isPythons(action.sa_handler) ||
      !callPython(getSignal, SIGINT).is(defaultSignalHandler))
    return;
  pythonsHandler = std::exchange(action.sa_handler, onInterruptSignal);
  sigaction(SIGINT, &action, nullptr);
}

} // namespace

Unlocked::Unlocked(Duration duration) {
  isListening =
      duration == Duration::Any && PyThread_get_thread_ident() == mainThread && Py_IsInitialized();
  if (isListening) {
    listenForInterrupts();
    listener.store(thread, std::memory_order_release);
  }
  next = std::exchange(unlockedCalls, this);
  state = PyEval_SaveThread();
}

Unlocked::~Unlocked() {
  if (isListening)
    listener.store(nullptr, std::memory_order_release);
  isInLibrary.store(false, std::memory_order_release);
  stoppingAtExit([&] {
    PyEval_RestoreThread(state);
    return true;
  });
  Unlocked **link = &unlockedCalls;
  while (*link != this)
    link = &(*link)->next;
  *link = next;
}

bool Unlocked::mustLeak() { return !Py_IsInitialized() && (wasInterrupted || unlockedCalls); }

void Unlocked::drain() {
  using namespace std::chrono_literals;
  // A call may be waiting for another's device, or for something that cannot be interrupted.
  auto end = std::chrono::steady_clock::now() + 10s;
  for (bool isBusy = true; isBusy && std::chrono::steady_clock::now() < end;) {
    isBusy = false;
    for (Unlocked *call = unlockedCalls; call; call = call->next)
      if (call->isInLibrary) {
        kc_thread_interrupt(call->thread);
        isBusy = true;
      }
    if (isBusy)
      std::this_thread::sleep_for(1ms);
  }
}

void dropLater(void *object) {
  std::lock_guard lock(dropped->mutex);
  dropped->objects.push_back(static_cast<PyObject *>(object));
  dropped->any = true;
}

void showLater(kc_message_kind kind, const char *text, void *) {
  pendingMessages.emplace_back(kind, text);
}

void runDeferredWork() {
  if (dropped->any) {
    std::unique_lock lock(dropped->mutex);
    std::vector<PyObject *> objects = std::exchange(dropped->objects, {});
    dropped->any = false;
    lock.unlock();
    for (PyObject *object : objects)
      Py_DECREF(object);
  }
  if (pendingMessages.empty())
    return;
  for (const auto &[kind, text] : std::exchange(pendingMessages, {}))
    callPython(helper("kernelc._errors", "show_message"), +kind, decode(text));
}

void setError(const Failure &failure) {
  try {
    nb::object type = callPython(helper("kernelc._errors", "for_status"), +failure.status);
    PyErr_SetObject(type.ptr(), decode(failure.message).ptr());
  } catch (nb::python_error &error) {
    error.restore();
  }
}

void raise(Failure failure) {
  if (failure.status == KC_ERROR_INTERRUPTED) {
    wasInterrupted = true;
    if (PyErr_CheckSignals() != 0)
      throw nb::python_error();
  }
  runDeferredWork();
  throw std::move(failure);
}

nb::object callWith(nb::handle function, std::initializer_list<PyObject *> arguments) {
  return resultOf(stoppingAtExit([&] {
    return PyObject_Vectorcall(function.ptr(), arguments.begin(), arguments.size(), nullptr);
  }));
}

nb::object callMethod(nb::handle object, nb::handle name) {
  PyObject *self = object.ptr();
  return resultOf(
      stoppingAtExit([&] { return PyObject_VectorcallMethod(name.ptr(), &self, 1, nullptr); }));
}

nb::handle helper(const char *module, const char *name) {
  static auto &known = *new std::map<std::pair<const char *, const char *>, nb::handle>;
  nb::handle &found = known[{module, name}];
  if (!found.is_valid()) {
    nb::object imported = resultOf(stoppingAtExit([&] { return PyImport_ImportModule(module); }));
    found = nb::getattr(imported, name).release();
  }
  return found;
}

nb::object decode(const std::string &text) {
  return nb::steal(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "replace"));
}

unsigned forkCount() { return forks; }

void bindCalls(nb::module_ &module) {
  nb::module_ signals = nb::module_::import_("_signal");
  getSignal = nb::object(signals.attr("getsignal")).release();
  defaultSignalHandler = nb::object(signals.attr("default_int_handler")).release();
  mainThread = nb::cast<unsigned long>(
      nb::module_::import_("threading").attr("main_thread")().attr("ident"));
  Py_AtExit(Unlocked::drain);
  module.def("forget_other_threads", [] {
    ++forks;
    mainThread = PyThread_get_thread_ident();
    unlockedCalls = nullptr;
    listener = nullptr;
    dropped = new DroppedObjects;
  });
}

} // namespace kernelc::python
