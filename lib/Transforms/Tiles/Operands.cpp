// A tile can be stored as it is declared, or as its transpose. If the unit reads either, the tile
// follows the memory that fills it, so that loads move whole chunks. Otherwise it follows the
// products. An operand that the unit still cannot read is copied to a tile of its own first.

#include "Operands.h"

#include "Common/Regions.h"
#include "WidenMap.h"

using namespace mlir;

namespace kernelc::tiles {

/// Makes `load` fill the other name of its tile, with the same elements.
static void transposeLoad(kc::TileLoadOp load) {
  Builder b(load);
  Values operands{transposeOf(load.getMatrix()),
                  load.getStart(),
                  load.getColumns(),
                  load.getRows(),
                  load.getStep() ? load.getStep() : b.i32(1),
                  load.getColumn(),
                  load.getRow()};
  if (constantOf(load.getStride()) != 1)
    operands.append({load.getStride(), load.getStep() ? load.getOrigin() : b.i32(0)});
  load->setOperands(operands);
}

static bool isBetterTransposed(Value tile, const MatrixUnit &unit) {
  MatrixType type(tile);
  if (type.rows * laneBits(type.element) % (8 * kMinTileRowBytes) != 0)
    return false;
  // Whether anything wants it as it is declared, and the other way.
  std::array<bool, 2> isWanted = {};
  bool readsBoth = unit.readsTransposed(type.element);
  for (Operation *user : usersOfMatrix(tile))
    for (Value name : user->getOperands()) {
      if (!isTile(name) || declarationOf(name) != tile)
        continue;
      if (!readsBoth) {
        isWanted[isTransposed(name)] |= isa<kc::TileMmaOp>(user);
      } else if (auto load = dyn_cast<kc::TileLoadOp>(user); load && load.getStep()) {
        isWanted[!isTransposed(name)] |= constantOf(load.getStride()) == 1;
      } else {
        isWanted[isTransposed(name)] |= writesMatrix(user, tile);
      }
    }
  return isWanted[1] && !isWanted[0];
}

static void storeTransposed(kc::MatrixOp matrix) {
  Value other = transposeOf(matrix);
  Builder b(matrix);
  Value turned = b.make<kc::MatrixOp>(other.getType());
  turned.getDefiningOp()->setAttrs(matrix->getAttrDictionary());
  setName(turned, nameOf(matrix));
  for (Operation *user : llvm::to_vector(matrix->getUsers()))
    if (isa<kc::TileTransposeOp>(user))
      replace(user, turned);
  replace(matrix, transposeOf(turned));
}

/// The tiles that hold copies, by their type and their side of a product. Each copy is made just
/// before it is read, so products can share them.
using SpareTiles = DenseMap<std::pair<Type, unsigned>, Value>;

static void copyToTile(OpOperand &operand, SpareTiles &spare) {
  Builder b(operand.getOwner());
  Value source = operand.get();
  MatrixType type(source);
  auto tileType = kc::TileType::get(b.getContext(), type.element, type.rows, type.columns);
  Value &tile = spare[{tileType, operand.getOperandNumber()}];
  if (!tile)
    tile = declareMatrix(b, tileType, "operand");
  kc::TileMapOp copy = copyMatrix(b, source, tile);
  if (isTile(source))
    widenMap(copy, kChunkBits / laneBits(type.element));
  operand.set(tile);
}

void prepareOperands(const Group &group, const MatrixUnit &unit) {
  kc::KernelOp kernel = group.kernel;
  for (kc::MatrixOp matrix : llvm::to_vector(kernel.getBody()->getOps<kc::MatrixOp>()))
    if (isTile(matrix) && isBetterTransposed(matrix, unit))
      storeTransposed(matrix);
  for (kc::TileLoadOp load : collect<kc::TileLoadOp>(kernel))
    if (isTransposed(load.getMatrix()))
      transposeLoad(load);
  SpareTiles spare;
  for (kc::TileMmaOp product : group.products)
    for (OpOperand &operand : product->getOpOperands().drop_front()) {
      Value matrix = operand.get();
      if (isTile(matrix) ? isTransposed(matrix) && !unit.readsTransposed(MatrixType(matrix).element)
                         : !group.layouts().readsRegisters(product))
        copyToTile(operand, spare);
    }
}

} // namespace kernelc::tiles
