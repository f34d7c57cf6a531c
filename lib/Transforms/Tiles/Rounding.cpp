// Hardware rounds two values in one instruction, but the result is ours only for finite values, and
// mending the rest takes five more instructions each. So roundings are done a batch at a time:
//   if isfinite(x0 + x1 + …) { the bare instructions } else { the whole conversions }
// To 16 bits, only the bits of a NaN differ. A product does not show them, so its operands need no
// test.

#include "Rounding.h"

#include "Common/Bits.h"
#include "MatrixUnit.h"

using namespace mlir;

namespace kernelc::tiles {

/// The hardware saturates to 8 bits, and overflows to 16.
static bool suitsHardware(kc::ConvertOp op, const Capabilities &capabilities) {
  Type type = op.getType();
  return op.getInput().getType().isF32() && isa<FloatType>(type) && !op.getRaw() &&
         op.getSaturate() == isEightBitFloat(type) && laneBits(type) < 32 &&
         capabilities.has(Conversion{Scalar::F32, factorTypeOf(type), Conversion::Form::Raw});
}

static bool isOnlyMultiplied(Value declared) {
  return llvm::all_of(usersOfMatrix(declared), [&](Operation *user) {
    auto map = dyn_cast<kc::TileMapOp>(user);
    if (!map)
      return isa<kc::TileMmaOp, kc::TileLoadOp>(user);
    return llvm::all_of(map.getMatrices(), [&](Value matrix) {
      return declarationOf(matrix) != declared ||
             llvm::all_of(cellOf(map, matrix).getUsers(), llvm::IsaPred<kc::StoreOp>);
    });
  });
}

static constexpr llvm::StringLiteral kOnlyMultipliedAttr = "kc.only_multiplied";

void markProductOperands(kc::KernelOp kernel) {
  for (kc::MatrixOp matrix : kernel.getBody()->getOps<kc::MatrixOp>())
    if (isOnlyMultiplied(matrix))
      matrix->setAttr(kOnlyMultipliedAttr, UnitAttr::get(kernel.getContext()));
}

std::optional<Rounding> Rounding::of(kc::TileMapOp map, Value matrix,
                                     const Capabilities &capabilities) {
  Value cell = cellOf(map, matrix);
  auto store = cell.hasOneUse() ? dyn_cast<kc::StoreOp>(*cell.user_begin()) : nullptr;
  auto convert = store ? store.getValue().getDefiningOp<kc::ConvertOp>() : nullptr;
  if (!convert || !overwritesMatrix(map, matrix) || !suitsHardware(convert, capabilities))
    return std::nullopt;
  Rounding rounding;
  rounding.store = store;
  rounding.type = convert.getType();
  rounding.saturates = convert.getSaturate();
  rounding.ignoresNaNBits =
      !rounding.saturates && declarationOf(matrix).getDefiningOp()->hasAttr(kOnlyMultipliedAttr);
  return rounding;
}

Value Rounding::putOff() {
  Value rounded = store.getValue();
  store.getValueMutable().assign(rounded.getDefiningOp<kc::ConvertOp>().getInput());
  return rounded;
}

static Value areFinite(Builder &b, Values terms) {
  for (size_t count = terms.size(); count > 1; count /= 2)
    for (size_t index = 0; index < count / 2; ++index)
      terms[index] = b.raw(kc::MathKind::add, {terms[index], terms[index + count / 2]});
  constexpr uint32_t kExponent = 0x7f800000;
  return b.ne(b.bitAnd(b.bitcast(terms.front(), b.getI32Type()), b.i32(kExponent)),
              b.i32(kExponent));
}

Values Rounding::apply(Builder &b, ValueRange inputs) const {
  // Without the test, each word can be made by itself, when its product is about to need it.
  if (ignoresNaNBits && inputs.size() > 2) {
    Values results;
    for (size_t first = 0; first < inputs.size(); first += 2)
      results.append(apply(b, inputs.slice(first, 2)));
    return results;
  }
  Value all = b.build(inputs);
  // As words, the results stay packed through the branch.
  auto convert = [&](bool isRaw) {
    return splitBits(b,
                     b.make<kc::ConvertOp>(withLaneType(all.getType(), type), all,
                                           /*from_signed=*/false, /*to_signed=*/false,
                                           saturates && !isRaw, isRaw),
                     32);
  };
  Values words = b.ifElse(
      ignoresNaNBits ? Value() : areFinite(b, inputs), [&] { return convert(true); },
      [&] { return convert(false); });
  unsigned perWord = 32 / laneBits(type);
  Values results;
  for (Value word : words) {
    Value lanes = b.bitcast(word, vectorOf(type, perWord));
    for (unsigned lane = 0; lane < perWord; ++lane)
      results.push_back(b.extract(lanes, lane));
  }
  return results;
}

} // namespace kernelc::tiles
