// A driver that runs kernels on the processor keeps their local arrays on the stacks of its own
// threads, and does not check that they fit.

#pragma once

#include "ABI/Support.h"
#include "System/System.h"
#include "kernelc/ABI/Program.h"

namespace kernelc {

/// Throws KC_ERROR_UNSUPPORTED unless one stack holds `localBytes` for each of `threads`.
inline void checkStack(const Signature &signature, std::uint64_t localBytes, unsigned threads) {
  // The rest is for the driver's own frames, and for spilled registers.
  std::uint64_t limit = defaultStackBytes() / 4 * 3 / threads;
  if (localBytes > limit)
    fail(KC_ERROR_UNSUPPORTED,
         "'{}' has {} bytes of local arrays, and this driver's stack has room for {} for each of "
         "{} work-items; cpu has no such limit",
         {signature.instance, localBytes, limit, threads});
}

} // namespace kernelc
