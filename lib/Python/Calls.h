// Calls between the extension, the C API and Python: what happens to the GIL, to Ctrl-C, and to a
// daemon thread when the interpreter exits.

#pragma once

#include "kernelc/kernelc.h"

#include <nanobind/nanobind.h>

#include <atomic>
#include <string>

namespace kernelc::python {

namespace nb = nanobind;

/// Becomes the exception of kernelc._errors that stands for `status`.
struct Failure {
  kc_status status;
  std::string message;
};

[[noreturn]] inline void refuse(std::string why) {
  throw Failure{KC_ERROR_ARGUMENT, std::move(why)};
}

inline void check(kc_status status) {
  if (status != KC_OK)
    throw Failure{status, kc_last_error()};
}

/// Whether a call may run or wait for a kernel. Only then does it listen for Ctrl-C.
enum class Duration : bool { Short, Any };

/// While it lives, this thread does not hold the GIL.
class Unlocked {
public:
  explicit Unlocked(Duration duration);
  Unlocked(const Unlocked &) = delete;
  Unlocked &operator=(const Unlocked &) = delete;
  ~Unlocked();

  /// Whether the interpreter is exiting while a device may be busy for ever. Handles are then
  /// leaked, since releasing them would wait.
  static bool mustLeak();
  /// Interrupts every call that is under way, and waits for it to leave the library.
  static void drain();

private:
  kc_thread *thread = kc_thread_current();
  std::atomic<bool> isInLibrary = true;
  bool isListening = false;
  /// The GIL guards this list of all that exist.
  Unlocked *next;
  PyThreadState *state;
};

/// Does what the library asked for while it ran without the GIL: shows messages, and drops the
/// owners of borrowed memory.
void runDeferredWork();
/// A release callback that drops a reference to a Python object later, under the GIL. Taking the
/// GIL on a worker thread could deadlock with a caller that holds it and waits for that worker.
void dropLater(void *object);
/// A kc_message_handler.
void showLater(kc_message_kind kind, const char *text, void *);

/// Makes it Python's current exception.
void setError(const Failure &failure);
/// Throws it, or the KeyboardInterrupt that is its cause.
[[noreturn]] void raise(Failure failure);

/// Calls the C API without the GIL.
template <typename Work>
void call(Work work, Duration duration = Duration::Any) {
  Failure failure{};
  {
    Unlocked unlocked(duration);
    failure.status = work();
    if (failure.status != KC_OK)
      failure.message = kc_last_error();
  }
  if (failure.status != KC_OK)
    raise(std::move(failure));
  runDeferredWork();
}

nb::object callWith(nb::handle function, std::initializer_list<PyObject *> arguments);

template <typename T>
auto toPython(const T &value) {
  if constexpr (std::is_base_of_v<nb::handle, T>)
    return nb::handle(value);
  else
    return nb::cast(value);
}

/// Every call of Python code goes through one of these two, which survive the interpreter's exit.
template <typename... Arguments>
nb::object callPython(nb::handle function, const Arguments &...arguments) {
  return callWith(function, {toPython(arguments).ptr()...});
}
nb::object callMethod(nb::handle object, nb::handle name);

/// A member of a module, both named by string literals. It is looked up once, and never released.
nb::handle helper(const char *module, const char *name);

inline nb::handle intern(const char *name) { return PyUnicode_InternFromString(name); }

/// Sources and paths can hold any bytes, and messages quote them.
nb::object decode(const std::string &text);

/// Changes in the child of a fork.
unsigned forkCount();

void bindCalls(nb::module_ &module);

} // namespace kernelc::python
