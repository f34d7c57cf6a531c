// Collects the failures of independent steps, so that one run reports them all.

#pragma once

#include "Failure.h"
#include "kernelc/kernelc.hpp"

namespace kernelc::cli {

inline ExitStatus exitStatusOf(const Error &error) {
  return static_cast<ExitStatus>(error.status() / 100);
}

inline Notice noticeOf(const Error &error) {
  return {error.what(), error.isDiagnostic(), !error.location().empty()};
}

class Failures {
public:
  void add(const std::string &text) { add(Notice{text}); }
  void add(const Notice &message, ExitStatus cause = kBadInput) {
    messages.push_back(message);
    if (status == kSuccess)
      status = cause;
  }

  /// Runs `step` and notes its failure, with `prefix` before each message.
  template <typename Step>
  void attempt(const std::string &prefix, Step step) {
    try {
      step();
    } catch (const Failure &failure) {
      for (const Notice &message : failure.messages)
        add(message.after(prefix), failure.status);
    } catch (const Error &error) {
      add(noticeOf(error).after(prefix), exitStatusOf(error));
    }
  }

  void throwIfAny() const {
    if (!messages.empty())
      throw Failure(messages, status);
  }

private:
  std::vector<Notice> messages;
  ExitStatus status = kSuccess;
};

} // namespace kernelc::cli
