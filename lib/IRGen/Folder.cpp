#include "Folder.h"

#include "Nodes.h"
#include "kernelc/IR/Constants.h"
#include "kernelc/IR/MathKinds.h"

namespace kernelc::irgen {

Folder::Folder(Emitter &emitter, bool isLibrary)
    : e(emitter), scratch(e.builder.make<kc::FuncOp>("constants")),
      routine(e.newRoutine(&scratch->getRegion().emplaceBlock())) {
  routine.isConstant = true;
  routine.mathFunctions = isLibrary ? nullptr : &mathFunctions;
}

const Node *Folder::evaluate(const Node &node, FloatMode mode) {
  Frame frame{.calls = e.reporter.calls ? *e.reporter.calls : CallStack(), .mode = toMode(mode)};
  Emitter::Entry inFrame(e, frame);
  Emitter::Redirection inScratch(e, routine);
  llvm::SaveAndRestore isInConstant(e.budget.isInConstant, true);
  unsigned errorsBefore = e.reporter.errorCount();
  Operand result = emit(e, node);
  if (e.reporter.errorCount() != errorsBefore)
    throw Failure();
  return result.isConstant() ? toNode(result) : nullptr;
}

const Node *Folder::toNode(const Operand &constant) {
  if (const Node *known = aggregates.lookup(constant.list))
    return known;
  const Node *node = nullptr;
  if (constant.type->isAggregate()) {
    auto parts = llvm::map_to_vector(constant.list->parts,
                                     [&](const Operand &part) { return toNode(part); });
    node = aggregates[constant.list] = e.nodes.add({Node::Kind::Aggregate, constant.type, parts});
  } else {
    SmallVector<std::uint64_t> lanes;
    for (const Operand &leaf : leavesOf(constant))
      llvm::append_range(
          lanes, llvm::map_range(lanesOf(leaf.constant), std::mem_fn(&llvm::APInt::getZExtValue)));
    node = e.nodes.constant(constant.type, lanes);
  }
  e.bind(*node, constant);
  return node;
}

std::optional<Intrinsic> Folder::findIntrinsic(StringRef name) const {
  std::optional<kc::MathKind> kind = kc::symbolizeMathKind(name);
  if (!kind)
    return std::nullopt;
  const kc::MathInfo &info = kc::infoOf(*kind);
  bool onEither = kind == kc::MathKind::opaque;
  return Intrinsic{.number = std::uint32_t(*kind),
                   .arity = info.arity,
                   .onIntegers = !info.onFloats || onEither,
                   .onFloats = info.onFloats || onEither,
                   .isPredicate = info.isPredicate,
                   .takesCount = info.takesCount};
}

} // namespace kernelc::irgen
