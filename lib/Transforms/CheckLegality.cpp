// Holds lowered IR to the target's capabilities, and to the form that docs/internals/ir.md promises
// code generators. What a pass forgot to lower is then reported by name, where it might otherwise
// become code that only some drivers accept. A failure is a bug of ours, and never a refusal.
// Needs: every other pass done.  Leaves: the module unchanged.

#include "Common/Words.h"
#include "kernelc/IR/Instructions.h"
#include "kernelc/IR/ModuleInfo.h"
#include "kernelc/Transforms/Lowering.h"

using namespace mlir;

namespace kernelc {
namespace {

/// Whether `op` works on its values, where other operations only make, move or reinterpret them.
bool computes(Operation *op) {
  return isa<arith::AddIOp, arith::SubIOp, arith::MulIOp, arith::AndIOp, arith::OrIOp,
             arith::XOrIOp, arith::CmpIOp, arith::SelectOp, kc::MathOp>(op);
}

bool converts(Operation *op) {
  return isa<arith::ExtUIOp, arith::ExtSIOp, arith::TruncIOp, kc::ConvertOp>(op);
}

bool isDivision(kc::MathKind kind) {
  using enum kc::MathKind;
  return llvm::is_contained({div_s, div_u, rem_u}, kind);
}

/// The raw operations that every code generator spells without listing them.
bool isAlwaysSpelled(kc::MathKind kind) {
  using enum kc::MathKind;
  return isDivision(kind) ||
         llvm::is_contained({shl, shr_s, shr_u, add, sub, mul, div, sqrt, neg, abs, eq, ne, lt, le},
                            kind);
}

/// Likewise: between f32 or f64 and the 32-bit integers, and between f32 and f64.
bool isAlwaysSpelled(const Conversion &conversion) {
  using enum Scalar;
  auto isPlain = [](Scalar type) { return llvm::is_contained({I32, U32, F32, F64}, type); };
  return isPlain(conversion.from) && isPlain(conversion.to);
}

class LegalityChecker {
public:
  explicit LegalityChecker(ModuleOp module)
      : capabilities(capabilitiesOf(module)), isSerial(capabilities.has(Feature::Serial)) {}

  LogicalResult check(Operation *next) {
    op = next;
    for (Type type : llvm::concat<Type>(op->getOperandTypes(), op->getResultTypes()))
      if (failed(checkType(type)))
        return failure();
    return llvm::TypeSwitch<Operation *, LogicalResult>(op)
        .Case<kc::MathOp, kc::ConvertOp, kc::IdOp, kc::CollectiveOp>(
            [&](auto known) { return checkOperation(known); })
        .Case<kc::LoadOp, kc::StoreOp>([&](auto access) { return checkAccess(access); })
        .Case([&](kc::AtomicOp atomic) {
          return success(succeeded(checkAtomic(atomic)) && succeeded(checkAccess(atomic)));
        })
        .Case([&](kc::BarrierOp) {
          return demand(!isSerial && !capabilities.has(Feature::Raster), "it has no barriers");
        })
        .Case([&](kc::FenceOp) { return require(Feature::Fence); })
        .Case<kc::MatrixOp, kc::AddressOp>([&](auto) { return require(Feature::Matrix); })
        .Case([&](kc::ExtractOp extract) {
          return demand(isSerial || constantOf(extract.getIndex()), "a lane must be a constant");
        })
        .Case<kc::InsertOp, kc::ShuffleOp, kc::SwizzleOp, kc::MaskOp>(
            [&](auto) { return require(Feature::Serial); })
        .Case<ModuleOp, kc::KernelOp, kc::FuncOp, kc::CallOp, kc::ReturnOp, kc::WordOp, kc::AllocOp,
              kc::TableOp, kc::BitcastOp, kc::BuildOp, kc::SplatOp, arith::ConstantOp, scf::IfOp,
              scf::ForOp, scf::WhileOp, scf::YieldOp, scf::ConditionOp>(
            [](auto) { return success(); })
        .Default([&](Operation *) {
          if (computes(op) || converts(op))
            return success();
          std::optional<Capability> needed = capabilityForHardware(op);
          return needed ? require(*needed) : demand(false, "no target has this operation");
        });
  }

private:
  InFlightDiagnostic reject() const { return op->emitOpError("is not legal for this target: "); }

  LogicalResult demand(bool isLegal, StringRef otherwise) const {
    return isLegal ? success() : reject() << otherwise;
  }

  LogicalResult require(const Capability &capability) const {
    if (capabilities.has(capability))
      return success();
    return reject() << "it lacks '" << nameOf(capability) << "'";
  }

