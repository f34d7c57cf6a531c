// Rewrites loads and stores in the units that the target has, as wide as their alignment allows.
//   a load of less than a unit        the word, shifted
//   a load that straddles words       the words, each funnelled into the one before
//   a store of less than a unit       read, change and write the word if this thread owns it,
//                                     else a compare-and-swap loop
// Needs: lane accesses split, atomics expanded.  Leaves: integer accesses of legal sizes, each with
// `align`, whole-byte terms and no scalar guard.

#include "Common/Bits.h"
#include "Common/Regions.h"
#include "Common/Words.h"
#include "Ownership.h"
#include "kernelc/IR/Loops.h"
#include "kernelc/IR/ModuleInfo.h"
#include "kernelc/Transforms/Lowering.h"

using namespace mlir;

namespace kernelc {
namespace {

class Packer {
public:
  explicit Packer(ModuleOp module) : capabilities(capabilitiesOf(module)), b(module) {}

  void pack(kc::AccessOpInterface access);

private:
  bool hasUnit(const Address &address, unsigned bits) const;
  Address inBytes(const Address &address);
  Value loadStraddling(Type type, const Address &address);
  Value load(Type type, const Address &address);
  void updateWord(const Address &word, unsigned bits, function_ref<Value(Value)> update);
  void storeField(Value field, const Address &address);
  void storeStraddling(Value value, const Address &address);
  void store(Value value, const Address &address);
  Values rewrite(kc::AccessOpInterface access, const Address &address);

