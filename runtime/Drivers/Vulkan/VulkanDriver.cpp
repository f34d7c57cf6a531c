// The `vulkan` device. Buffers are device-local, and the host reaches them through staging memory.

#include "ABI/Support.h"
#include "Drivers/LocalMemory.h"
#include "Queue.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <map>

namespace kernelc {
namespace {

using vulkan::Access;
using vulkan::Block;
using vulkan::Encoder;
using vulkan::Pipeline;
using vulkan::Queue;
using vulkan::Range;

constexpr VkDeviceSize kTransferBytes = 4 << 20;

/// One of Core's handles, whose Vulkan objects live on until queued work is done with them.
template <class Base, class T>
struct Retiring final : Base {
  Retiring(Queue &queue, std::shared_ptr<T> object) : queue(queue), object(std::move(object)) {}
  ~Retiring() override { queue.retire(std::move(object)); }

  Queue &queue;
  std::shared_ptr<T> object;
};
using LoadedPipeline = Retiring<Executable, Pipeline>;
using RecordedCommands = Retiring<Recording, Encoder>;

/// Drivers allow few allocations and make them slowly, so small buffers share blocks, in slots
/// whose sizes are powers of two. The queue is in order, so a slot can be reused at once.
class SlotPool {
public:
  static constexpr VkDeviceSize kLargestSlot = 256 << 10;

  explicit SlotPool(const vulkan::Device &device) : device(device) {}

  Range take(VkDeviceSize bytes) {
    bytes = std::bit_ceil(std::max<VkDeviceSize>(bytes, 256));
    Size &size = sizes[bytes];
    if (size.free.empty()) {
      Block &block = blocks.emplace_back(device, std::min(bytes * 1024, 16 * kLargestSlot),
                                         Block::Use::Device);
      // So that giving back cannot fail.
      size.free.reserve(size.slots += block.bytes / bytes);
      for (VkDeviceSize end = block.bytes; end; end -= bytes)
        size.free.push_back({*block.buffer, end - bytes, bytes});
    }
    Range slot = size.free.back();
    size.free.pop_back();
    return slot;
  }

  void giveBack(Range slot) { sizes[slot.bytes].free.push_back(slot); }

private:
  struct Size {
    std::size_t slots = 0;
    std::vector<Range> free;
  };

  const vulkan::Device &device;
  std::vector<Block> blocks;
  std::map<VkDeviceSize, Size> sizes;
};

struct DeviceMemory final : Memory {
  DeviceMemory(Queue &queue, SlotPool &slots) : queue(queue), slots(slots) {}
  ~DeviceMemory() override {
    if (block)
      queue.retire(std::move(block));
    else if (range.buffer)
      slots.giveBack(range);
  }

  Queue &queue;
  SlotPool &slots;
  /// Null for a slot.
  std::shared_ptr<Block> block;
  Range range{};
};

Range rangeOf(const Memory &memory, std::uint64_t offset, std::uint64_t bytes) {
  const Range &whole = static_cast<const DeviceMemory &>(memory).range;
  return {whole.buffer, whole.offset + offset, bytes};
}

class VulkanDriver final : public Driver {
public:
  VulkanDriver(std::unique_ptr<vulkan::Adapter> adapter, const Options &options)
      : device(std::move(adapter)), messages(options.messages),
        timestamps(device, device.vkCreateQueryPool, device.vkDestroyQueryPool,
                   VkQueryPoolCreateInfo{.sType = VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
                                         .queryType = VK_QUERY_TYPE_TIMESTAMP,
                                         .queryCount = 2},
                   "create a timer") {
    info = device.adapter->info;
  }

  std::unique_ptr<Memory> allocate(std::uint64_t bytes) override {
    auto memory = std::make_unique<DeviceMemory>(queue, slots);
    if (bytes <= SlotPool::kLargestSlot) {
      memory->range = slots.take(bytes);
    } else {
      memory->block = allocateBlock(bytes);
      memory->range = {*memory->block->buffer, 0, bytes};
    }
    queue.encoder().fill(rangeOf(*memory, 0, bytes), 0);
    // A large block that is freed again should not wait long for its batch.
    queue.submitIfDue(memory->block && !isTiming);
    return memory;
  }

  void write(Memory &memory, std::uint64_t offset, const void *data, std::uint64_t bytes) override {
    for (std::uint64_t done = 0; done < bytes; done += kTransferBytes) {
      queue.encoder().upload(rangeOf(memory, offset + done, std::min(kTransferBytes, bytes - done)),
                             static_cast<const std::byte *>(data) + done);
      queue.submitIfDue(false);
    }
  }

  void read(Memory &memory, std::uint64_t offset, void *data, std::uint64_t bytes) override {
    if (!readBack)
      readBack.emplace(device, kTransferBytes, Block::Use::Download);
    for (std::uint64_t done = 0; done < bytes; done += kTransferBytes) {
      std::uint64_t count = std::min(kTransferBytes, bytes - done);
      queue.encoder().download({*readBack->buffer, 0, count},
                               rangeOf(memory, offset + done, count));
      queue.finish();
      std::memcpy(static_cast<std::byte *>(data) + done, readBack->mapped, count);
    }
  }

  void copy(const Copy &copy) override { enqueue(copy); }
  void fill(const Fill &fill) override { enqueue(fill); }
  void dispatch(const Dispatch &dispatch) override { enqueue(dispatch); }
  void finish() override { queue.finish(); }

