// The messages between a bridge driver and its Node host, whose side is server.ts.
//
// Each is two little-endian u32 and a payload: a Request, or from the host a kc_status, and then
// the payload's size. A failure's payload is its message. The host speaks first, with the lines
// that Drivers.cpp reads as a DeviceInfo. After that only Read, StopTimer and Finish have replies,
// so launches and uploads stream without waiting, and their failures come with the next reply.
// The driver numbers the objects for the same reason.

#pragma once

#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

namespace kernelc::bridge {

constexpr std::uint64_t kProtocolVersion = 1;

/// Ids, offsets and sizes are u64. A list or a string follows its u32 length.
enum class Request : std::uint8_t {
  Allocate,   ///< id, size
  Free,       ///< id
  Write,      ///< id, offset, string
  Read,       ///< id, offset, size. Reply: the bytes.
  Load,       ///< id, name, entry, code, list of u32 "is written", u32 words, u32 shared bytes
  Submit,     ///< A command: its u32 Command::Kind, and its fields in order
  Record,     ///< id, list of commands
  Replay,     ///< id
  StartTimer, ///< Nothing
  StopTimer,  ///< Nothing. Reply: f64 seconds.
  Finish,     ///< Nothing. Reply: nothing.
};

struct Header {
  std::uint32_t code = 0;
  std::uint32_t bytes = 0;
};

class Message {
public:
  explicit Message(Request request) { u32(static_cast<std::uint32_t>(request)).u32(0); }

  Message &u32(std::uint32_t value) { return append(&value, sizeof value); }
  Message &u64(std::uint64_t value) { return append(&value, sizeof value); }
  Message &string(std::string_view text) {
    return u32(text.size()).append(text.data(), text.size());
  }

  std::string_view finish() {
    auto payload = static_cast<std::uint32_t>(data.size() - sizeof(Header));
    std::memcpy(&data[sizeof(Header::code)], &payload, sizeof payload);
    return data;
  }

private:
  Message &append(const void *bytes, std::size_t size) {
    data.append(static_cast<const char *>(bytes), size);
    return *this;
  }

  std::string data;
};

} // namespace kernelc::bridge
