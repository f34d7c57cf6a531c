// What the runtime's tests share. They use the public API alone, so one set of objects is linked
// both against libkernelc, where the kernels come from source, and against libkernelc-runtime,
// where they come from a bundle.

#pragma once

#include <kernelc/kernelc.hpp>

#include <gtest/gtest.h>

#include <functional>
#include <numeric>

using Bytes = std::vector<std::uint8_t>;
using Words = std::vector<std::uint32_t>;

/// kernels.kc.
const kernelc::Module &testModule();
inline kernelc::Kernel kernel(const std::string &name) { return testModule().kernel(name); }

/// A bundle with at least add<u32>, add<u8>, iota<1> and iota<3> for cpu.
const std::string &testBundle();

template <class T>
std::vector<T> sequence(std::size_t count, T first = 0) {
  std::vector<T> values(count);
  std::iota(values.begin(), values.end(), first);
  return values;
}

/// Whether `work` throws this status, with a message that has every one of `parts`.
testing::AssertionResult fails(kc_status status, std::initializer_list<std::string_view> parts,
                               const std::function<void()> &work);

/// A test that runs once on each kind of device.
class OnDevice : public testing::TestWithParam<std::string> {
protected:
  void SetUp() override;
  void TearDown() override;

  /// Shared by the tests of one kind.
  kernelc::Device device;
  /// What kernels on it have printed during this test.
  static inline std::vector<std::string> printed;
};

#define ON_EVERY_DEVICE(Suite)                                                                     \
  using Suite = OnDevice;                                                                          \
  INSTANTIATE_TEST_SUITE_P(                                                                        \
      , Suite, testing::Values("cpu", "cuda", "vulkan", "opencl", "webgpu", "wasm", "ref"),        \
      [](const auto &test) { return test.param; })
