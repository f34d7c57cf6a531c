#include "ComputedTile.h"

#include "Common/Cost.h"
#include "Common/Regions.h"
#include "WidenMap.h"

using namespace mlir;

namespace kernelc::tiles {
namespace {

unsigned turnsOf(kc::TileMapOp map, unsigned threads) {
  MatrixType shape(map.getOperand(0));
  return llvm::divideCeil(shape.rows * shape.columns / map.getRun(), threads);
}

bool isWorthUnrolling(kc::TileMapOp map, unsigned threads) {
  constexpr uint64_t kMaxOperations = 8192;
  unsigned turns = turnsOf(map, threads);
  return turns <= kMaxUnrolledTurns && turns * sizeOf(map) <= kMaxOperations;
}

/// The operations of a body that wait for a buffer, and where their results are kept for one run.
struct Fetches {
  explicit Fetches(kc::TileMapOp map) {
    for (Operation &op : *map.getBody())
      if (llvm::any_of(collect<kc::LoadOp>(&op), [&](kc::LoadOp load) {
            auto loop = load->getParentOfType<scf::ForOp>();
            // A loop, such as that of the slow path, waits for its loads anyway.
            return load.getMemory().getType().getSpace() == kc::Space::input &&
                   !(loop && map->isAncestor(loop));
          }))
        for (Value result : op.getResults()) {
          slots.emplace_back(result, bits);
          bits += llvm::alignTo(bitWidth(result.getType()), 32);
          isPossible &= laneBits(result.getType()) != 1 || laneCount(result.getType()) == 1;
          needed.insert(&op);
        }
    for (unsigned next = 0; next < needed.size(); ++next)
      needed[next]->walk([&](Operation *inner) {
        isPossible &= !isa<kc::StoreOp>(inner);
        for (Value operand : inner->getOperands())
          if (Operation *source = operand.getDefiningOp(); source && source->getParentOp() == map)
            needed.insert(source);
      });
  }

  /// Each result, with its offset in bits.
  SmallVector<std::pair<Value, uint64_t>> slots;
  uint64_t bits = 0;
  /// Those operations, and all that they depend on.
  llvm::SetVector<Operation *> needed;
  bool isPossible = true;
};

/// What is narrower than a word is kept as one, so that nothing has to pack it, and wait for it.
Type slotTypeOf(Type type) {
  unsigned bits = bitWidth(type);
  return bits % 32 == 0 || bits < 32
             ? vectorOf(IntegerType::get(type.getContext(), 32), llvm::divideCeil(bits, 32))
             : type;
}

Value toSlot(Builder &b, Value value) {
  Type slot = slotTypeOf(value.getType());
  unsigned bits = bitWidth(value.getType());
  return bits < 32 ? b.resize(b.bitcast(value, b.getIntegerType(bits)), slot)
                   : b.bitcast(value, slot);
}

Value fromSlot(Builder &b, const Address &address, Type type) {
  Value slot = b.load(slotTypeOf(type), address);
  unsigned bits = bitWidth(type);
  return b.bitcast(bits < 32 ? b.resize(slot, b.getIntegerType(bits)) : slot, type);
}

} // namespace

unsigned ComputedTile::bytesAhead(kc::TileMapOp map, unsigned threads) {
  Fetches fetches(map);
  return fetches.isPossible && isWorthUnrolling(map, threads)
             ? turnsOf(map, threads) * fetches.bits / 8
             : 0;
}

/// `body` gets the turn, and what stands for the position and for the values from outside.
void ComputedTile::forEachRun(bool unrolls, function_ref<void(unsigned, IRMapping &)> body) {
  MatrixType shape(map.getOperand(0));
  forEachPlace(b, thread, threads, shape.rows, shape.columns / map.getRun(),
               unrolls && isWorthUnrolling(map, threads),
               [&](unsigned turn, Value row, Value number) {
                 IRMapping mapping = values;
                 mapping.map(map.getBody()->getArguments().take_front(2), ValueRange{row, number});
                 body(turn, mapping);
               });
}

void ComputedTile::fetch(Value registers) {
  Fetches fetches(map);
  forEachRun(/*unrolls=*/true, [&](unsigned turn, IRMapping &mapping) {
    for (Operation &op : *map.getBody())
      if (fetches.needed.contains(&op))
        b.clone(op, mapping);
    for (auto [result, offset] : fetches.slots)
      b.store(toSlot(b, mapping.lookup(result)),
              Address{registers}.plus(turn * fetches.bits + offset));
  });
}

/// With `registers`, takes the results of loads from there.
void ComputedTile::compute(Value stage, Value registers, bool unrolls) {
  Fetches fetches(map);
  unsigned length = map.getRun();
  Values cells = llvm::map_to_vector<4>(map.getMatrices(), [&](Value tile) {
    return b.alloc(kc::Space::local, length * laneBits(MatrixType(tile).element) / 8);
  });
  forEachRun(unrolls, [&](unsigned turn, IRMapping &mapping) {
    Value row = mapping.lookup(map.getBody()->getArgument(0));
    Value column = b.mul(mapping.lookup(map.getBody()->getArgument(1)), b.i32(length));
    for (auto [tile, cell] : llvm::zip(map.getMatrices(), cells)) {
      mapping.map(cellOf(map, tile), cell);
      if (!cellOf(map, tile).use_empty() && !overwritesMatrix(map, tile))
        storeRun(b, cell, group.view(tile).read(b, row, column, length));
    }

    if (registers)
      for (auto [result, offset] : fetches.slots)
        mapping.map(result, fromSlot(b, Address{registers}.plus(turn * fetches.bits + offset),
                                     result.getType()));
    for (Operation &op : *map.getBody())
      if (op.getNumResults() == 0 || !mapping.contains(op.getResult(0)))
        b.clone(op, mapping);

    for (auto [tile, cell] : llvm::zip(map.getMatrices(), cells)) {
      if (!writesMatrix(map, declarationOf(tile)))
        continue;
      Type element = MatrixType(tile).element;
      Values elements;
      for (unsigned index = 0; index < length; ++index)
        elements.push_back(b.load(element, Address{cell}.plus(index * laneBits(element))));
      group.view(tile).write(b, stage, row, column, elements);
    }
  });
}

} // namespace kernelc::tiles
