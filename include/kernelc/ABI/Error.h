// How the runtime and what plugs into it fail. The C API turns an Error into its status and
// message. LLVM is built without exceptions, so never throw through its frames.

#pragma once

#include "kernelc/ABI/Messages.h"
#include "kernelc/kernelc.h"

#include <optional>
#include <stdexcept>
#include <string>

namespace kernelc {

class Error : public std::runtime_error {
public:
  /// The message starts in lower case, and ends with neither a full stop nor a newline.
  Error(kc_status status, const std::string &message) : runtime_error(message), status(status) {}
  /// The message is whole diagnostics, of which `first` is the first.
  Error(kc_status status, const std::string &message, std::optional<Headline> first)
      : runtime_error(message), status(status), headline(std::move(first)) {}

  /// A diagnostic of one line.
  static Error at(kc_status status, const std::string &location, const std::string &summary) {
    return {status, location + ": error: " + summary, Headline{location, summary}};
  }

  kc_status status;
  std::optional<Headline> headline;
};

} // namespace kernelc