  LogicalResult checkType(Type type) const {
    if (type.isInteger(32) || type.isInteger(1) || type.isF32())
      return success();
    if (isa<kc::TileType, kc::AccumulatorType>(type))
      return reject() << "no target has " << type;
    Type lane = getElementTypeOrSelf(type);
    if (!lane.isIntOrFloat())
      return success();

    // A GPU has vectors only to access several words at once.
    if (lane != type && !isSerial &&
        (!lane.isInteger(32) || laneCount(type) > 4 || computes(op) || converts(op)))
      return reject() << "it cannot do this with " << type;
    if (lane.isF64())
      return require(Feature::F64);
    // A processor can move eight bytes, whatever it computes with.
    if (lane.isInteger(64))
      return isSerial && !computes(op) && !converts(op) ? success() : require(Feature::Int64);
    if (laneBits(type) == 32 || lane.isInteger(1))
      return success();
    if (laneBits(type) < 8)
      return reject() << "no target has " << type;
    bool isUsable = isa<FloatType>(lane)
                        ? !computes(op) && !isa<kc::LoadOp, kc::StoreOp, kc::AtomicOp>(op)
                        : isSerial || !computes(op);
    return isUsable ? success() : reject() << "it cannot do this with " << type;
  }

  LogicalResult checkOperation(kc::MathOp math) const {
    kc::MathKind kind = math.getKind();
    Type type = math.getInputs().front().getType();
    if (isDivision(kind) && laneBits(type) == 64 && capabilities.has(Feature::NarrowDivision))
      return reject() << "it divides only 32-bit integers";
    if ((math.getRaw() && isAlwaysSpelled(kind)) || capabilities.has(instructionFor(kind, type)))
      return success();
    return require(instructionFor(kind, type, math.getRaw()));
  }

  LogicalResult checkOperation(kc::ConvertOp convert) const {
    using enum Conversion::Form;
    if (!convert.getRaw())
      return require(conversionFor(convert, convert.getSaturate() ? Saturating : Plain));
    Conversion raw = conversionFor(convert, Raw);
    if (isAlwaysSpelled(raw) || capabilities.has(Conversion{raw.from, raw.to}))
      return success();
    return require(raw);
  }

  LogicalResult checkOperation(kc::IdOp id) const {
    using enum kc::IdKind;
    if (id.getKind() == hw_lane || id.getKind() == hw_subgroup)
      return require(Feature::Subgroups);
    return demand(id.getKind() == hw_group || id.getKind() == hw_thread,
                  "only the hardware's ids are left to it");
  }

  LogicalResult checkOperation(kc::CollectiveOp collective) const {
    using enum kc::CollectiveKind;
    if (failed(require(Feature::Subgroups)))
      return failure();
    return demand(collective.getScope() == kc::Scope::subgroup &&
                      collective.getType().isInteger(32) &&
                      llvm::is_contained({shuffle, shuffle_xor, ballot}, collective.getKind()),
                  "it has only a subgroup's ballot, and its shuffle and shuffle_xor of an i32");
  }

  LogicalResult checkAccess(kc::AccessOpInterface access) const {
    Address address = Address::of(access);
    unsigned bits = bitWidth(access.getAccessType());
    bool isBuffer = address.space() == kc::Space::input || address.space() == kc::Space::global;
    if (address.guard && !isa<VectorType>(address.guard.getType()))
      return reject() << "a scalar guard must be a branch";
    if (isLaneWise(address) && !accessesAnyBytes(capabilities))
      return reject() << "it has no masked accesses, gathers or scatters";
    if (bits < 32 && failed(require(bits == 8 ? Feature::Int8 : Feature::Int16)))
      return failure();
    if (isBuffer && isa<kc::StoreOp>(op) && capabilities.has(Feature::Raster))
      return reject() << "its writes to buffers must be deferred";

    if (capabilities.has(Feature::Pointers)) {
      auto isBytes = [](uint64_t count) { return count % 8 == 0; };
      return demand(isBytes(address.offset) && llvm::all_of(address.strides, isBytes),
                    "an address must count whole bytes");
    }
    if (bits < 32 && !isBuffer)
      return reject() << "without 'pointers', only a buffer has units narrower than a word";
    return demand(address.indices.size() == 1 && address.strides.front() == bits &&
                      address.offset == 0,
                  "without 'pointers', an address must be one index into an array of its type");
  }

  LogicalResult checkAtomic(kc::AtomicOp atomic) const {
    using enum kc::AtomicKind;
    Type type = atomic.getType();
    if (atomic.getKind() == addf)
      return require(type.isF64() ? Feature::AtomicAddF64 : Feature::AtomicAddF32);
    if (type.isInteger(64)) {
      bool isShared = atomic.getMemory().getType().getSpace() == kc::Space::shared;
      return require(isShared ? Feature::SharedAtomicI64 : Feature::AtomicI64);
    }
    return type.isInteger(32) ? success() : reject() << "no target has this atomic on " << type;
  }

  const Capabilities &capabilities;
  bool isSerial;
  /// The operation in hand.
  Operation *op = nullptr;
};

} // namespace

LogicalResult checkLegality(ModuleOp module) {
  LegalityChecker checker(module);
  WalkResult result = module.walk([&](Operation *op) { return WalkResult(checker.check(op)); });
  return failure(result.wasInterrupted());
}

} // namespace kernelc
