// Moves the elements of views. Host data is dense. Each of these needs the device's lock.

#pragma once

#include "Buffer.h"

namespace kernelc {

void writeElements(const View &view, const void *data);
void readElements(const View &view, void *data);
void copyElements(const View &to, const View &from);
/// Null stands for an element of zero bits.
void fillElements(const View &view, const void *element);

/// Queues a copy of whole bytes that do not overlap, or records it.
void copyBytes(Allocation &to, std::uint64_t toOffset, Allocation &from, std::uint64_t fromOffset,
               std::uint64_t bytes);

} // namespace kernelc
