// Runs a kernel of the standard library, which is part of libkernelc and needs no files.

#include <kernelc/kernelc.hpp>

#include <cstdio>

int main() {
  auto device = kernelc::Device::open("auto");
  auto module = kernelc::Module::fromSource(R"(import "std/random.kc";)");
  auto words = device.allocate<std::uint32_t>(2);
  module.kernel("random_masked")(words, /*seed=*/0, /*offset=*/0);
  for (std::uint32_t word : words.download())
    std::printf("%08x\n", word);
}
