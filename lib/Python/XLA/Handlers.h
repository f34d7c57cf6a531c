// XLA's way into kernelc: one FFI handler for the processor and one for CUDA. They run on XLA's
// threads, and nothing in them touches Python. kernelc/_xla.py writes the calls that they read.

#pragma once

#include "kernelc/kernelc.h"

#include <string>

namespace kernelc::xla {

/// Each is an XLA_FFI_Handler.
void *cpuHandler();
void *cudaHandler();

/// Lets compiled programs launch a specialised kernel by that key. It is kept for good, since XLA
/// may still be about to run a program that its owner has dropped.
void registerKernel(const std::string &key, kc_kernel *kernel);

/// Waits for the handlers that are running, and makes later calls fail. XLA's threads outlive the
/// interpreter, and must be out of the compiler before the process destroys its static objects.
void shutDown();

} // namespace kernelc::xla
