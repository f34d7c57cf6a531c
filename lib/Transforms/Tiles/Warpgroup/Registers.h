// How a multiprocessor's registers are divided between the work-items and the producer.

#pragma once

#include "Warpgroups.h"

namespace kernelc::tiles {

/// What each of that many threads can have when they fill a multiprocessor's register file.
inline unsigned registersPerThread(unsigned threads) {
  return std::min<unsigned>(llvm::alignDown(65536 / threads, 8), 248);
}

/// What a work-item should have beyond those of its products, as for an epilogue.
constexpr unsigned kSpareRegisters = 32;

/// A partial sum needs registers of its own, so it covers no more columns than this.
unsigned partialColumnsOf(const AccumulatorLayout &layout);
/// The registers that each work-item needs for the kernel's products, at the most at one time.
unsigned registersForProducts(const Group &group);

struct RegisterSplit {
  /// For each thread. All start with `atEntry`, and need no other number if they are equal.
  unsigned atEntry = 0, producer = 0, workItems = 0;

  /// Nothing if the work-items leave no room for a producer. One that `computes` tiles needs more.
  static std::optional<RegisterSplit> of(const Group &group, bool computes);
};

} // namespace kernelc::tiles
