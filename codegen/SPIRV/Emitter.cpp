// Each scf operation is one of SPIR-V's structured constructs, and the values that it yields are
// phis. No variable is made for a value, and no control flow is recovered from a graph.

#include "Emitter.h"

#include "Arithmetic.h"
#include "Fragments.h"
#include "kernelc/IR/Loops.h"

using namespace mlir;

namespace kernelc::shader {
namespace {

struct Requirement {
  Feature feature;
  spv::Capability capability;
  StringLiteral extension = "";
};

constexpr Requirement kRequirements[] = {
    {Feature::Int8, spv::CapabilityStorageBuffer8BitAccess, "SPV_KHR_8bit_storage"},
    {Feature::Int16, spv::CapabilityStorageBuffer16BitAccess},
    {Feature::Int64, spv::CapabilityInt64},
    {Feature::F64, spv::CapabilityFloat64},
    {Feature::AtomicI64, spv::CapabilityInt64Atomics},
    {Feature::SharedAtomicI64, spv::CapabilityInt64Atomics},
    {Feature::AtomicAddF32, spv::CapabilityAtomicFloat32AddEXT, "SPV_EXT_shader_atomic_float_add"},
    {Feature::AtomicAddF64, spv::CapabilityAtomicFloat64AddEXT, "SPV_EXT_shader_atomic_float_add"},
    {Feature::NearestEven, spv::CapabilityRoundingModeRTE, "SPV_KHR_float_controls"},
    {Feature::SpecialValues, spv::CapabilitySignedZeroInfNanPreserve, "SPV_KHR_float_controls"},
    {Feature::Subgroups, spv::CapabilityGroupNonUniform},
    {Feature::Matrix, spv::CapabilityGroupNonUniform},
};

constexpr uint32_t kOrdersShared =
    uint32_t{spv::MemorySemanticsAcquireReleaseMask} | spv::MemorySemanticsWorkgroupMemoryMask;
constexpr uint32_t kOrdersAll = kOrdersShared | spv::MemorySemanticsUniformMemoryMask;

/// Unless it is asked, Vulkan lets a driver round either way, and ignore special values. It may
/// demand one rounding mode for all of a module's types.
SmallVector<FloatControl> floatControlsFor(const Resources &resources) {
  SmallVector<FloatControl> controls;
  if (resources.needs(Feature::NearestEven)) {
    if (llvm::any_of(resources.features.cooperativeShapes(),
                     [](const CooperativeShape &shape) { return shape.type == Scalar::F16; }))
      controls.push_back({spv::ExecutionModeRoundingModeRTE, 16});
    controls.push_back({spv::ExecutionModeRoundingModeRTE, 32});
    if (resources.needs(Feature::F64))
      controls.push_back({spv::ExecutionModeRoundingModeRTE, 64});
  }
  if (resources.needs(Feature::SpecialValues))
    controls.push_back({spv::ExecutionModeSignedZeroInfNanPreserve, 32});
  return controls;
}

class Emitter {
public:
  explicit Emitter(Resources &resources)
      : resources(resources), writer(resources.needs(Feature::Matrix)), storage(writer, resources),
        i32(IntegerType::get(resources.kernel.getContext(), 32)) {}

  FailureOr<std::vector<uint32_t>> emitModule() {
    for (const Requirement &requirement : kRequirements)
      if (resources.needs(requirement.feature))
        writer.require(requirement.capability, requirement.extension);
    for (kc::FuncOp function : resources.functions)
      functions[function.getSymName()] =
          emitFunction(function.getSymName(), function.getRegion().front(), function.getReturned());
    resources.kernel.walk([&](Operation *op) {
      if (isa<kc::FragmentNumberOp, kc::FragmentReduceOp>(op))
        fragmentFunctions[op] = emitFunctionOfFragment(writer, op);
    });
    Id main =
        emitFunction(signatureOf(resources.kernel).name, resources.kernel.getRegion().front(), {});
    if (hasFailed)
      return failure();
    return writer.finish(main, resources.layout.threads, floatControlsFor(resources));
  }

private:
  Words get(ValueRange range) const {
    return llvm::map_to_vector<8>(range, [&](Value value) { return ids.lookup(value); });
  }

  void set(Value value, Id id) {
    ids[value] = id;
    if (!value.getDefiningOp<arith::ConstantOp>())
      writer.name(id, nameOf(value));
  }

