// The verifiers of every operation but the memory accesses, and the check on IR from outside.

#include "kernelc/IR/Builder.h"
#include "kernelc/IR/Loops.h"
#include "kernelc/IR/MathKinds.h"
#include "kernelc/IR/ModuleInfo.h"
#include "kernelc/IR/Properties.h"
#include "kernelc/IR/Tiles.h"

using namespace mlir;
using namespace kernelc;
using namespace kernelc::kc;

static bool hasFloatLanes(Type type) { return isa<FloatType>(getElementTypeOrSelf(type)); }

static bool isValueType(Type type) {
  if (auto vector = dyn_cast<VectorType>(type))
    if (vector.getRank() != 1 || vector.isScalable() || vector.getNumElements() < 2 ||
        vector.getNumElements() > 256 || !llvm::isPowerOf2_64(vector.getNumElements()))
      return false;
  Type lane = isa<VectorType>(type) ? getElementTypeOrSelf(type) : type;
  if (lane.isSignlessInteger())
    return llvm::is_contained({1U, 4U, 8U, 16U, 32U, 64U}, lane.getIntOrFloatBitWidth());
  return isa<Float4E2M1FNType, Float8E8M0FNUType, Float8E4M3FNType, Float8E5M2Type, Float16Type,
             BFloat16Type, Float32Type, Float64Type>(lane);
}

LogicalResult KernelOp::verify() {
  for (Type type : getBody()->getArgumentTypes()) {
    auto memory = dyn_cast<MemoryType>(type);
    if (memory
            ? !llvm::is_contained({Space::input, Space::global, Space::argument}, memory.getSpace())
            : !isValueType(type))
      return emitOpError("cannot take a parameter of type ") << type;
  }
  return success();
}

LogicalResult FuncOp::verify() {
  if (getBody()->empty() || !isa<ReturnOp>(getBody()->back()))
    return emitOpError("must end in kc.return");
  if (!llvm::all_of(getBody()->getArgumentTypes(), isValueType))
    return emitOpError("takes only scalars and vectors");
  return success();
}

LogicalResult CallOp::verifySymbolUses(SymbolTableCollection &symbolTable) {
  auto callee = symbolTable.lookupNearestSymbolFrom<FuncOp>(*this, getCalleeAttr());
  if (!callee)
    return emitOpError("calls an unknown function");
  if (!llvm::equal(callee.getBody()->getArgumentTypes(), getInputs().getTypes()) ||
      !llvm::equal(callee.getReturned().getTypes(), getResultTypes()))
    return emitOpError("does not match the types of ") << getCalleeAttr();
  return success();
}

LogicalResult MathOp::verify() {
  MathInfo info = infoOf(getKind());
  if (getInputs().size() != info.arity)
    return emitOpError("needs ") << info.arity << " operands";
  Type type = getInputs().front().getType();
  Type lane = getElementTypeOrSelf(type);
  bool fits =
      info.onFloats ? lane.isF32() || lane.isF64() : lane.isInteger() && laneBits(lane) >= 8;
  if (!fits && getKind() != MathKind::opaque)
    return emitOpError() << stringifyMathKind(getKind()) << " is not defined on " << type;
  Type second =
      getKind() == MathKind::ldexp ? withLaneType(type, IntegerType::get(getContext(), 32)) : type;
  if (llvm::any_of(getInputs().drop_front(),
                   [&](Value input) { return input.getType() != second; }))
    return emitOpError("has operands of different types");
  if (getType() !=
      (info.isPredicate ? withLaneType(type, IntegerType::get(getContext(), 1)) : type))
    return emitOpError("has the wrong result type");
  return success();
}

LogicalResult ConvertOp::verify() {
  Type from = getInput().getType();
  if (laneCount(from) != laneCount(getType()))
    return emitOpError("must keep the lane count");
  if (laneBits(from) == 1 || laneBits(getType()) == 1)
    return emitOpError("does not convert i1");
  if (!hasFloatLanes(from) && !hasFloatLanes(getType()) && !getSaturate())
    return emitOpError("between integers must saturate; extend or truncate with arith");
  return success();
}

