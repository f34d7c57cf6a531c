// The default behaviour of drivers, and memory for those that run on the host.

#include "kernelc/Drivers/Driver.h"

#include "System/System.h"

#include <algorithm>
#include <bit>
#include <cstdio>
#include <cstring>

namespace kernelc {
namespace {

static_assert(std::endian::native == std::endian::little, "buffers and bundles are little-endian");

struct HostAllocation : Memory {
  explicit HostAllocation(std::uint64_t bytes) : storage(bytes) {
    address = reinterpret_cast<std::uintptr_t>(storage.data());
  }

  HostMemory storage;
};

std::byte *at(const Memory &memory, std::uint64_t offset) {
  return reinterpret_cast<std::byte *>(memory.address + offset);
}

} // namespace

MessageInfo::MessageInfo(std::string_view text, const std::optional<Headline> &headline)
    : text(text), isDiagnostic(headline.has_value()),
      first(headline.value_or(Headline{.summary = this->text})) {
  first.summary.resize(std::min(first.summary.find('\n'), first.summary.size()));
}

void MessageSink::operator()(kc_message_kind kind, const std::string &text,
                             const std::optional<Headline> &headline) const {
  if (infoHandler) {
    const MessageInfo info(text, headline);
    const kc_message_info view = info.view();
    infoHandler(kind, &view, user);
  } else if (handler) {
    handler(kind, text.c_str(), user);
  } else if (kind == KC_MESSAGE_PRINT) {
    std::puts(text.c_str());
  }
}

void Driver::startTimer() {
  finish();
  timerStart = std::chrono::steady_clock::now();
}

double Driver::stopTimer() {
  finish();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - timerStart).count();
}

std::unique_ptr<Recording> Driver::record(std::span<const Command>) {
  return std::make_unique<Recording>();
}

void Driver::replay(Recording &, std::span<const Command> commands) {
  for (const Command &command : commands) {
    switch (command.kind) {
    case Command::Kind::Dispatch:
      dispatch(command.dispatch);
      break;
    case Command::Kind::Copy:
      copy(command.copy);
      break;
    case Command::Kind::Fill:
      fill(command.fill);
      break;
    }
  }
}

void Driver::setStream(void *) {
  throw Error(KC_ERROR_UNSUPPORTED, "only a cuda device can use the caller's stream");
}

std::unique_ptr<Memory> HostDriver::allocate(std::uint64_t bytes) {
  return std::make_unique<HostAllocation>(bytes);
}

// The caller's pointer may be into the buffer itself, through kc_buffer_address().
void HostDriver::write(Memory &memory, std::uint64_t offset, const void *data,
                       std::uint64_t bytes) {
  std::memmove(at(memory, offset), data, bytes);
}

void HostDriver::read(Memory &memory, std::uint64_t offset, void *data, std::uint64_t bytes) {
  std::memmove(data, at(memory, offset), bytes);
}

void HostDriver::copy(const Copy &copy) {
  std::memcpy(at(*copy.to, copy.toOffset), at(*copy.from, copy.fromOffset), copy.bytes);
}

void HostDriver::fill(const Fill &fill) {
  std::byte *to = at(*fill.memory, fill.offset);
  if (fill.pattern == std::rotr(fill.pattern, 8)) {
    std::memset(to, static_cast<std::uint8_t>(fill.pattern), fill.bytes);
    return;
  }
  std::uint32_t block[256];
  std::ranges::fill(block, std::rotr(fill.pattern, static_cast<int>(fill.offset % 4 * 8)));
  for (std::uint64_t done = 0; done < fill.bytes; done += sizeof block)
    std::memcpy(to + done, block, std::min<std::uint64_t>(sizeof block, fill.bytes - done));
}

} // namespace kernelc
