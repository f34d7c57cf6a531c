// usage: kernelc-unit-tests [GoogleTest flags] [--bundle PATH | --write-bundle PATH]

#include "Support.h"
#include "kernelc/ABI/EmbeddedFile.h"

#include <cstdlib>
#include <fstream>
#include <iostream>
#include <map>
#include <sstream>

namespace kernelc {
std::span<const EmbeddedFile> testKernels();
} // namespace kernelc

namespace {

std::string bundlePath;
std::map<std::string, kernelc::Device> openDevices;
std::map<std::string, std::string> absentDevices;

std::string bundleOf(std::initializer_list<const char *> instances, const std::string &targets) {
  std::vector<kernelc::Kernel> kernels;
  for (const char *name : instances)
    kernels.push_back(kernel(name));
  return kernelc::buildBundle(kernels, targets);
}

bool writeBundle(const std::string &path) {
  std::ofstream file(path, std::ios::binary);
  file << bundleOf({"add<u32>",
                    "add<u8>",
                    "add<u4>",
                    "add<f32>",
                    "quantize<f32,bf16>",
                    "iota<1>",
                    "iota<3>",
                    "increment",
                    "reverse",
                    "swap",
                    "store_length<u8>",
                    "store_length<u4>",
                    "set<u8>",
                    "set<bf16>",
                    "scalars",
                    "block_sums",
                    "spill",
                    "sum_ten",
                    "coordinates",
                    "group_ids",
                    "report",
                    "add_bias",
                    "part_columns"},
                   "cpu,ptx,spirv,opencl");
  return file.flush().good();
}

bool isUnderCI() {
  const char *value = std::getenv("CI");
  return value && *value;
}

} // namespace

const kernelc::Module &testModule() {
  static const kernelc::Module module =
      bundlePath.empty()
          ? kernelc::Module::fromSource(kernelc::testKernels()[0].contents, {}, "kernels.kc")
          : kernelc::Module::fromFile(bundlePath);
  return module;
}

const std::string &testBundle() {
  static const std::string bytes = [] {
    if (bundlePath.empty())
      return bundleOf({"add<u32>", "add<u8>", "iota<1>", "iota<3>"}, "cpu");
    std::ostringstream contents;
    contents << std::ifstream(bundlePath, std::ios::binary).rdbuf();
    return contents.str();
  }();
  return bytes;
}

testing::AssertionResult fails(kc_status status, std::initializer_list<std::string_view> parts,
                               const std::function<void()> &work) {
  try {
    work();
  } catch (const kernelc::Error &error) {
    std::string_view message = error.what();
    auto isPresent = [&](std::string_view part) { return message.find(part) != message.npos; };
    if (error.status() == status && std::ranges::all_of(parts, isPresent))
      return testing::AssertionSuccess();
    return testing::AssertionFailure() << "status " << error.status() << ": " << message;
  }
  return testing::AssertionFailure() << "it succeeded";
}

void OnDevice::SetUp() {
  const std::string &name = GetParam();
  if (!bundlePath.empty() && (name == "ref" || name == "wasm" || name == "webgpu"))
    GTEST_SKIP() << "the test bundle holds code for the native devices only";

  if (!openDevices.contains(name) && !absentDevices.contains(name)) {
    // More workers than a small machine has cores, so that they do interleave.
    kernelc::Options options{{"threads", name == "cpu" ? "4" : "0"}};
    options.onMessage([](kc_message_kind kind, const char *text, void *) {
      if (kind == KC_MESSAGE_PRINT)
        printed.emplace_back(text);
    });
    try {
      openDevices.emplace(name, kernelc::Device::open(name, options));
    } catch (const kernelc::Error &error) {
      ASSERT_EQ(error.status(), KC_ERROR_NO_DEVICE) << error.what();
      absentDevices[name] = error.what();
    }
  }
  if (absentDevices.contains(name)) {
    // Every other device has a software driver.
    ASSERT_TRUE(name == "cuda" || !isUnderCI()) << absentDevices[name];
    GTEST_SKIP() << absentDevices[name];
  }
  device = openDevices[name];
  printed.clear();
}

void OnDevice::TearDown() {
  if (device)
    device.finish();
}

int main(int count, char **arguments) try {
  testing::InitGoogleTest(&count, arguments);
  std::string_view flag = count == 3 ? arguments[1] : "";
  if (flag == "--write-bundle")
    return writeBundle(arguments[2]) ? 0 : 1;
  if (flag == "--bundle") {
    bundlePath = arguments[2];
  } else if (count > 1 || (!kc_has_compiler() && !GTEST_FLAG_GET(list_tests))) {
    std::cerr << "usage: " << arguments[0] << " --bundle PATH | --write-bundle PATH\n";
    return 2;
  }
  int status = RUN_ALL_TESTS();
  openDevices.clear();
  return status;
} catch (const std::exception &error) {
  std::cerr << error.what() << "\n";
  return 1;
}
