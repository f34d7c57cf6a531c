#include "RecordingDriver.h"

#include "ABI/Support.h"
#include "Launch/Device.h"

#include <cstring>

namespace kernelc {
namespace {

struct NamedMemory : Memory {
  std::string name;
};

struct Entry : Executable {
  std::string name;
};

class RecordingDriver final : public Driver {
public:
  RecordingDriver(const RecordedDevice &description, Transcript &transcript)
      : transcript(transcript) {
    auto limit = [&](const char *name) { return description.limits.at(name); };
    info.capabilities.target = description.target;
    for (const std::string &feature : description.features)
      info.capabilities.features.insert(findFeature(feature).value());
    info.capabilities.limits = {.groupSize = limit("groupSize"),
                                .sharedBytes = limit("sharedBytes"),
                                .buffers = limit("buffers"),
                                .bindingAlignment = limit("bindingAlignment"),
                                .simdBytes = limit("simdBytes")};
    info.maxGroups.fill(limit("groupsPerDimension"));
    info.maxBindingBytes = limit("bindingBytes");
    info.exclusiveWrites = description.exclusiveWrites;
  }

  std::unique_ptr<Memory> allocate(std::uint64_t) override {
    auto memory = std::make_unique<NamedMemory>();
    memory->name = std::exchange(transcript.nextName, {});
    return memory;
  }

  void write(Memory &memory, std::uint64_t offset, const void *, std::uint64_t bytes) override {
    transcript.commands.push_back("write " + range(memory, offset, bytes));
  }

  void read(Memory &, std::uint64_t, void *data, std::uint64_t bytes) override {
    std::memset(data, 0, bytes);
  }

  void copy(const Copy &copy) override {
    transcript.commands.push_back(
        format("copy {} to {}", {range(*copy.from, copy.fromOffset, copy.bytes),
                                 range(*copy.to, copy.toOffset, copy.bytes)}));
  }

  void fill(const Fill &fill) override {
    transcript.commands.push_back(
        format("fill {} with {}", {range(*fill.memory, fill.offset, fill.bytes), fill.pattern}));
  }

  std::unique_ptr<Executable> load(const Signature &, const Variant &variant) override {
    auto entry = std::make_unique<Entry>();
    entry->name = variant.entry;
    return entry;
  }

  void dispatch(const Dispatch &dispatch) override {
    std::string bindings, words;
    for (const Binding &binding : dispatch.bindings)
      appendItem(bindings, range(*binding.memory, binding.offset, binding.bytes));
    for (std::uint32_t word : dispatch.words)
      appendItem(words, std::to_string(word));
    auto [x, y, z] = dispatch.groups;
    transcript.commands.push_back(
        format("{} {}x{}x{} ({}) [{}]",
               {static_cast<Entry &>(*dispatch.executable).name, x, y, z, bindings, words}));
  }

  void finish() override {}

private:
  std::string range(Memory &memory, std::uint64_t offset, std::uint64_t bytes) {
    std::string &name = static_cast<NamedMemory &>(memory).name;
    if (name.empty())
      name = format("temp{}", {temporaries++});
    return format("{} {}..{}", {name, offset, offset + bytes});
  }

  Transcript &transcript;
  unsigned temporaries = 0;
};

} // namespace
} // namespace kernelc

kc_device *openRecordingDevice(const RecordedDevice &description, Transcript &transcript) {
  return new kc_device("recorder",
                       std::make_unique<kernelc::RecordingDriver>(description, transcript), {});
}

bool sawShortRows(const kc_device *device) { return device->scratch.specialization.hasShortRows; }