  void alias(ValueRange values, ArrayRef<Id> sources) {
    for (auto [value, id] : llvm::zip_equal(values, sources))
      ids[value] = id;
  }

  /// Several results travel as a struct.
  Id returnType(TypeRange types) {
    Words fields = llvm::map_to_vector<8>(types, [&](Type type) { return writer.valueType(type); });
    if (fields.size() == 1)
      return fields.front();
    return writer.type(fields.empty() ? spv::OpTypeVoid : spv::OpTypeStruct, fields);
  }

  Id emitFunction(StringRef name, Block &body, ValueRange returned) {
    Block::BlockArgListType parameters;
    if (isa<kc::FuncOp>(body.getParentOp()))
      parameters = body.getArguments();
    Id result = returnType(returned.getTypes());
    Words signature = {result};
    for (Value parameter : parameters)
      signature.push_back(writer.valueType(parameter.getType()));
    Id function = writer.emitValue(
        spv::OpFunction, result,
        {spv::FunctionControlMaskNone, writer.type(spv::OpTypeFunction, signature)});
    writer.name(function, name);
    for (Value parameter : parameters)
      set(parameter,
          writer.emitValue(spv::OpFunctionParameter, writer.valueType(parameter.getType()), {}));

    writer.startBlock(writer.newId());
    storage.declareLocals(body);
    for (kc::MatrixOp matrix : body.getOps<kc::MatrixOp>())
      set(matrix, declareFragment(writer, cast<kc::FragmentType>(matrix.getType())));
    emitOperations(body);
    Words values = get(returned);
    if (values.size() > 1)
      values = {writer.emitValue(spv::OpCompositeConstruct, result, values)};
    writer.emit(values.empty() ? spv::OpReturn : spv::OpReturnValue, values);
    writer.emit(spv::OpFunctionEnd);
    return function;
  }

  void emitCall(kc::CallOp op) {
    Words operands = {functions.at(op.getCallee())};
    operands.append(get(op.getInputs()));
    Id value = writer.emitValue(spv::OpFunctionCall, returnType(op.getResultTypes()), operands);
    if (op.getNumResults() == 1)
      return set(op.getResult(0), value);
    for (OpResult result : op.getResults())
      set(result, writer.emitValue(spv::OpCompositeExtract, writer.valueType(result.getType()),
                                   {value, result.getResultNumber()}));
  }

  //===-- Control flow ------------------------------------------------------------------------===//

  void emitIf(scf::IfOp op) {
    bool hasElse = !op.getElseRegion().empty();
    Id thenLabel = writer.newId();
    Id merge = writer.newId();
    Id elseLabel = hasElse ? writer.newId() : merge;
    writer.emit(spv::OpSelectionMerge, {merge, spv::SelectionControlMaskNone});
    writer.emit(spv::OpBranchConditional, {ids.lookup(op.getCondition()), thenLabel, elseLabel});
    auto emitArm = [&](Id label, Region &region) {
      writer.startBlock(label);
      emitOperations(region.front());
      writer.emit(spv::OpBranch, merge);
      return writer.currentBlock();
    };
    Id thenEnd = emitArm(thenLabel, op.getThenRegion());
    Id elseEnd = hasElse ? emitArm(elseLabel, op.getElseRegion()) : 0;

    writer.startBlock(merge);
    for (auto [index, result] : llvm::enumerate(op.getResults()))
      set(result, writer.emitValue(spv::OpPhi, writer.valueType(result.getType()),
                                   {ids.lookup(op.thenYield().getOperand(index)), thenEnd,
                                    ids.lookup(op.elseYield().getOperand(index)), elseEnd}));
  }