LogicalResult BitcastOp::verify() {
  if (bitWidth(getInput().getType()) != bitWidth(getType()))
    return emitOpError("must keep the size");
  if (laneBits(getInput().getType()) == 1 || laneBits(getType()) == 1)
    return emitOpError("does not apply to i1");
  return success();
}

LogicalResult BuildOp::verify() {
  if (getLanes().size() != laneCount(getType()) ||
      llvm::any_of(getLanes().getTypes(),
                   [&](Type type) { return type != getType().getElementType(); }))
    return emitOpError("needs one operand of the lane type for each lane");
  return success();
}

LogicalResult ShuffleOp::verify() {
  VectorType source = getFirst().getType();
  if (getLanes().size() != laneCount(getType()) ||
      source.getElementType() != getType().getElementType())
    return emitOpError("has the wrong result type");
  for (int32_t lane : getLanes())
    if (lane < 0 || lane >= 2 * source.getNumElements())
      return emitOpError("has no lane ") << lane;
  return success();
}

LogicalResult SwizzleOp::verify() {
  if (hasFloatLanes(getIndices().getType()) ||
      laneCount(getIndices().getType()) != laneCount(getType()))
    return emitOpError("needs an integer index for each lane");
  return success();
}

LogicalResult MaskOp::verify() {
  bool wantsBits = getKind() == MaskKind::bits;
  if (wantsBits != getType().isInteger(32) || (wantsBits && laneCount(getInput().getType()) > 32))
    return emitOpError("has the wrong result type");
  return success();
}

LogicalResult AllocOp::verify() {
  if (getType().getSpace() != Space::shared && getType().getSpace() != Space::local)
    return emitOpError("allocates only shared or local memory");
  if (getBytes() >= uint64_t(1) << 32)
    return emitOpError("is too large");
  return success();
}

LogicalResult TableOp::verify() {
  if (getType().getSpace() != Space::table || getWords().empty())
    return emitOpError("must give table memory of at least one word");
  return success();
}

LogicalResult LengthOp::verify() {
  Space space = getBuffer().getType().getSpace();
  if (space != Space::input && space != Space::global)
    return emitOpError("applies only to a buffer");
  return success();
}

LogicalResult CollectiveOp::verify() {
  if (bool(getLane()) != takesLane(getKind()))
    return emitOpError("has a lane exactly when it is a broadcast or a shuffle");
  Type input = getInput().getType();
  if (isVote(getKind()) && !input.isInteger(1))
    return emitOpError("votes on an i1");
  if (getKind() == CollectiveKind::ballot ? !getType().isInteger(32) : getType() != input)
    return emitOpError("has the wrong result type");
  return success();
}

static bool matches(Type type, const Parameter &parameter) {
  auto isMemory = [&](Space space) { return type == MemoryType::get(type.getContext(), space); };
  if (parameter.isBuffer())
    return isMemory(parameter.kind == Parameter::Kind::Buffer ? Space::input : Space::global);
  if (!parameter.type.fields.empty())
    return isMemory(Space::argument);
  return type == vectorOf(typeOf(type.getContext(), parameter.type.scalar), parameter.type.count);
}

static LogicalResult verifyOperation(Operation *op) {
  if (!isa<KCDialect>(op->getDialect()) &&
      !isa<arith::ConstantOp, arith::AddIOp, arith::SubIOp, arith::MulIOp, arith::AndIOp,
           arith::OrIOp, arith::XOrIOp, arith::CmpIOp, arith::SelectOp, arith::ExtUIOp,
           arith::ExtSIOp, arith::TruncIOp, scf::IfOp, scf::ForOp, scf::WhileOp, scf::YieldOp,
           scf::ConditionOp>(op))
    return op->emitOpError("is not part of kernelc's IR");
  auto id = dyn_cast<IdOp>(op);
  if (isa<WordOp>(op) || hardwareFamilyOf(op) || (id && isOfHardware(id.getKind())) ||
      llvm::any_of(op->getResultTypes(), llvm::IsaPred<FragmentType>))
    return op->emitOpError("belongs to IR that is already lowered");
  if (auto loop = dyn_cast<scf::ForOp>(op))
    if (!loop.getUnsignedCmp() || !loop.getStep().getType().isInteger(32) ||
        constantOf(loop.getStep()) != 1)
      return op->emitOpError("must be unsigned, over i32, with step 1");
  for (Type type : op->getResultTypes())
    if (!isValueType(type) && !isa<AllocOp, TableOp, MatrixOp, TileTransposeOp, AddressOp>(op))
      return op->emitOpError("cannot have a result of type ") << type;
  if (isa<AllocOp, MatrixOp>(op) && !isa<KernelOp, FuncOp>(op->getParentOp()))
    return op->emitOpError("must stand directly in a kernel or function");
  if (auto alloc = dyn_cast<AllocOp>(op); alloc && alloc.getBytes() > kMaxTypeBytes)
    return op->emitOpError("is larger than the limit of ") << (kMaxTypeBytes >> 20) << " MiB";
  bool needsKernel = isa<IdOp, BarrierOp, FenceOp, CollectiveOp, ReportOp, MatrixOp, AddressOp>(op);
  if (auto kernel = op->getParentOfType<KernelOp>();
      isGroupLoop(op) && !(kernel && signatureOf(kernel).group))
    return op->emitOpError("is a group loop, so it must be in a group kernel");
  if (needsKernel && !op->getParentOfType<KernelOp>())
    return op->emitOpError("must be in a kernel");
  return success();
}

