#include "kernelc/IR/Hardware.h"

#include "kernelc/IR/Instructions.h"
#include "kernelc/IR/ModuleInfo.h"

using namespace mlir;
using namespace kernelc;
using namespace kernelc::kc;

static bool pointsTo(Value pointer, Space space) {
  auto address = pointer.getDefiningOp<AddressOp>();
  return address && address.getMemory().getType().getSpace() == space;
}

#define GET_OP_CLASSES
#include "kernelc/IR/Hardware.cpp.inc"

void KCDialect::registerHardwareOperations() {
  addOperations<
#define GET_OP_LIST
#include "kernelc/IR/Hardware.cpp.inc"
      >();
}

std::optional<HardwareFamily> kernelc::hardwareFamilyOf(Operation *op) {
  using enum HardwareFamily;
  if (op->hasTrait<InFamily<Overlap>::Impl>())
    return Overlap;
  if (op->hasTrait<InFamily<AsyncCopy>::Impl>())
    return AsyncCopy;
  if (op->hasTrait<InFamily<Warp>::Impl>())
    return Warp;
  if (op->hasTrait<InFamily<Warpgroup>::Impl>())
    return Warpgroup;
  if (op->hasTrait<InFamily<Cooperative>::Impl>())
    return Cooperative;
  return std::nullopt;
}

CooperativeShape kernelc::shapeOfProduct(FragmentMmaOp op) {
  FragmentType left = op.getLeft().getType();
  return {scalarOf(left.getElement(), /*isSigned=*/true), left.getRows(),
          op.getRight().getType().getColumns(), left.getColumns(), op.getLanes()};
}

std::optional<Capability> kernelc::capabilityForHardware(Operation *op) {
  if (auto product = dyn_cast<WarpMmaOp>(op))
    return WarpShape{scalarOf(product.getElement(), /*isSigned=*/true)};
  if (auto product = dyn_cast<FragmentMmaOp>(op))
    return shapeOfProduct(product);
  if (isa<FragmentNumberOp, FragmentReduceOp, FragmentConvertOp>(op))
    return Feature::MatrixElements;
  std::optional<HardwareFamily> family = hardwareFamilyOf(op);
  if (!family)
    return std::nullopt;
  switch (*family) {
  case HardwareFamily::Overlap:
    return Feature::EarlyStart;
  case HardwareFamily::AsyncCopy:
    return Feature::AsyncCopy;
  case HardwareFamily::Warpgroup:
    return Feature::MatrixWarpgroup;
  case HardwareFamily::Warp:
  case HardwareFamily::Cooperative:
    return Feature::Matrix;
  }
  llvm_unreachable("not a family");
}

/// Whether there are `count` of `values`, each a sum of products of `element`.
static bool areSums(ValueRange values, size_t count, Type element) {
  return values.size() == count && llvm::all_of(values.getTypes(), [&](Type type) {
           return type.isInteger() == element.isInteger();
         });
}

LogicalResult WarpMmaOp::verify() {
  if (getLeft().size() != 4 || getRight().size() != 2)
    return emitOpError("needs 4 registers of the left matrix and 2 of the right");
  if (!areSums(getSums(), 4, getElement()) || !areSums(getTotals(), 4, getElement()))
    return emitOpError("takes and gives 4 sums: f32 for floats, and i32 for integers");
  return success();
}

/// Checks an operand in shared memory, which is `side` long in M or N.
static LogicalResult verifyTile(WarpgroupMmaOp op, unsigned side, unsigned rowBytes,
                                unsigned panelBytes) {
  constexpr unsigned kDescriptorReach = 1 << 18;
  if (!llvm::is_contained({32U, 64U, 128U}, rowBytes))
    return op.emitOpError("needs rows of 32, 64 or 128 bytes");
  if (panelBytes == 0)
    return success();
  if (op.getElement().getIntOrFloatBitWidth() != 16)
    return op.emitOpError("can transpose only 16-bit elements");
  if (panelBytes % (16 * rowBytes) != 0 || panelBytes >= kDescriptorReach)
    return op.emitOpError("needs panels of a multiple of 16 rows, and of less than 256 KiB");
  if (2 * side > rowBytes && 2 * side % rowBytes != 0)
    return op.emitOpError("needs a transposed operand to fill whole panels, or lie inside one");
  return success();
}

LogicalResult WarpgroupMmaOp::verify() {
  if (getColumns() % 8 != 0)
    return emitOpError("needs a multiple of 8 columns");
  if (getElement().isInteger() && getColumns() > 32 && getColumns() % 16 != 0)
    return emitOpError("needs a multiple of 16 columns for more than 32 columns of integers");
  if (getLeftRegisters().size() != (getLeft() ? 0 : 4))
    return emitOpError("needs either a left tile or 4 registers of the left matrix");
  if (getLeft() && !pointsTo(getLeft(), Space::shared))
    return emitOpError("needs `left` to be an address in shared memory");
  if (!getLeft() && getLeftPanelBytes() != 0)
    return emitOpError("cannot transpose registers");
  if ((getLeft() && failed(verifyTile(*this, 64, getLeftRowBytes(), getLeftPanelBytes()))) ||
      failed(verifyTile(*this, getColumns(), getRightRowBytes(), getRightPanelBytes())))
    return failure();
  size_t count = getColumns() / 2;
  if (!areSums(getTotals(), count, getElement()) ||
      (!getSums().empty() && !areSums(getSums(), count, getElement())))
    return emitOpError("gives ")
           << count << " sums, and takes as many or none: f32 for floats, and i32 for integers";
  return success();
}

/// `shift` is given for an operation that may have one.
static LogicalResult verifyMap(Operation *op, unsigned map, std::optional<Value> shift) {
  auto kernel = op->getParentOfType<KernelOp>();
  if (!kernel || map >= layoutOf(kernel).tensors.size())
    return op->emitOpError("names no tensor map of the kernel's layout");
  if (shift && bool(*shift) != layoutOf(kernel).tensors[map].isMovable)
    return op->emitOpError("needs a shift if its tensor map is movable, and otherwise none");
  return success();
}

LogicalResult TmaPrefetchOp::verify() { return verifyMap(*this, getMap(), std::nullopt); }

LogicalResult TmaStoreOp::verify() { return verifyMap(*this, getMap(), getShift()); }

LogicalResult TmaCopyOp::verify() {
  if (failed(verifyMap(*this, getMap(), getShift())))
    return failure();
  if (getMulticast() && !layoutOf((*this)->getParentOfType<KernelOp>()).canPair)
    return emitOpError("multicasts in a kernel that is never launched in clusters");
  return success();
}

LogicalResult FragmentMmaOp::verify() {
  FragmentType sum = getSum().getType();
  FragmentType left = getLeft().getType();
  FragmentType right = getRight().getType();
  if (sum.getRole() != FragmentRole::sum || left.getRole() != FragmentRole::left ||
      right.getRole() != FragmentRole::right)
    return emitOpError("needs a sum, a left and a right fragment, in that order");
  if (left.getRows() != sum.getRows() || right.getColumns() != sum.getColumns() ||
      left.getColumns() != right.getRows())
    return emitOpError("has fragments whose shapes make no product");
  if (left.getElement() != right.getElement() ||
      left.getElement().isInteger() != sum.getElement().isInteger())
    return emitOpError("has fragments whose elements make no product");
  return success();
}