  /// A loop that carries `carried`, starting from `initial`. `test` gives the condition for running
  /// `body`, and `body` gives the next values.
  void emitLoop(ValueRange carried, ArrayRef<Id> initial, function_ref<Id()> test,
                function_ref<Words()> body,
                spv::LoopControlMask control = spv::LoopControlMaskNone) {
    Id before = writer.currentBlock();
    Id header = writer.newId();
    Id testLabel = writer.newId();
    Id bodyLabel = writer.newId();
    Id latch = writer.newId();
    Id merge = writer.newId();
    writer.emit(spv::OpBranch, header);

    writer.startBlock(header);
    SmallVector<size_t> nextValueSlots;
    for (auto [value, first] : llvm::zip_equal(carried, initial)) {
      set(value, writer.emitValue(spv::OpPhi, writer.valueType(value.getType()),
                                  {first, before, 0, latch}));
      nextValueSlots.push_back(writer.position(1));
    }
    writer.emit(spv::OpLoopMerge, {merge, latch, control});
    writer.emit(spv::OpBranch, testLabel);

    writer.startBlock(testLabel);
    writer.emit(spv::OpBranchConditional, {test(), bodyLabel, merge});

    writer.startBlock(bodyLabel);
    for (auto [slot, next] : llvm::zip_equal(nextValueSlots, body()))
      writer.patch(slot, next);
    writer.emit(spv::OpBranch, latch);

    writer.startBlock(latch);
    writer.emit(spv::OpBranch, header);
    writer.startBlock(merge);
  }

  void emitFor(scf::ForOp op) {
    Words initial = {ids.lookup(op.getLowerBound())};
    initial.append(get(op.getInitArgs()));
    auto counter = [&] { return ids.lookup(op.getInductionVar()); };
    auto test = [&] {
      return writer.emitValue(spv::OpULessThan, writer.type(spv::OpTypeBool),
                              {counter(), ids.lookup(op.getUpperBound())});
    };
    auto body = [&] {
      emitOperations(*op.getBody());
      Words next = {
          writer.emitValue(spv::OpIAdd, writer.valueType(i32), {counter(), writer.u32(1)})};
      next.append(get(op.getYieldedValues()));
      return next;
    };
    emitLoop(op.getBody()->getArguments(), initial, test, body,
             staysRolled(op) ? spv::LoopControlDontUnrollMask : spv::LoopControlMaskNone);
    alias(op.getResults(), get(op.getRegionIterArgs()));
  }

  void emitWhile(scf::WhileOp op) {
    scf::ConditionOp condition = op.getConditionOp();
    auto test = [&] {
      emitOperations(*op.getBeforeBody());
      return ids.lookup(condition.getCondition());
    };
    emitLoop(op.getBeforeArguments(), get(op.getInits()), test, [&] {
      alias(op.getAfterArguments(), get(condition.getArgs()));
      emitOperations(*op.getAfterBody());
      return get(op.getYieldOp().getResults());
    });
    alias(op.getResults(), get(condition.getArgs()));
  }

  //===-- Cooperation -------------------------------------------------------------------------===//

  void emitBarrier(uint32_t semantics) {
    Id group = writer.u32(spv::ScopeWorkgroup);
    writer.emit(spv::OpControlBarrier, {group, group, writer.u32(semantics)});
  }

  Id emitCollective(kc::CollectiveOp op) {
    Id word = writer.valueType(i32);
    Words operands = {writer.u32(spv::ScopeSubgroup)};
    operands.append(get(op.getOperands()));
    if (op.getKind() == kc::CollectiveKind::ballot) {
      writer.require(spv::CapabilityGroupNonUniformBallot);
      Id ballot = writer.emitValue(spv::OpGroupNonUniformBallot,
                                   writer.type(spv::OpTypeVector, {word, 4}), operands);
      return writer.emitValue(spv::OpCompositeExtract, word, {ballot, 0});
    }
    writer.require(spv::CapabilityGroupNonUniformShuffle);
    bool isXor = op.getKind() == kc::CollectiveKind::shuffle_xor;
    return writer.emitValue(
        isXor ? spv::OpGroupNonUniformShuffleXor : spv::OpGroupNonUniformShuffle, word, operands);
  }

  Id emitId(kc::IdOp op) {
    switch (op.getKind()) {
    case kc::IdKind::hw_group:
      return storage.builtin(spv::BuiltInWorkgroupId, op.getDim());
    case kc::IdKind::hw_lane:
      return storage.builtin(spv::BuiltInSubgroupLocalInvocationId);
    case kc::IdKind::hw_subgroup:
      return storage.builtin(spv::BuiltInSubgroupId);
    default:
      return storage.builtin(spv::BuiltInLocalInvocationId);
    }
  }

  Id indexOf(kc::AccessOpInterface access) const { return ids.lookup(access.getIndices().front()); }

  void emitLoad(kc::LoadOp op) {
    if (op.getUniform())
      emitBarrier(kOrdersShared);
    set(op, storage.load(op, indexOf(op)));
    if (op.getUniform())
      emitBarrier(kOrdersShared);
  }

