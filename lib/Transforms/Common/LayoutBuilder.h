// Adds to a kernel's layout while a pass runs. Until finishLayout, the kernel keeps one argument
// for each parameter, and the layout may list words that nothing reads any more.

#pragma once

#include "kernelc/IR/Builder.h"
#include "kernelc/IR/ModuleInfo.h"

namespace kernelc {

class LayoutBuilder {
public:
  explicit LayoutBuilder(kc::KernelOp kernel) : layout(layoutOf(kernel)), kernel(kernel) {}

  /// Reads a word of the parameter block.
  mlir::Value read(Builder &b, Word word) {
    auto found = llvm::find(layout.words, word);
    auto index = uint32_t(found - layout.words.begin());
    if (found == layout.words.end())
      layout.words.push_back(word);
    return b.make<kc::WordOp>(b.getI32Type(), index);
  }

  void commit() { setLayout(kernel, layout); }

  Layout layout;

private:
  kc::KernelOp kernel;
};

} // namespace kernelc
