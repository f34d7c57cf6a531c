// What kernelc-llm throws when its input is at fault.

#ifndef KERNELC_LLM_FAILURE_H
#define KERNELC_LLM_FAILURE_H

#include <stdexcept>
#include <string>
#include <string_view>

namespace kernelc::llm {

struct Failure : std::runtime_error {
  using runtime_error::runtime_error;
};

/// Text from a file, made fit for a message.
inline std::string quote(std::string_view text) {
  constexpr std::size_t kLongest = 80;
  std::string result = "'";
  for (char c : text.substr(0, kLongest))
    result += c >= ' ' && c <= '~' ? c : '?';
  return result + (text.size() > kLongest ? "...'" : "'");
}

} // namespace kernelc::llm

#endif
