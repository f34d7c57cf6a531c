#include "Copies.h"

#include "ABI/Support.h"
#include "Kernel.h"

namespace kernelc {

const View &Copies::replace(std::size_t parameter, Device &device) {
  const View &old = (*this)[parameter];
  View span = old.wholeSpan();
  std::uint64_t start = span.startBit % (256 * 8UL);
  auto memory = std::make_shared<Allocation>(device, divideUp(start + span.bits(), 8));
  return move(parameter, memory, start + (old.startBit - span.startBit));
}

const View &Copies::move(std::size_t parameter, std::shared_ptr<Allocation> memory,
                         std::uint64_t start) {
  const View &old = (*this)[parameter];
  arguments[parameter].as.buffer =
      &buffers.emplace_back(View{std::move(memory), start, old.geometry, old.type});
  return buffers.back();
}

void Copies::share(const Aliases &aliases) {
  for (auto [reader, writer] : aliases)
    move(reader, (*this)[writer].allocation, (*this)[writer].startBit);
}

void Copies::setValue(std::size_t parameter, std::string bytes) {
  arguments[parameter] = {.kind = KC_ARGUMENT_BYTES,
                          .as = {.bytes = values.emplace_back(std::move(bytes)).data()}};
}

std::string valueBytes(const Kernel &kernel, std::span<const std::uint32_t> words,
                       std::size_t parameter) {
  return {reinterpret_cast<const char *>(words.data() + kernel.valueOffsets[parameter]),
          divideUp(kernel.parameters[parameter].type->bits, 8)};
}

} // namespace kernelc
