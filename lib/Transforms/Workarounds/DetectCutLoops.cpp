// Mesa's software drivers before version 26 give a shader 65,535 loop iterations in all. After
// that, every loop ends after one iteration, and nothing says so. So a kernel ends with a loop of
// two or three iterations, and fails an assertion if that one is cut short.
// Needs: `loop-limit`, or it does nothing; numbers lowered.  Leaves: the log as the last argument.

#include "Common/LayoutBuilder.h"
#include "Common/Log.h"
#include "kernelc/IR/Loops.h"
#include "kernelc/Transforms/Workarounds.h"

using namespace mlir;

namespace kernelc {

LogicalResult detectCutLoops(ModuleOp module) {
  if (!capabilitiesOf(module).has(Feature::LoopLimit))
    return success();
  // A tail loop has a few iterations at most.
  WalkResult search = module.walk([](Operation *op) {
    bool mayBeLong = isa<scf::ForOp, scf::WhileOp>(op) && !op->hasAttr(kTailAttr);
    return mayBeLong ? WalkResult::interrupt() : WalkResult::advance();
  });
  if (!search.wasInterrupted())
    return success();

  kc::KernelOp kernel = kernelOf(module);
  LayoutBuilder words(kernel);
  Builder b(kernel);
  b.setInsertionPointToEnd(kernel.getBody());
  // The driver would unroll a loop with constant bounds.
  Value expected = b.add(b.bitAnd(words.read(b, {Word::Source::Grid, 0}), b.i32(1)), b.i32(2));
  Value counted = b.forRange(b.i32(0), expected, b.i32(0), [&](Value, ValueRange count) {
                     return Values{b.add(count.front(), b.i32(1))};
                   }).front();
  std::vector<Message> &messages = words.layout.messages;
  messages.push_back({.isAssertion = true,
                      .location = placeOf(kernel.getLoc()),
                      .format = "this driver ends a kernel's loops after 65,535 iterations in "
                                "all, with those inside software arithmetic, so the results are "
                                "wrong; use Mesa 26, or another device"});
  b.ifThen(b.ne(counted, expected), [&] {
    b.store(
        b.i32(messages.size()),
        {.memory = logOf(kernel), .indices = {b.i32(kFailureWord)}, .strides = {32}, .align = 32});
  });
  words.commit();
  return success();
}

} // namespace kernelc
