// The buffer in which a kernel leaves its print() and assert() messages; see docs/internals/abi.md.

#pragma once

#include "kernelc/Drivers/Driver.h"

namespace kernelc {

constexpr std::uint64_t kLogBytes = 1 << 20;

inline Fill clearLog(Memory &log) { return {&log, 0, 8, 0}; }

/// Waits, passes on what was printed in the order of work-items, and throws KC_ERROR_CHECK if an
/// assertion failed.
void reportLog(Driver &driver, Memory &log, const Layout &layout, const MessageSink &sink);

} // namespace kernelc
