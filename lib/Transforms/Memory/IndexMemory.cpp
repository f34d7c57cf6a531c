// For targets without pointers, where memory is a typed array: settles on the widths that each
// memory is accessed in, and turns each address into one index.
// Needs: memory packed.  Leaves: the accesses that docs/internals/ir.md promises code generators.

#include "Common/Bits.h"
#include "Common/Regions.h"
#include "Common/Words.h"
#include "Ownership.h"
#include "kernelc/IR/ModuleInfo.h"
#include "kernelc/IR/Refusal.h"
#include "kernelc/Transforms/Lowering.h"

using namespace mlir;

namespace kernelc {

using Access = kc::AccessOpInterface;

static bool canAlias(Value memory, const Capabilities &capabilities) {
  return isa<BlockArgument>(memory) && capabilities.has(Feature::AliasedBuffers);
}

/// The widest access that `memory` may keep. An array of vectors allows a narrower store only
/// where nobody else writes the same vector, and atomics need an array of their own type. A pointer
/// leads to a whole element.
static unsigned widthLimit(Value memory, ArrayRef<Access> accesses, bool isAliased) {
  kc::Space space = cast<kc::MemoryType>(memory.getType()).getSpace();
  if (space == kc::Space::local || space == kc::Space::table)
    return 32;
  unsigned limit = 128;
  for (Access access : accesses) {
    unsigned bits = bitWidth(access.getAccessType());
    if (isa<kc::AtomicOp>(*access))
      return bits;
    if (isa<kc::AddressOp>(*access))
      limit = std::min(limit, bits);
    if (isa<kc::StoreOp>(*access) && !isAliased)
      limit = std::min(limit, std::max(bits, ownedBitsOf(memory, /*isSerial=*/false)));
  }
  return limit;
}

/// Replaces a vector access with accesses of `piece`.
static void narrow(Access access, Type piece) {
  Builder b(access);
  Address address = Address::of(access);
  auto store = dyn_cast<kc::StoreOp>(*access);
  unsigned perPiece = bitWidth(piece) / 32;
  Values words = store ? splitBits(b, store.getValue(), 32) : Values();
  for (unsigned first = 0; first < bitWidth(access.getAccessType()) / 32; first += perPiece) {
    if (store)
      b.store(joinBits(b, ArrayRef(words).slice(first, perPiece), piece), address.plus(first * 32));
    else
      words.append(splitBits(b, b.load(piece, address.plus(first * 32)), 32));
  }
  replace(access, store ? Values() : Values{b.build(words)});
}

static LogicalResult settleWidths(Value memory, const Capabilities &capabilities) {
  auto accesses = llvm::map_to_vector(
      llvm::make_filter_range(memory.getUsers(), llvm::IsaPred<Access>), llvm::CastTo<Access>);
  bool isAliased = canAlias(memory, capabilities);
  // A texel is one word.
  unsigned limit = capabilities.has(Feature::Raster) ? 32 : widthLimit(memory, accesses, isAliased);
  bool isScalar = llvm::any_of(accesses, [](Operation *op) { return isa<kc::AtomicOp>(op); });
  MLIRContext *context = memory.getContext();
  Type piece = isScalar ? IntegerType::get(context, limit)
                        : vectorOf(IntegerType::get(context, 32), limit / 32);
  for (Access access : accesses) {
    Type type = access.getAccessType();
    if (isScalar && !isAliased && (bitWidth(type) < limit || laneBits(type) > limit))
      return emitRefusal(access.getLoc(),
                         "on this device, memory with 64-bit atomics cannot also be "
                         "accessed in smaller units");
    if (laneCount(type) == 1 || (bitWidth(type) <= limit && !isScalar))
      continue;
    if (auto pointer = dyn_cast<kc::AddressOp>(*access))
      pointer.setPointee(piece);
    else
      narrow(access, piece);
  }
  return success();
}

/// A binding holds less than 2^32 of any unit, so the index of an access that is in range fits.
static void flatten(Access access, ValueFacts &facts) {
  Builder b(access);
  unsigned bits = bitWidth(access.getAccessType());
  Address address = roundDown(b, Address::of(access), bits, facts).unit;
  Value index = b.i32(0);
  for (auto [term, stride] : llvm::zip(address.indices, address.strides))
    index = b.add(index, b.mul(term, b.i32(stride / bits)));
  address.indices = {b.add(index, b.i32(address.offset / bits))};
  address.strides = {bits};
  address.offset = 0;
  address.assignTo(access);
}

LogicalResult indexMemory(ModuleOp module) {
  const Capabilities &capabilities = capabilitiesOf(module);
  if (capabilities.has(Feature::Pointers))
    return success();
  llvm::SetVector<Value> memories;
  module.walk([&](Access access) { memories.insert(access.getMemory()); });
  for (Value memory : memories)
    if (failed(settleWidths(memory, capabilities)))
      return failure();
  ValueFacts facts;
  for (Access access : collect<Access>(module))
    flatten(access, facts);
  return success();
}

} // namespace kernelc
