// What a kc_options holds; kernelc.h says which call reads which.

#pragma once

#include "kernelc/ABI/Messages.h"
#include "kernelc/ABI/Program.h"
#include "kernelc/kernelc.h"

#include <map>

namespace kernelc {

/// A message as the C API shows it.
class MessageInfo {
public:
  MessageInfo(std::string_view text, const std::optional<Headline> &headline);

  /// Points into this object.
  kc_message_info view() const {
    return {text.c_str(), isDiagnostic, first.location.c_str(), first.summary.c_str()};
  }

private:
  std::string text;
  bool isDiagnostic;
  Headline first;
};

struct MessageSink {
  kc_message_handler handler = nullptr;
  void *user = nullptr;
  /// At most one of the two handlers is set.
  kc_message_info_handler infoHandler = nullptr;

  bool isSet() const { return handler || infoHandler; }
  /// With a `headline`, the text is whole diagnostics.
  void operator()(kc_message_kind kind, const std::string &text,
                  const std::optional<Headline> &headline = {}) const;
  bool operator==(const MessageSink &) const = default;
};

struct Options {
  std::map<std::string, std::string> definitions;
  std::optional<FloatMode> mode;
  bool remarks = false;
  std::vector<std::string> includeFolders;
  /// If not, only std/ can be imported.
  bool fileImports = true;
  bool diskCache = true;

  std::string arch;
  /// Pass each to Capabilities::remove().
  std::vector<Feature> without;
  bool check = false;
  /// 0 is one for each core.
  unsigned threads = 0;
  std::optional<double> tolerance;

  MessageSink messages;
};

} // namespace kernelc
