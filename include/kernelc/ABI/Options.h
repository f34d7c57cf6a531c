// What a kc_options holds; kernelc.h says which call reads which.

#pragma once

#include "kernelc/ABI/Program.h"
#include "kernelc/kernelc.h"

#include <map>

namespace kernelc {

struct MessageSink {
  kc_message_handler handler = nullptr;
  void *user = nullptr;

  void operator()(kc_message_kind kind, const std::string &text) const;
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
