// How a command fails when the fault is the tool's own finding. The library throws kernelc::Error.

#pragma once

#include <stdexcept>
#include <string>
#include <vector>

namespace kernelc::cli {

enum ExitStatus : int { kSuccess = 0, kBadInput = 1, kBadUsage = 2, kNoDevice = 3 };

/// Ends the command with one or more messages.
class Failure : public std::runtime_error {
public:
  explicit Failure(const std::string &message, ExitStatus status = kBadInput)
      : Failure(std::vector{message}, status) {}
  Failure(std::vector<std::string> messages, ExitStatus status)
      : std::runtime_error(messages.front()), messages(std::move(messages)), status(status) {}

  std::vector<std::string> messages;
  ExitStatus status;
};

} // namespace kernelc::cli
