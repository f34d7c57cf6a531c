// The wasm, webgpu and webgl drivers. Each forwards its calls to a Node process of its own, where
// the devices of runtime/Web do the work and the buffers stay.

#include "Protocol.h"
#include "System/HostProcess.h"

#include "kernelc/Drivers/Driver.h"

#include <algorithm>
#include <charconv>
#include <mutex>

namespace kernelc::bridge {
namespace {

/// Transfers go in pieces, so that neither side holds a second copy of a large buffer.
constexpr std::uint64_t kWritePieceBytes = 1 << 20;
constexpr std::uint64_t kReadPieceBytes = 16 << 20;
/// An allocation this large is waited for, so that it is the call that fails.
constexpr std::uint64_t kCheckedAllocationBytes = 1 << 20;

class Connection {
public:
  Connection(const std::string &device, unsigned threads)
      : host({device, std::to_string(threads)}) {}

  void post(Message &message) {
    dropOwedReply();
    if (!batching) {
      host.send(message.finish());
      return;
    }
    batch += message.finish();
    if (batch.size() >= kWritePieceBytes)
      host.send(std::exchange(batch, {}));
  }

  /// Holds messages back until the next call, so that the host gets them without gaps.
  void startBatch() { batching = true; }

  void call(Message &message, void *reply, std::uint64_t bytes) {
    dropOwedReply();
    batching = false;
    host.send(std::exchange(batch, {}).append(message.finish()));
    if (awaitReply() != bytes)
      throw Error(KC_ERROR_DEVICE, "the device's Node host sent a reply of the wrong size");
    host.receive(reply, bytes);
  }

  std::string awaitText() { return receiveText(awaitReply()); }

  std::uint64_t newId() { return ++lastId; }

  void release(std::uint64_t id) noexcept {
    try {
      Message message(Request::Free);
      if (isReplyOwed)
        batch += message.u64(id).finish();
      else
        post(message.u64(id));
    } catch (const std::exception &) { // NOLINT(bugprone-empty-catch): a dead host holds nothing.
    }
  }

private:
  /// The host still answers a call that was interrupted.
  void dropOwedReply() {
    if (isReplyOwed)
      awaitText();
  }

  /// Returns the size of the payload, which is still to be received.
  std::uint32_t awaitReply() {
    isReplyOwed = true;
    host.awaitData();
    isReplyOwed = false;
    Header header;
    host.receive(&header, sizeof header);
    if (header.code != KC_OK)
      throw Error(static_cast<kc_status>(header.code), receiveText(header.bytes));
    return header.bytes;
  }

  std::string receiveText(std::uint32_t bytes) {
    std::string text(bytes, '\0');
    host.receive(text.data(), bytes);
    return text;
  }

  HostProcess host;
  std::string batch;
  bool batching = false;
  bool isReplyOwed = false;
  std::uint64_t lastId = 0;
};

/// An object that lives in the host.
template <typename Base>
struct Remote final : Base {
  explicit Remote(Connection &connection) : connection(connection), id(connection.newId()) {}
  Remote(const Remote &) = delete;
  Remote &operator=(const Remote &) = delete;
  ~Remote() override { connection.release(id); }

  Connection &connection;
  std::uint64_t id;
};

template <typename Base>
std::uint64_t idOf(const Base *object) {
  return static_cast<const Remote<Base> *>(object)->id;
}

void encode(Message &message, const Command &command) {
  message.u32(static_cast<std::uint32_t>(command.kind));
  const auto &[kind, dispatch, copy, fill] = command;
  switch (kind) {
  case Command::Kind::Dispatch:
    message.u64(idOf(dispatch.executable)).u32(dispatch.bindings.size());
    for (const Binding &binding : dispatch.bindings)
      message.u64(idOf(binding.memory)).u64(binding.offset).u64(binding.bytes);
    message.u32(dispatch.words.size());
    for (std::uint32_t word : dispatch.words)
      message.u32(word);
    for (std::uint32_t count : dispatch.groups)
      message.u32(count);
    break;
  case Command::Kind::Copy:
    message.u64(idOf(copy.to)).u64(copy.toOffset);
    message.u64(idOf(copy.from)).u64(copy.fromOffset).u64(copy.bytes);
    break;
  case Command::Kind::Fill:
    message.u64(idOf(fill.memory)).u64(fill.offset).u64(fill.bytes).u32(fill.pattern);
    break;
  }
}

DeviceInfo readGreeting(std::string_view text) {
  auto line = [&] {
    std::string result(text.substr(0, text.find('\n')));
    text.remove_prefix(std::min(result.size() + 1, text.size()));
    return result;
  };
  auto number = [&] {
    std::string digits = line();
    std::uint64_t value = 0;
    std::from_chars(digits.data(), digits.data() + digits.size(), value);
    return value;
  };
  if (number() != kProtocolVersion)
    throw Error(KC_ERROR_NO_DEVICE, "host.mjs belongs to another version of kernelc");

  DeviceInfo info;
  bool isSoftware = number() != 0;
  info.exclusiveWrites = number() != 0;
  Limits &limits = info.capabilities.limits;
  for (std::uint32_t *limit : {&limits.groupSize, &limits.sharedBytes, &limits.buffers,
                               &limits.bindingAlignment, &limits.simdBytes})
    *limit = number();
  info.maxGroups.fill(number());
  info.maxBindingBytes = number();
  info.capabilities.target = line();
  info.description = line();
  while (!text.empty())
    if (std::optional<Capability> feature = findCapability(line()))
      info.capabilities.features.insert(*feature);
  // WebGPU does not tell the kinds of GPU apart, and a native API is the better way to either.
  info.kind = isSoftware              ? DeviceInfo::Kind::Software
              : limits.simdBytes != 0 ? DeviceInfo::Kind::Processor
                                      : DeviceInfo::Kind::IntegratedGPU;
  return info;
}

class BridgeDriver final : public Driver {
public:
  BridgeDriver(const std::string &device, unsigned threads) : connection(device, threads) {
    try {
      info = readGreeting(connection.awaitText());
    } catch (const Error &error) {
      throw Error(KC_ERROR_NO_DEVICE, error.what());
    }
  }

