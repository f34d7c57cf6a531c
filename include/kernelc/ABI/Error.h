// How the runtime and what plugs into it fail. The C API turns an Error into its status and
// message. LLVM is built without exceptions, so never throw through its frames.

#pragma once

#include "kernelc/kernelc.h"

#include <stdexcept>
#include <string>

namespace kernelc {

class Error : public std::runtime_error {
public:
  /// The message starts in lower case, and ends with neither a full stop nor a newline.
  Error(kc_status status, const std::string &message) : runtime_error(message), status(status) {}

  kc_status status;
};

} // namespace kernelc
