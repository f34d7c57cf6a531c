// Accesses that sweep through a buffer as the groups go by, and what helps them to memory speed.

#pragma once

#include "kernelc/ABI/Program.h"
#include "kernelc/IR/Dialect.h"

namespace llvm {
class Function;
class IRBuilderBase;
class Value;
} // namespace llvm

namespace kernelc::codegen {

/// Whether each group makes this access to a buffer once, right after where the last group did.
bool isStream(kc::AccessOpInterface access);

/// Whether the store is a stream that could go straight to memory, since nothing reads it back.
bool canBypassCache(kc::StoreOp store);

/// Asks for the cache lines that a stream, now at `address`, will soon reach.
void prefetchAhead(llvm::IRBuilderBase &b, llvm::Value *address, unsigned bytes);

/// Lets the stores marked `nontemporal` be so only in a launch too large for any cache.
void bypassCacheIfLarge(llvm::Function &entry, const Layout &layout);

} // namespace kernelc::codegen
