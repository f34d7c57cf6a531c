// Keeps only the bindings and words that the code uses, and puts the words in a readable order.
// Needs: parameters lowered, dead code removed.  Leaves: no kc.length; one argument per binding.

#include "Common/LayoutBuilder.h"
#include "Common/Regions.h"
#include "kernelc/IR/Refusal.h"
#include "kernelc/Transforms/Lowering.h"

using namespace mlir;

namespace kernelc {

/// Each parameter's words in turn, then the grid's.
static auto rankOf(const Word &word) {
  bool isOfGrid = word.source == Word::Source::Grid || word.source == Word::Source::GroupBase;
  return std::tuple(isOfGrid ? int(word.source) : 0, word.index, word.source, word.part);
}

static void collectWords(LaunchExpr &expression, SmallVectorImpl<LaunchExpr *> &leaves) {
  if (expression.op == LaunchOp::Param)
    leaves.push_back(&expression);
  for (LaunchExpr &operand : expression.operands)
    collectWords(operand, leaves);
}

/// `opaque` needs a bit that is always 0, though no compiler can know it: the top one of a view's
/// offset. A kernel with no buffers takes it from the first layer of its dispatch.
static Word wordWithZeroTopBit(ArrayRef<Word> used, ArrayRef<Parameter> parameters) {
  const Word *offset =
      llvm::find_if(used, [](const Word &word) { return word.source == Word::Source::Offset; });
  if (offset != used.end())
    return *offset;
  const Parameter *buffer = llvm::find_if(parameters, std::mem_fn(&Parameter::isBuffer));
  if (buffer != parameters.end())
    return {Word::Source::Offset, uint32_t(buffer - parameters.begin())};
  return {Word::Source::GroupBase, 2};
}

LogicalResult finishLayout(ModuleOp module) {
  kc::KernelOp kernel = kernelOf(module);
  const Capabilities &capabilities = capabilitiesOf(module);
  const std::vector<Parameter> &parameters = signatureOf(kernel).parameters;
  LayoutBuilder builder(kernel);
  Layout &layout = builder.layout;
  for (kc::LengthOp length : collect<kc::LengthOp>(kernel)) {
    Builder b(length);
    uint32_t parameter = cast<BlockArgument>(length.getBuffer()).getArgNumber();
    replace(length, builder.read(b, {Word::Source::Length, parameter}));
  }

  SmallVector<kc::WordOp> reads = collect<kc::WordOp>(kernel);
  std::vector<Word> used;
  for (kc::WordOp read : reads)
    used.push_back(layout.words[read.getIndex()]);
  SmallVector<LaunchExpr *> leaves;
  for (TensorMap &tensor : layout.tensors)
    for (LaunchExpr *expression : {&tensor.start, &tensor.rows, &tensor.columns, &tensor.stride})
      collectWords(*expression, leaves);
  for (const LaunchExpr *leaf : leaves)
    used.push_back(layout.words[leaf->value]);
  if (llvm::any_of(collect<kc::MathOp>(module),
                   [](kc::MathOp op) { return op.getKind() == kc::MathKind::opaque; }))
    used.push_back(wordWithZeroTopBit(used, parameters));
  llvm::sort(used, [](const Word &a, const Word &b) { return rankOf(a) < rankOf(b); });
  used.erase(llvm::unique(used), used.end());
  for (kc::WordOp read : reads)
    read.setIndex(llvm::find(used, layout.words[read.getIndex()]) - used.begin());
  for (LaunchExpr *leaf : leaves)
    leaf->value = llvm::find(used, layout.words[leaf->value]) - used.begin();
  layout.words = used;

  auto isUnused = [&](BlockArgument argument) {
    return argument.use_empty() &&
           !llvm::is_contained(llvm::map_range(layout.tensors, std::mem_fn(&TensorMap::parameter)),
                               argument.getArgNumber());
  };
  llvm::BitVector unused;
  for (BlockArgument argument : kernel.getBody()->getArguments()) {
    unsigned index = argument.getArgNumber();
    if (index < parameters.size())
      setName(argument, parameters[index].name);
    unused.push_back(isUnused(argument));
    if (!unused.back())
      layout.bindings.push_back(index < parameters.size() ? index : Layout::kLogBinding);
  }
  kernel.getBody()->eraseArguments(unused);
  kernel->removeAttr("kc.owned");
  if (!capabilities.has(Feature::Serial)) {
    layout.localBytes = std::min<uint64_t>(localBytesOf(module), UINT32_MAX);
    for (kc::AllocOp array : kernel.getBody()->getOps<kc::AllocOp>())
      if (array.getType().getSpace() == kc::Space::local && !nameOf(array).empty())
        emitRemark(array.getLoc(), "'") << nameOf(array)
                                        << "' is in memory, not in registers: it is large, or an "
                                           "index into it is not a constant";
  }
  builder.commit();

  uint32_t limit = capabilities.limits.buffers;
  if (layout.bindings.size() > limit)
    return emitRefusal(kernel.getLoc(), "this kernel uses ")
           << layout.bindings.size() << " buffers, but the device's limit is " << limit;
  return success();
}

} // namespace kernelc