/// Whether `function` can reach itself; `state` is 1 while a function is open and 2 once it is
/// done.
static bool recurses(FuncOp function, DenseMap<Operation *, int> &state) {
  if (int known = state.lookup(function))
    return known == 1;
  state[function] = 1;
  WalkResult result = function.walk([&](CallOp call) {
    auto callee = SymbolTable::lookupNearestSymbolFrom<FuncOp>(call, call.getCalleeAttr());
    return recurses(callee, state) ? WalkResult::interrupt() : WalkResult::advance();
  });
  state[function] = 2;
  return result.wasInterrupted();
}

LogicalResult kernelc::verifyInput(ModuleOp module) {
  if (!llvm::hasSingleElement(module.getOps<KernelOp>()))
    return module.emitError("a module must hold exactly one kc.kernel");
  KernelOp kernel = kernelOf(module);
  if (kernel.getLayout())
    return kernel.emitOpError("is already lowered");
  const Signature &signature = signatureOf(kernel);
  if (std::optional<std::array<uint32_t, 3>> sizes = signature.group;
      sizes && (llvm::is_contained(*sizes, 0U) ||
                double((*sizes)[0]) * (*sizes)[1] * (*sizes)[2] > kMaxGroupSize))
    return kernel.emitOpError("needs a group of 1 to ") << kMaxGroupSize << " work-items";
  if (!signature.hasValidImpliedGrid())
    return kernel.emitOpError("has an implied grid that is not the length of one of its buffers");
  if (signature.parameters.size() != kernel.getBody()->getNumArguments())
    return kernel.emitOpError("needs one argument for each parameter of its signature");
  for (auto [argument, parameter] :
       llvm::zip(kernel.getBody()->getArguments(), signature.parameters))
    if (!matches(argument.getType(), parameter))
      return kernel.emitOpError("has the wrong type for parameter '") << parameter.name << "'";

  bool valid = true;
  for (Operation &top : *module.getBody()) {
    if (!isa<KernelOp, FuncOp>(top))
      return top.emitOpError("must be in a kernel or function");
    top.walk([&](Operation *op) { valid &= succeeded(verifyOperation(op)); });
  }
  if (!signature.group)
    kernel.walk([&](Operation *op) {
      auto alloc = dyn_cast<AllocOp>(op);
      if (isa<BarrierOp, CollectiveOp>(op) ||
          (alloc && alloc.getType().getSpace() == Space::shared))
        valid &= succeeded(op->emitOpError("needs a group kernel"));
    });
  std::array<uint32_t, 3> group = signature.group.value_or(std::array<uint32_t, 3>{});
  for (MatrixOp matrix : kernel.getBody()->getOps<MatrixOp>())
    if (std::string reason = whyInvalidInGroup(matrix.getType(), group[0] * group[1] * group[2]);
        !reason.empty())
      return matrix.emitOpError("is not valid: ") << reason;
  DenseMap<Operation *, int> state;
  for (FuncOp function : module.getOps<FuncOp>())
    if (recurses(function, state))
      return function.emitOpError("is recursive");
  return success(valid);
}
