// Prints the seconds that one launch takes on cuda from C++, and then those of a bare
// cuLaunchKernel that does the same work.

#include <kernelc/kernelc.hpp>

#include <dlfcn.h>

#include <chrono>
#include <cstdio>

namespace {

constexpr unsigned kLength = 256, kLaunches = 5000, kRounds = 15;

constexpr const char *kSource =
    "kernel add(x: []u32, y: []mut u32, a: u32) { y[global_id(0)] += x[global_id(0)] + a; }";

constexpr const char *kPtx = R"(
.version 6.0
.target sm_61
.address_size 64
.visible .entry add(.param .u64 x, .param .u64 y, .param .u32 a) {
  .reg .u32 %i, %a, %x, %y;
  .reg .u64 %px, %py;
  mov.u32 %i, %tid.x;
  ld.param.u64 %px, [x];
  ld.param.u64 %py, [y];
  ld.param.u32 %a, [a];
  mad.wide.u32 %px, %i, 4, %px;
  mad.wide.u32 %py, %i, 4, %py;
  ld.global.u32 %x, [%px];
  ld.global.u32 %y, [%py];
  add.u32 %x, %x, %a;
  add.u32 %y, %y, %x;
  st.global.u32 [%py], %y;
  ret;
})";

template <typename... Arguments>
auto driverFunction(const char *name) {
  void *symbol = dlsym(dlopen("libcuda.so.1", RTLD_NOW), name);
  if (!symbol)
    throw std::runtime_error(std::string("the CUDA driver lacks ") + name);
  return [name, function = reinterpret_cast<int (*)(Arguments...)>(symbol)](Arguments... values) {
    if (int status = function(values...))
      throw std::runtime_error(name + (" failed with " + std::to_string(status)));
  };
}

template <typename Launch>
double secondsPerLaunch(const kernelc::Device &device, Launch launch) {
  auto start = std::chrono::steady_clock::now();
  for (unsigned i = 0; i < kLaunches; ++i)
    launch();
  device.finish();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() /
         kLaunches;
}

void measure() {
  auto device = kernelc::Device::open("cuda");
  auto x = device.upload(std::vector<std::uint32_t>(kLength, 1));
  auto y = device.allocate<std::uint32_t>(kLength);
  auto kernel = kernelc::Module::fromSource(kSource).kernel("add");
  std::uint32_t a = 2;

  // Both sides use the primary context and its legacy default stream.
  void *context = nullptr, *module = nullptr, *function = nullptr;
  driverFunction<void **, int>("cuDevicePrimaryCtxRetain")(&context, 0);
  driverFunction<void *>("cuCtxSetCurrent")(context);
  driverFunction<void **, const char *>("cuModuleLoadData")(&module, kPtx);
  driverFunction<void **, void *, const char *>("cuModuleGetFunction")(&function, module, "add");
  auto launchKernel =
      driverFunction<void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                     void *, void **, void **>("cuLaunchKernel");
  void *xAddress = x.address(), *yAddress = y.address();
  void *parameters[] = {&xAddress, &yAddress, &a};

  std::vector<double> ours, bare;
  for (unsigned round = 0; round < kRounds; ++round) {
    ours.push_back(secondsPerLaunch(device, [&] { kernel(x, y, a); }));
    bare.push_back(secondsPerLaunch(device, [&] {
      launchKernel(function, 1, 1, 1, kLength, 1, 1, 0, nullptr, parameters, nullptr);
    }));
  }
  if (y.download() != std::vector<std::uint32_t>(kLength, (1 + a) * 2 * kRounds * kLaunches))
    throw std::runtime_error("the results are wrong");
  std::ranges::sort(ours);
  std::ranges::sort(bare);
  std::printf("%g %g\n", ours[kRounds / 2], bare[kRounds / 2]);
}

} // namespace

int main() {
  try {
    measure();
  } catch (const std::exception &error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
