// The comment that opens text output, and tells someone with their own engine how to launch it.

#pragma once

#include "kernelc/IR/ModuleInfo.h"

namespace kernelc {

/// A name for each of the layout's bindings and words, such as "x" and "x_len". They come from the
/// user's names, so they may be keywords of the target or repeat.
std::vector<std::string> bindingNames(kc::KernelOp kernel);
std::vector<std::string> wordNames(kc::KernelOp kernel);

/// How one API passes the arguments.
struct LaunchStyle {
  /// Completes "Buffers, as …".
  std::string bindings;
  /// Completes "32-bit words, as …".
  std::string words;
  /// Further lines.
  std::vector<std::string> notes;
};

/// Lines of comment, in printable ASCII whatever the source held.
std::string launchComment(kc::KernelOp kernel, const LaunchStyle &style,
                          llvm::StringRef marker = "//");

} // namespace kernelc
