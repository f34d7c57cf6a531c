// How a command fails when the fault is the tool's own finding. The library throws kernelc::Error.

#pragma once

#include <stdexcept>
#include <string>
#include <vector>

namespace kernelc::cli {

enum ExitStatus : int { kSuccess = 0, kBadInput = 1, kBadUsage = 2, kNoDevice = 3 };

/// One thing to tell the user.
struct Notice {
  std::string text;
  /// Whether the text has its own "error:" or other label, and its own "file:line:col:".
  bool hasLabel = false;
  bool hasLocation = false;

  Notice after(const std::string &prefix) const { return {prefix + text, hasLabel, hasLocation}; }

  /// A whole line, with the tool's name and `label` where the text lacks its own.
  std::string line(const char *label) const {
    std::string head = hasLocation ? "" : "kernelc: ";
    if (!hasLabel)
      head += std::string(label) + ": ";
    return head + text.substr(0, text.find_last_not_of('\n') + 1) + "\n";
  }
};

/// Ends the command with one or more messages.
class Failure : public std::runtime_error {
public:
  explicit Failure(const std::string &message, ExitStatus status = kBadInput)
      : Failure(std::vector{Notice{message}}, status) {}
  Failure(std::vector<Notice> messages, ExitStatus status)
      : std::runtime_error(messages.front().text), messages(std::move(messages)), status(status) {}

  std::vector<Notice> messages;
  ExitStatus status;
};

} // namespace kernelc::cli
