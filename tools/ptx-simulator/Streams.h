// Streams, events and graphs. Work runs at once, but is checked as if it might run at any time that
// the streams allow. All of these need `turn`, and throw Fault.

#pragma once

#include "Api.h"

#include <functional>
#include <vector>

namespace simulator {

using StreamHandle = std::uintptr_t;

/// Runs `work`, or adds it to the graph that the stream is captured into. It is taken to write
/// every allocation that one of `addresses` points into.
void enqueue(StreamHandle stream, const std::vector<Pointer> &addresses,
             std::function<void()> work);

void watchMemory(Pointer address, std::size_t bytes);
void forgetMemory(Pointer address);

/// For the calls that CUDA counts as unsafe while any stream is being captured.
void refuseDuringCapture(const char *call);

} // namespace simulator