  void emitOperations(Block &block) {
    for (Operation &op : block) {
      if (hasFailed)
        return;
      llvm::TypeSwitch<Operation *>(&op)
          .Case<kc::AllocOp, kc::TableOp, kc::MatrixOp, kc::ReturnOp, scf::YieldOp,
                scf::ConditionOp>([](auto) {})
          .Case([&](scf::IfOp op) { emitIf(op); })
          .Case([&](scf::ForOp op) { emitFor(op); })
          .Case([&](scf::WhileOp op) { emitWhile(op); })
          .Case([&](kc::CallOp op) { emitCall(op); })
          .Case([&](kc::IdOp op) { set(op, emitId(op)); })
          .Case([&](kc::WordOp op) { set(op, storage.word(op.getIndex())); })
          .Case([&](kc::AddressOp op) { set(op, storage.address(op, indexOf(op))); })
          .Case(
              [&](kc::FragmentSubgroupOp op) { set(op, storage.builtin(spv::BuiltInSubgroupId)); })
          .Case([&](kc::FragmentLaneOp op) {
            set(op, storage.builtin(spv::BuiltInSubgroupLocalInvocationId));
          })
          .Case([&](kc::FragmentLoadOp op) {
            emitFragmentLoad(writer, storage, op, ids.lookup(op.getFragment()),
                             ids.lookup(op.getStart()));
          })
          .Case([&](kc::FragmentStoreOp op) {
            emitFragmentStore(writer, storage, op, ids.lookup(op.getFragment()),
                              ids.lookup(op.getStart()));
          })
          .Case([&](kc::FragmentClearOp op) {
            emitFragmentClear(writer, op, ids.lookup(op.getFragment()));
          })
          .Case([&](kc::FragmentMmaOp op) {
            emitFragmentProduct(writer, op, ids.lookup(op.getSum()), ids.lookup(op.getLeft()),
                                ids.lookup(op.getRight()));
          })
          .Case([&](kc::FragmentPackOp op) {
            emitFragmentPack(writer, op, ids.lookup(op.getFragment()), get(op.getElements()));
          })
          .Case([&](kc::FragmentUnpackOp op) {
            alias(op.getResults(), emitFragmentUnpack(writer, op, ids.lookup(op.getFragment())));
          })
          .Case([&](kc::FragmentNumberOp op) {
            emitFragmentNumber(writer, op, ids.lookup(op.getFragment()), fragmentFunctions.at(op));
          })
          .Case([&](kc::FragmentReduceOp op) {
            emitFragmentReduce(writer, op, ids.lookup(op.getFragment()), fragmentFunctions.at(op));
          })
          .Case([&](kc::FragmentConvertOp op) {
            emitFragmentConvert(writer, op, ids.lookup(op.getLeft()), ids.lookup(op.getSum()));
          })
          .Case([&](kc::LoadOp op) { emitLoad(op); })
          .Case([&](kc::StoreOp op) { storage.store(op, indexOf(op), ids.lookup(op.getValue())); })
          .Case([&](kc::AtomicOp op) {
            set(op, storage.atomic(op, indexOf(op), get(op.getInputs())));
          })
          .Case([&](kc::BarrierOp op) {
            emitBarrier(op.getSharedOnly() ? kOrdersShared : kOrdersAll);
          })
          .Case([&](kc::FenceOp) {
            writer.emit(spv::OpMemoryBarrier,
                        {writer.u32(spv::ScopeDevice), writer.u32(kOrdersAll)});
          })
          .Case([&](kc::CollectiveOp op) { set(op, emitCollective(op)); })
          .Default([&](Operation *op) {
            FailureOr<Id> value = emitArithmetic(writer, resources, op, get(op->getOperands()));
            hasFailed = failed(value);
            set(op->getResult(0), value.value_or(0));
          });
    }
  }

  Resources &resources;
  ModuleWriter writer;
  Storage storage;
  Type i32;
  llvm::DenseMap<Value, Id> ids;
  llvm::StringMap<Id> functions;
  llvm::DenseMap<Operation *, Id> fragmentFunctions;
  bool hasFailed = false;
};

} // namespace

FailureOr<std::vector<uint32_t>> emitSPIRV(Resources &resources) {
  return Emitter(resources).emitModule();
}

} // namespace kernelc::shader
