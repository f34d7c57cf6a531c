#include "kernelc/Sema/Tree.h"

namespace kernelc::sema {

const Node *NodeArena::add(Node node) {
  node.id = count++;
  node.operands = arena.copy(node.operands);
  node.isConstant =
      node.kind == Node::Kind::Constant ||
      (node.kind == Node::Kind::Aggregate &&
       llvm::all_of(node.operands, [](const Node *part) { return part->isConstant; }));
  return arena.make(node);
}

const Node *NodeArena::constant(Type type, ArrayRef<std::uint64_t> lanes) {
  auto mask = llvm::maskTrailingOnes<std::uint64_t>(type->isBool() ? 1 : type->laneBits());
  SmallVector<std::uint64_t, 16> bits;
  for (size_t lane = 0; lane < type->count; ++lane)
    bits.push_back(lanes[lanes.size() == 1 ? 0 : lane] & mask);
  return add({.kind = Node::Kind::Constant, .type = type, .lanes = arena.copy(bits)});
}

} // namespace kernelc::sema
