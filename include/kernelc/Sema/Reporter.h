// How Sema and IRGen report what is wrong, and how much work they may do.

#pragma once

#include "kernelc/Syntax/Diagnostic.h"
#include "kernelc/Syntax/Limits.h"

#include "llvm/Support/SaveAndRestore.h"

#include <set>

namespace kernelc::sema {

using namespace syntax;

/// An error that has been reported. It abandons one statement or declaration.
struct Failure : std::exception {};
/// The same, after which nothing more should be tried.
struct FatalFailure : std::exception {};

/// How the code in hand was reached.
struct CallStack {
  /// Null unless it was called, from `call`.
  const CallStack *caller = nullptr;
  Range call;
  /// The name of a generic instance whose body this is.
  StringRef instance;
};

class Reporter {
public:
  /// A `-D` whose value is being evaluated. Errors in that text point at `user`.
  struct Definition {
    std::string text;
    Range user;
  };

  /// `diagnostic`, with the calls that led to the code in hand.
  Diagnostic inContext(Diagnostic diagnostic) const;
  /// A place has one error, however often its function is called.
  void report(Diagnostic diagnostic) { record(inContext(std::move(diagnostic))); }
  /// The same for one that has its context already.
  void record(Diagnostic diagnostic);
  [[noreturn]] void fail(Diagnostic diagnostic);
  [[noreturn]] void fail(Range range, const Twine &message) { fail({range, message.str()}); }

  /// Runs `work`, and says whether it got to its end. Only a FatalFailure escapes.
  bool recover(llvm::function_ref<void()> work);
  /// Runs `work`, and says whether no error has been reported so far.
  bool attempt(llvm::function_ref<void()> work);

  /// Counts repeats too.
  unsigned errorCount() const { return errors; }
  /// What has been reported, in the order of the source.
  std::vector<Diagnostic> take();

  const CallStack *calls = nullptr;
  Definition definition;
  bool wantsWarnings = true;
  /// Counts the pieces of work that were abandoned.
  unsigned failureCount = 0;

private:
  std::vector<Diagnostic> diagnostics;
  std::set<decltype(Range().caret())> errorPlaces, warningPlaces;
  unsigned errors = 0;
};

/// Holds a stage to the limits of Limits.h.
class Budget {
public:
  explicit Budget(Reporter &reporter) : reporter(reporter) {}

  void step(Range range, std::uint64_t count = 1);
  /// Counts a step, and a level of nesting until the result goes.
  [[nodiscard]] llvm::SaveAndRestore<unsigned> nest(Range range);
  /// Counts a level of calls until the result goes.
  [[nodiscard]] llvm::SaveAndRestore<unsigned> call(Range range);

  std::uint64_t steps = 0;
  /// Set while a constant is computed. Those steps make no code, and have a limit of their own.
  bool isInConstant = false;
  /// Whether passing a limit is worth an error, or only ends the work.
  bool isReported = true;

private:
  [[noreturn]] void fail(Range range, const Twine &message);

  Reporter &reporter;
  std::uint64_t constantSteps = 0;
  unsigned nesting = 0;
  unsigned callDepth = 0;
};

} // namespace kernelc::sema