  const Capabilities &capabilities;
  Builder b;
  ValueFacts facts;
  DenseSet<Location> remarked;
};

bool Packer::hasUnit(const Address &address, unsigned bits) const {
  if (bits >= 32 || bits < 8)
    return bits >= 32;
  bool isBuffer = address.space() == kc::Space::input || address.space() == kc::Space::global;
  return (isBuffer || capabilities.has(Feature::Pointers)) &&
         capabilities.has(bits == 8 ? Feature::Int8 : Feature::Int16);
}

Type pieceType(Builder &b, unsigned bits) {
  return bits <= 32 ? b.getIntegerType(bits) : vectorOf(b.getI32Type(), bits / 32);
}

/// The same address, which is a whole byte, in terms that each are.
Address Packer::inBytes(const Address &address) {
  if (address.offset % 8 == 0 &&
      llvm::all_of(address.strides, [](int64_t s) { return s % 8 == 0; }))
    return address;
  Address result = roundDown(b, address, 8, facts).unit;
  result.align = address.align;
  return result;
}

Value Packer::loadStraddling(Type type, const Address &address) {
  unsigned bits = bitWidth(type);
  auto [first, shift] = roundDown(b, address, 32, facts);
  Type word = b.getI32Type();
  if (bits <= address.align)
    return extractField(b, b.load(word, first), shift, type);

  Values words;
  for (unsigned index = 0; index < llvm::divideCeil(bits, 32); ++index)
    words.push_back(b.load(word, first.plus(index * 32)));
  // The word that holds the last bit, which may be one of those: the next might not exist.
  Value last = b.load(word, first.plus(b.div(b.add(shift, b.i32(bits - 1)), 32), 32));
  Value opposite = b.bitXor(shift, b.i32(31));
  for (unsigned index = 0; index < words.size(); ++index) {
    Value next = index + 1 < words.size() ? words[index + 1] : last;
    words[index] = b.bitOr(b.shr(words[index], shift), b.shl(b.shl(next, 1), opposite));
  }
  return bits < 32 ? extractField(b, words.front(), b.i32(0), type) : joinBits(b, words, type);
}

Value Packer::load(Type type, const Address &address) {
  unsigned bits = bitWidth(type);
  unsigned piece = std::min(address.align, bits);
  // Past two pieces of less than a word, whole words and shifts are fewer instructions.
  if (!hasUnit(address, piece) || (piece < 32 && bits > 2 * piece))
    return loadStraddling(type, address);
  Address start = inBytes(address);
  Values parts;
  for (unsigned offset = 0; offset < bits; offset += piece) {
    Value loaded = b.load(pieceType(b, piece), start.plus(offset));
    if (piece == bits)
      return b.bitcast(loaded, type);
    parts.append(splitBits(b, loaded, std::min(piece, 32U)));
  }
  return joinBits(b, parts, type);
}

/// Changes `bits` of a word, and disturbs no other thread's store to the rest.
void Packer::updateWord(const Address &word, unsigned bits, function_ref<Value(Value)> update) {
  if (ownedBitsOf(word.memory, capabilities.has(Feature::Serial)) >= 32) {
    b.store(update(b.load(b.getI32Type(), word)), word);
    return;
  }
  if (!isInColdCode(b.getInsertionBlock()->getParentOp()) && remarked.insert(b.loc).second)
    emitRemark(b.loc, "store to '")
        << nameOf(word.memory) << "' needs an atomic: this device cannot store " << bits
        << " bits, and another thread may write the same word";
  updateAtomically(b, b.getI32Type(), word, update);
}

void Packer::storeField(Value field, const Address &address) {
  UnitAddress word = roundDown(b, address, 32, facts);
  updateWord(word.unit, bitWidth(field.getType()),
             [&](Value old) { return insertField(b, old, word.shift, field); });
}

/// Whole words at an address within a word: only the two at the ends are shared with neighbours.
void Packer::storeStraddling(Value value, const Address &address) {
  UnitAddress first = roundDown(b, address, 32, facts);
  Values words = splitBits(b, value, 32);
  Value opposite = b.bitXor(first.shift, b.i32(31));
  auto spilled = [&](Value word) { return b.shr(b.shr(word, 1), opposite); };
  Value upper = b.shl(b.i32(UINT32_MAX), first.shift);
  updateWord(first.unit, address.align, [&](Value old) {
    return b.bitOr(b.bitAnd(old, b.bitNot(upper)), b.shl(words.front(), first.shift));
  });
  for (unsigned index = 1; index < words.size(); ++index)
    b.store(b.bitOr(spilled(words[index - 1]), b.shl(words[index], first.shift)),
            first.unit.plus(index * 32));
  b.ifThen(b.ne(first.shift, b.i32(0)), [&] {
    updateWord(first.unit.plus(words.size() * 32), address.align,
               [&](Value old) { return b.bitOr(b.bitAnd(old, upper), spilled(words.back())); });
  });
}

void Packer::store(Value value, const Address &address) {
  unsigned bits = bitWidth(value.getType());
  unsigned piece = std::min(address.align, bits);
  bool isDirect = hasUnit(address, piece);
  if (!isDirect && bits >= 32)
    return storeStraddling(value, address);
  Address start = isDirect ? inBytes(address) : address;
  Values parts = piece == bits ? Values() : splitBits(b, value, std::min(piece, 32U));
  unsigned perPiece = llvm::divideCeil(piece, 32);
  for (unsigned index = 0; index < bits / piece; ++index) {
    Value stored = piece == bits ? b.bitcast(value, pieceType(b, piece))
                                 : b.build(ArrayRef(parts).slice(index * perPiece, perPiece));
    if (isDirect)
      b.store(stored, start.plus(index * piece));
    else
      storeField(stored, start.plus(index * piece));
  }
}

Values Packer::rewrite(kc::AccessOpInterface access, const Address &address) {
  Type type = access.getAccessType();
  auto storeOp = dyn_cast<kc::StoreOp>(*access);
  if (!accessesAnyBytes(capabilities) || address.align < 8 || bitWidth(type) < 8) {
    if (!storeOp)
      return {load(type, address)};
    store(storeOp.getValue(), address);
    return {};
  }
  Type moved = laneBits(type) >= 32  ? type
               : laneBits(type) >= 8 ? bitsType(type)
                                     : vectorOf(b.getI8Type(), bitWidth(type) / 8);
  if (!storeOp)
    return {b.bitcast(b.load(moved, inBytes(address)), type)};
  b.store(b.bitcast(storeOp.getValue(), moved), inBytes(address));
  return {};
}

void Packer::pack(kc::AccessOpInterface access) {
  branchOnGuard(access);
  b.setInsertionPoint(access);
  b.loc = access.getLoc();
  Address address = Address::of(access);
  address.align = facts.alignmentOf(address);
  unsigned bits = bitWidth(access.getAccessType());
  auto loadOp = dyn_cast<kc::LoadOp>(*access);
  if (isa<kc::AtomicOp, kc::AddressOp>(*access) || (loadOp && loadOp.getUniform())) {
    address.align = std::max(address.align, bits);
    inBytes(address).assignTo(access);
    return;
  }

  auto general = [&] { return rewrite(access, address); };
  unsigned wanted = std::min(bits, accessesAnyBytes(capabilities) ? 8U : 128U);
  if (address.align >= wanted || !access->hasAttr(kLikelyAlignedAttr))
    return facts.replace(access, general());
  auto aligned = [&] {
    Address known = address;
    known.align = wanted;
    return rewrite(access, known);
  };
  Value isAligned = b.eq(roundDown(b, address, wanted, facts).shift, b.i32(0));
  facts.replace(access, b.ifElse(isAligned, aligned, general));
}

} // namespace

LogicalResult packMemory(ModuleOp module) {
  Packer packer(module);
  for (kc::AccessOpInterface access : collect<kc::AccessOpInterface>(module))
    packer.pack(access);
  return success();
}

} // namespace kernelc
