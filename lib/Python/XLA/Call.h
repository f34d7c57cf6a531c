// One run of a custom call: XLA's buffers become a kernel's arguments, once for each item of a
// batch.

#pragma once

#include "kernelc/kernelc.hpp"

#include <xla/ffi/api/ffi.h>

#include <cstdint>
#include <span>

namespace kernelc::xla {

namespace ffi = ::xla::ffi;

/// Where an argument comes from. These are the values of kernelc._xla.Source.
enum class Source : std::uint8_t {
  Default,  // The parameter's default value.
  Constant, // The bytes in its list.
  Bits,     // An operand that holds a value of the parameter's type.
  Number,   // An operand that holds a number, which the launch converts.
  Input,    // An operand, as a buffer of the shape in its list.
  Updated,  // The same, and also a result that shares the operand's memory.
  Output,   // A result, which starts as zero bits.
};

/// Queues the launches. Throws kernelc::Error.
///
/// `description` is made of lists, each a length and then that many words: the grid, which is empty
/// for the default; the shape of the batch; and for each parameter, after its Source, one more.
/// Every operand and result starts with the batch's axes. An operand that all items along one of
/// them share has the size 1 there, and the rest of an array may end in padding.
void runCall(const Kernel &kernel, const Device &device, std::span<const std::int64_t> description,
             ffi::RemainingArgs operands, ffi::RemainingRets results);

} // namespace kernelc::xla
