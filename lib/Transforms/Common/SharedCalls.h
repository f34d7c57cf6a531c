// A GPU's driver inlines every call. So the only way to have one copy of a long routine for several
// uses is a loop: trip n makes call n, and then runs what stood between it and the next.
//   a = sin(x); y = a * a; b = sin(y)
//     =>   in = x
//          for step in 0..2 { r = sin(in);  if step == 0 { in = r * r }  if step == 1 { b = r } }

#pragma once

#include "kernelc/IR/Dialect.h"

namespace kernelc {

/// How many of `calls` repeat the kind and mode of an earlier one.
size_t countRepeats(llvm::ArrayRef<kc::MathOp> calls);

/// Replaces `calls` by such a loop. They are in their order in one block, and have one scalar type.
/// Whatever stands between them must be able to go under a condition, and give only scalars.
void shareInALoop(llvm::ArrayRef<kc::MathOp> calls);

} // namespace kernelc
