// Runs a precompiled bundle, on whichever device suits it best, with no LLVM in the process.

#include <kernelc/kernelc.hpp>

#include <cstdio>

int main(int argc, char **argv) {
  try {
    auto module = kernelc::Module::fromFile(argc > 1 ? argv[1] : "quantize.kcb");
    auto quantize = module.kernel("quantize<f32,bf16>");
    auto device = kernelc::Device::openFor({quantize});
    auto x = device.upload(std::vector{2.0F, 514.0F, 518.0F});
    auto y = device.allocate<kernelc::bf16>(x.size());
    quantize(x, y, 0.5F);
    for (float value : y.download())
      std::printf("%g\n", value);
  } catch (const kernelc::Error &error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
