#include "Log.h"

#include "ABI/Support.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <tuple>

namespace kernelc {
namespace {

constexpr std::size_t kHeaderWords = 2;
constexpr std::size_t kCapacity = kLogBytes / 4 - kHeaderWords;

/// The message's number, global_id, then the values.
using Record = const std::uint32_t *;
constexpr std::size_t kFirstValue = 4;

std::size_t wordsOf(Scalar type) { return infoOf(type).bits == 64 ? 2 : 1; }

std::size_t wordsOf(const Message &message) {
  std::size_t words = kFirstValue;
  for (Scalar type : message.values)
    words += wordsOf(type);
  return words;
}

template <class T>
std::string shortest(T number) {
  char text[32];
  return {text, std::to_chars(text, std::end(text), number).ptr};
}

std::string formatValue(Scalar type, const std::uint32_t *words) {
  const ScalarInfo &info = infoOf(type);
  bool isWide = info.bits == 64;
  std::uint64_t bits = words[0] | (isWide ? std::uint64_t{words[1]} << 32 : 0);
  if (type == Scalar::Bool)
    return bits ? "true" : "false";
  if (info.isFloat())
    return isWide ? shortest(std::bit_cast<double>(bits)) : shortest(std::bit_cast<float>(*words));
  if (info.isSigned)
    return toString(isWide ? static_cast<std::int64_t>(bits) : static_cast<std::int32_t>(bits));
  return toString(bits);
}

/// Without a record, the values are unknown.
std::string formatMessage(const Message &message, Record record) {
  std::string text;
  std::size_t value = 0;
  std::size_t word = kFirstValue;
  for (std::string_view rest = message.format; !rest.empty();) {
    if (rest.starts_with("{}") && value < message.values.size()) {
      text += record ? formatValue(message.values[value], record + word) : "?";
      word += wordsOf(message.values[value++]);
      rest.remove_prefix(2);
    } else {
      text += rest[0];
      rest.remove_prefix(rest.starts_with("{{") || rest.starts_with("}}") ? 2 : 1);
    }
  }
  return text;
}

[[noreturn]] void failAssertion(const Message &message, Record record) {
  std::string text = "assertion failed";
  if (record)
    text += format(" in work-item ({}, {}, {})", {record[1], record[2], record[3]});
  if (!message.format.empty())
    text += ": " + formatMessage(message, record);
  throw Error::at(KC_ERROR_CHECK, message.location, text);
}

} // namespace

void reportLog(Driver &driver, Memory &log, const Layout &layout, const MessageSink &sink) {
  std::uint32_t header[kHeaderWords];
  driver.read(log, 0, header, sizeof header);
  auto [claimed, failed] = header;

  std::vector<std::uint32_t> words(std::min<std::size_t>(claimed, kCapacity));
  if (!words.empty())
    driver.read(log, sizeof header, words.data(), words.size() * 4);

  // Where a record was dropped, the end of the log holds stale words.
  std::size_t doubtful = 0;
  if (claimed > kCapacity)
    for (const Message &message : layout.messages)
      doubtful = std::max(doubtful, wordsOf(message));

  std::vector<Record> records;
  for (std::size_t at = 0; at + doubtful < words.size() && words[at] < layout.messages.size();) {
    Record record = &words[at];
    at += wordsOf(layout.messages[*record]);
    if (at <= words.size())
      records.push_back(record);
  }
  std::ranges::sort(records, {}, [](Record r) { return std::tuple(r[3], r[2], r[1], r); });

  Record firstFailure = nullptr;
  for (Record record : records) {
    const Message &message = layout.messages[*record];
    if (!message.isAssertion)
      sink(KC_MESSAGE_PRINT, formatMessage(message, record));
    else if (!firstFailure)
      firstFailure = record;
  }
  if (claimed > kCapacity)
    sink(KC_MESSAGE_WARNING, "a launch printed more than its log of 1 MiB holds; the rest is lost");
  if (firstFailure)
    failAssertion(layout.messages[*firstFailure], firstFailure);
  if (failed && failed <= layout.messages.size())
    failAssertion(layout.messages[failed - 1], nullptr);
}

} // namespace kernelc
