#include "kernelc/Sema/Reporter.h"

namespace kernelc::sema {

Diagnostic Reporter::inContext(Diagnostic diagnostic) const {
  if (!diagnostic.range.isInFile()) {
    diagnostic.range = definition.user;
    if (!definition.text.empty())
      diagnostic.message = "in the definition " + definition.text + ": " + diagnostic.message;
  } else if (calls && diagnostic.isError()) {
    diagnostic.instance = calls->instance;
  }
  SmallVector<Range> sites;
  for (const CallStack *frame = calls; frame && frame->caller; frame = frame->caller)
    if (frame->call.isInFile())
      sites.push_back(frame->call);
  diagnostic.addCalls(sites);
  return diagnostic;
}

void Reporter::record(Diagnostic diagnostic) {
  bool isError = diagnostic.isError();
  auto &places = isError ? errorPlaces : warningPlaces;
  errors += isError ? 1 : 0;
  if ((isError || wantsWarnings) && places.size() < kMaxErrors &&
      places.insert(diagnostic.range.caret()).second)
    diagnostics.push_back(std::move(diagnostic));
  if (errorPlaces.size() >= kMaxErrors)
    throw FatalFailure();
}

void Reporter::fail(Diagnostic diagnostic) {
  report(std::move(diagnostic));
  throw Failure();
}

bool Reporter::recover(llvm::function_ref<void()> work) {
  try {
    work();
    return true;
  } catch (const Failure &) {
    // Unwinding is slow, and a faulty function may be called a great many times.
    if (++failureCount > kMaxErrors * kMaxErrors)
      throw FatalFailure();
    return false;
  }
}

bool Reporter::attempt(llvm::function_ref<void()> work) {
  try {
    return recover(work) && errors == 0;
  } catch (const FatalFailure &) {
    return errors == 0;
  }
}

std::vector<Diagnostic> Reporter::take() {
  sortByPlace(diagnostics);
  return std::exchange(diagnostics, {});
}

void Budget::fail(Range range, const Twine &message) {
  if (isReported)
    reporter.report({range, message.str()});
  throw FatalFailure();
}

void Budget::step(Range range, std::uint64_t count) {
  (isInConstant ? constantSteps : steps) += count;
  if (isInConstant && constantSteps > kMaxConstantSteps)
    fail(range, "computing the constants takes more than the limit of " + Twine(kMaxConstantSteps) +
                    " steps");
  if (steps > kMaxSteps)
    fail(range, "with its calls inlined, the kernel is larger than the limit of " +
                    Twine(kMaxSteps) + " operations");
}

llvm::SaveAndRestore<unsigned> Budget::nest(Range range) {
  step(range);
  if (nesting >= kMaxExpandedNesting)
    fail(range, "with calls inlined and constants expanded, nesting is deeper than the limit of " +
                    Twine(kMaxExpandedNesting));
  return {nesting, nesting + 1};
}

llvm::SaveAndRestore<unsigned> Budget::call(Range range) {
  if (callDepth >= kMaxCallDepth)
    fail(range, "calls are nested deeper than the limit of " + Twine(kMaxCallDepth));
  return {callDepth, callDepth + 1};
}

} // namespace kernelc::sema