  std::unique_ptr<Executable> load(const Signature &signature, const Variant &variant) override {
    // A software driver runs up to 16 threads at once, as SIMD lanes.
    if (info.kind == DeviceInfo::Kind::Software)
      checkStack(signature, variant.layout.localBytes, 16);
    auto pipeline = std::make_shared<Pipeline>(device, signature, variant);
    // Code that was compiled without `loop-limit` has no assertion to find that out.
    if (pipeline->hasLoops && device.adapter->mayCutLoopsShort && variant.layout.messages.empty() &&
        !hasWarnedOfLoops) {
      hasWarnedOfLoops = true;
      messages(KC_MESSAGE_WARNING,
               format("'{}' has loops, and this version of Mesa's software Vulkan driver may "
                      "silently end them after 65,535 trips in all; compile it again, with "
                      "the check for that",
                      {signature.instance}));
    }
    return std::make_unique<LoadedPipeline>(queue, std::move(pipeline));
  }

  void startTimer() override {
    if (!device.adapter->timestampBits)
      return Driver::startTimer();
    // From an empty batch, so that both timestamps are likely to be in one submission.
    queue.submit();
    queue.encoder().writeTimestamp(*timestamps, 0);
    isTiming = true;
  }

  double stopTimer() override {
    if (!device.adapter->timestampBits)
      return Driver::stopTimer();
    isTiming = false;
    queue.encoder().writeTimestamp(*timestamps, 1);
    queue.finish();
    std::uint64_t ticks[2];
    vulkan::check(device.vkGetQueryPoolResults(device.handle, *timestamps, 0, 2, sizeof ticks,
                                               ticks, sizeof ticks[0],
                                               VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT),
                  "read the timer");
    std::uint64_t valid = UINT64_MAX >> (64 - device.adapter->timestampBits);
    return static_cast<double>((ticks[1] - ticks[0]) & valid) * device.adapter->secondsPerTick;
  }

  std::unique_ptr<Recording> record(std::span<const Command> commands) override {
    auto encoder = std::make_shared<Encoder>(device);
    // A replay may be queued while the one before still runs.
    encoder->begin(VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT);
    for (const Command &command : commands) {
      if (command.kind == Command::Kind::Dispatch)
        encode(*encoder, command.dispatch);
      else if (command.kind == Command::Kind::Copy)
        encode(*encoder, command.copy);
      else
        encode(*encoder, command.fill);
    }
    encoder->end();
    return std::make_unique<RecordedCommands>(queue, std::move(encoder));
  }

  void replay(Recording &recording, std::span<const Command>) override {
    queue.submit(static_cast<RecordedCommands &>(recording).object->handle());
  }

private:
  std::shared_ptr<Block> allocateBlock(VkDeviceSize bytes) {
    try {
      return std::make_shared<Block>(device, bytes, Block::Use::Device);
    } catch (const Error &error) {
      if (error.status != KC_ERROR_OUT_OF_MEMORY)
        throw;
    }
    // Freed buffers may only be waiting for the queue.
    queue.finish();
    return std::make_shared<Block>(device, bytes, Block::Use::Device);
  }

  static void encode(Encoder &encoder, const Copy &copy) {
    encoder.copy(rangeOf(*copy.to, copy.toOffset, copy.bytes),
                 rangeOf(*copy.from, copy.fromOffset, copy.bytes));
  }

  static void encode(Encoder &encoder, const Fill &fill) {
    encoder.fill(rangeOf(*fill.memory, fill.offset, fill.bytes), fill.pattern);
  }

  void encode(Encoder &encoder, const Dispatch &dispatch) {
    accesses.clear();
    for (const Binding &binding : dispatch.bindings)
      accesses.push_back(
          {rangeOf(*binding.memory, binding.offset, binding.bytes), binding.isWritten});
    encoder.dispatch(*static_cast<LoadedPipeline &>(*dispatch.executable).object, accesses,
                     dispatch.words, dispatch.groups);
  }

  template <class Work>
  void enqueue(const Work &work) {
    encode(queue.encoder(), work);
    queue.submitIfDue(!isTiming);
  }

  vulkan::Device device;
  MessageSink messages;
  vulkan::Owned<VkQueryPool> timestamps;
  SlotPool slots{device};
  std::optional<Block> readBack;
  /// After all that it may be using, so that it is destroyed, and waits, first.
  Queue queue{device};
  std::vector<Access> accesses;
  bool isTiming = false;
  bool hasWarnedOfLoops = false;
};

std::vector<DeviceInfo> list() {
  std::vector<DeviceInfo> devices;
  for (const std::unique_ptr<vulkan::Adapter> &adapter : vulkan::findAdapters())
    devices.push_back(adapter->info);
  return devices;
}

std::unique_ptr<Driver> open(unsigned index, const Options &options) {
  std::vector<std::unique_ptr<vulkan::Adapter>> adapters = vulkan::findAdapters();
  checkDeviceIndex(index, adapters.size());
  return std::make_unique<VulkanDriver>(std::move(adapters[index]), options);
}

} // namespace

static constinit VendorLibrary vendorLibrary{.hangsAtExitInChild = true};

const DriverFactory kVulkanDriver = {"vulkan", list, open, &vendorLibrary};

} // namespace kernelc