  std::unique_ptr<Memory> allocate(std::uint64_t bytes) override {
    auto memory = std::make_unique<Remote<Memory>>(connection);
    connection.post(Message(Request::Allocate).u64(memory->id).u64(bytes));
    if (bytes >= kCheckedAllocationBytes)
      finish();
    return memory;
  }

  void write(Memory &memory, std::uint64_t offset, const void *data, std::uint64_t bytes) override {
    std::string_view source(static_cast<const char *>(data), bytes);
    for (std::uint64_t done = 0; done < bytes;) {
      // Pieces end on aligned addresses, since WebGPU needs extra work for any others.
      std::string_view piece =
          source.substr(done, kWritePieceBytes - (offset + done) % kWritePieceBytes);
      connection.post(Message(Request::Write).u64(idOf(&memory)).u64(offset + done).string(piece));
      done += piece.size();
    }
  }

  void read(Memory &memory, std::uint64_t offset, void *data, std::uint64_t bytes) override {
    for (std::uint64_t done = 0; done < bytes; done += kReadPieceBytes) {
      std::uint64_t piece = std::min(bytes - done, kReadPieceBytes);
      connection.call(Message(Request::Read).u64(idOf(&memory)).u64(offset + done).u64(piece),
                      static_cast<char *>(data) + done, piece);
    }
  }

  void copy(const Copy &copy) override { submit({.kind = Command::Kind::Copy, .copy = copy}); }
  void fill(const Fill &fill) override { submit({.kind = Command::Kind::Fill, .fill = fill}); }
  void dispatch(const Dispatch &dispatch) override { submit({.dispatch = dispatch}); }

  std::unique_ptr<Executable> load(const Signature &signature, const Variant &variant) override {
    auto executable = std::make_unique<Remote<Executable>>(connection);
    const Layout &layout = variant.layout;
    Message message(Request::Load);
    message.u64(executable->id).string(signature.instance).string(variant.entry);
    message.string(variant.code).u32(layout.bindings.size());
    for (std::uint32_t parameter : layout.bindings)
      message.u32(parameter == Layout::kLogBinding ||
                  signature.parameters[parameter].kind == Parameter::Kind::MutableBuffer);
    connection.post(message.u32(layout.words.size()).u32(layout.sharedBytes));
    finish();
    return executable;
  }

  void finish() override {
    Message message(Request::Finish);
    connection.call(message, nullptr, 0);
  }

  void startTimer() override {
    Message message(Request::StartTimer);
    connection.startBatch();
    connection.post(message);
  }

  double stopTimer() override {
    Message message(Request::StopTimer);
    double seconds = 0;
    connection.call(message, &seconds, sizeof seconds);
    return seconds;
  }

  std::unique_ptr<Recording> record(std::span<const Command> commands) override {
    auto recording = std::make_unique<Remote<Recording>>(connection);
    Message message(Request::Record);
    message.u64(recording->id).u32(commands.size());
    for (const Command &command : commands)
      encode(message, command);
    connection.post(message);
    return recording;
  }

  void replay(Recording &recording, std::span<const Command>) override {
    connection.post(Message(Request::Replay).u64(idOf(&recording)));
  }

private:
  void submit(const Command &command) {
    Message message(Request::Submit);
    encode(message, command);
    connection.post(message);
  }

  Connection connection;
};

template <const DriverFactory &Factory>
std::unique_ptr<Driver> open(unsigned index, const Options &options) {
  if (index != 0)
    throw Error(KC_ERROR_NO_DEVICE, std::string(Factory.name) + " has only one device");
  return std::make_unique<BridgeDriver>(Factory.name, options.threads);
}

/// Asking starts a host, so a successful answer is kept.
template <const DriverFactory &Factory>
std::vector<DeviceInfo> list() {
  static std::mutex mutex;
  static std::vector<DeviceInfo> devices;
  std::scoped_lock lock(mutex);
  if (devices.empty())
    devices.push_back(BridgeDriver(Factory.name, 0).info);
  return devices;
}

/// Looking for devices should not start a browser.
std::vector<DeviceInfo> listNothing() {
  throw Error(KC_ERROR_NO_DEVICE, "it starts headless Chromium, so it is used only when named");
}

} // namespace
} // namespace kernelc::bridge

namespace kernelc {

const DriverFactory kWasmDriver = {.name = "wasm",
                                   .list = bridge::list<kWasmDriver>,
                                   .open = bridge::open<kWasmDriver>,
                                   .isProcessor = true};
const DriverFactory kWebGPUDriver = {"webgpu", bridge::list<kWebGPUDriver>,
                                     bridge::open<kWebGPUDriver>};
const DriverFactory kWebGLDriver = {"webgl", bridge::listNothing, bridge::open<kWebGLDriver>};

} // namespace kernelc
