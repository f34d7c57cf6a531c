// Holds the native runtime to the launches of test/Launches, which docs/internals/testing.md
// describes. test/Web/corpus.test.mjs does the same for the JavaScript one.

#include "RecordingDriver.h"
#include "kernelc/ABI/EmbeddedFile.h"
#include "kernelc/kernelc.hpp"

#include <gtest/gtest.h>
#include <nlohmann/json.hpp>
#include <zlib.h>

#include <deque>
#include <iostream>

namespace kernelc {
std::span<const EmbeddedFile> corpusFiles();
} // namespace kernelc

using namespace kernelc;
using Json = nlohmann::json;

namespace {

constexpr std::uint64_t kMemoryBytes = 1 << 20;

/// One with no code.
std::string bundleOf(const Json &kernel) {
  std::string index = Json{{"kernels", Json::array({kernel})}}.dump();
  const std::uint64_t sizes[] = {32 + index.size(), index.size()};
  std::string rest = std::string(reinterpret_cast<const char *>(sizes), sizeof sizes) + index;
  const std::uint32_t fields[] = {
      2, static_cast<std::uint32_t>(
             crc32(0, reinterpret_cast<const Bytef *>(rest.data()), rest.size()))};
  return "\x89KCB\r\n\x1a\n" + std::string(reinterpret_cast<const char *>(fields), sizeof fields) +
         rest;
}

class CorpusTest : public testing::Test {
public:
  CorpusTest(Json kernel, Json launch, const Json &described)
      : kernel(std::move(kernel)), launch(std::move(launch)),
        device(openRecordingDevice({described.at("target"), described.at("features"),
                                    described.at("limits"), described.at("exclusiveWrites")},
                                   transcript)) {}

  void TestBody() override {
    const Json edits = launch.value("edit", Json::object());
    for (const auto &[pointer, value] : edits.items())
      kernel[Json::json_pointer(pointer)] = value;
    const std::map<std::string, kc_status> statuses = {{"bundle", KC_ERROR_BUNDLE},
                                                       {"argument", KC_ERROR_ARGUMENT},
                                                       {"unsupported", KC_ERROR_UNSUPPORTED}};
    Module module;
    try {
      module = Module::fromBundle(bundleOf(kernel));
      run(module.kernel());
      EXPECT_FALSE(launch.contains("error")) << "it was accepted";
    } catch (const Error &error) {
      std::string message = error.what();
      ASSERT_TRUE(launch.contains("error")) << message;
      EXPECT_EQ(error.status(), statuses.at(launch.at("error"))) << message;
      EXPECT_EQ(!module, error.status() == KC_ERROR_BUNDLE) << message;
      for (const std::string &part : launch.value("mentions", std::vector<std::string>()))
        EXPECT_NE(message.find(part), std::string::npos) << message;
    }
    if (launch.contains("shortRows"))
      EXPECT_EQ(sawShortRows(device.handle()), launch.at("shortRows").get<bool>());
    EXPECT_EQ(transcript.commands, launch.value("commands", std::vector<std::string>()));
  }

private:
  void run(Kernel chosen) {
    for (const auto &[name, value] : launch.value("generics", std::map<std::string, std::string>()))
      chosen = chosen.define(name, value);
    if (launch.contains("mode"))
      chosen = chosen.with({{"fp", launch.at("mode").get<std::string>()}});
    if (launch.contains("grid"))
      chosen = chosen.grid(launch["grid"].at(0), launch["grid"].at(1), launch["grid"].at(2));
    std::vector<kc_argument> arguments;
    for (const Json &argument : launch.value("arguments", Json::array()))
      arguments.push_back(argumentOf(argument));
    chosen.on(device).launch(arguments);
  }

  kc_argument argumentOf(const Json &given) {
    if (given.is_null())
      return toArgument(UseDefault());
    if (given.is_boolean())
      return toArgument(given.get<bool>());
    if (given.is_number_float())
      return {KC_ARGUMENT_FLOAT, nullptr, {.f = given}};
    if (given.is_number())
      return {KC_ARGUMENT_INT, nullptr, {.i = given}};
    if (given.is_string()) {
      std::string digits = given;
      return digits.starts_with('-') ? toArgument<std::int64_t>(std::stoll(digits))
                                     : toArgument<std::uint64_t>(std::stoull(digits));
    }
    if (given.is_object()) {
      values.push_back(given.at("bytes"));
      return {KC_ARGUMENT_BYTES, nullptr, {.bytes = values.back().data()}};
    }
    std::string name = given.at(0);
    AnyBuffer &memory = memories[name];
    if (!memory) {
      transcript.nextName = name;
      memory = device.allocate<std::uint8_t>(launch.value("memoryBytes", kMemoryBytes));
    }
    AnyBuffer whole = memory.view(parseType(given.at(1)));
    if (given.at(3).is_number())
      return toArgument(views.emplace_back(whole.slice(given.at(2), given.at(3))));
    std::vector<std::uint64_t> shape = given.at(3);
    std::vector<std::int64_t> strides(shape.size(), 1);
    for (std::size_t d = shape.size() - 1; d > 0; --d)
      strides[d - 1] = strides[d] * static_cast<std::int64_t>(shape[d]);
    if (given.size() > 4)
      given.at(4).get_to(strides);
    return toArgument(views.emplace_back(whole.strided(given.at(2), shape, strides)));
  }

  Json kernel, launch;
  Transcript transcript;
  Device device;
  std::map<std::string, AnyBuffer> memories;
  std::vector<AnyBuffer> views;
  std::deque<std::vector<std::uint8_t>> values;
};

void registerCases(const EmbeddedFile &file, const Json &devices) {
  std::string suite(file.name.substr(0, file.name.find('.')));
  for (const Json &group : Json::parse(file.contents))
    for (const Json &launch : group.at("cases"))
      testing::RegisterTest(suite.c_str(), launch.at("name").get<std::string>().c_str(), nullptr,
                            nullptr, __FILE__, __LINE__, [=] {
                              return new CorpusTest(group.at("kernel"), launch,
                                                    devices.at(launch.value("device", "gpu")));
                            });
}

} // namespace

int main(int count, char **arguments) try {
  testing::InitGoogleTest(&count, arguments);
  const Json devices = Json::parse(corpusFiles().front().contents);
  for (const EmbeddedFile &file : corpusFiles().subspan(1))
    registerCases(file, devices);
  return RUN_ALL_TESTS();
} catch (const std::exception &error) {
  std::cerr << error.what() << "\n";
  return 1;
}
