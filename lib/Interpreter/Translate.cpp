// Translates the front end's IR into the register program of Code.h.
//
// Each value maps to a list of registers, one for each lane, so building, shuffling or extending a
// value costs no instruction. Every register has one writer, but for those that scf carries.

#include "Arithmetic.h"
#include "Assembler.h"
#include "ExpandGroupLoops.h"
#include "ExpandTiles.h"
#include "Places.h"

#include "kernelc/IR/Builder.h"
#include "kernelc/IR/MathKinds.h"
#include "kernelc/IR/ModuleInfo.h"
#include "kernelc/IR/Properties.h"
#include "kernelc/IR/Refusal.h"
#include "kernelc/Interpreter/Interpreter.h"
#include "kernelc/Transforms/Numerics.h"
#include "kernelc/Transforms/Passes.h"

#include "llvm/ADT/TypeSwitch.h"

#include <numeric>

using namespace mlir;

namespace kernelc::interpreter {
namespace {

/// Scalar::Bool for i1.
Scalar laneScalar(Value value, bool isSigned = false) {
  return scalarOf(getElementTypeOrSelf(value.getType()), isSigned);
}

uint8_t widthOf(Value value) { return laneBits(value.getType()); }

class Translator : Assembler {
public:
  Translator(Code &code, Layout &layout, const llvm::SourceMgr *sources)
      : Assembler(code), layout(layout), places(code, sources) {}

  LogicalResult translateModule(ModuleOp module) {
    for (auto function : module.getOps<kc::FuncOp>()) {
      allocate(function.getBody()->getArguments());
      functions[function.getSymNameAttr()] = {function, allocate(1)[0]};
    }
    kc::KernelOp kernel = kernelOf(module);
    declareParameters(kernel);
    translate(*kernel.getBody());
    emit({Opcode::End});
    for (auto function : module.getOps<kc::FuncOp>()) {
      Function &entry = functions[function.getSymNameAttr()];
      entry.start = here();
      translate(*function.getBody());
      move(entry.results(*this), lanesOf(function.getReturned()));
      emit({.opcode = Opcode::Return, .a = entry.returnAddress});
    }
    for (auto [call, callee] : calls)
      code.instructions[call].result = functions[callee].start;
    if (!layout.messages.empty())
      layout.bindings.push_back(Layout::kLogBinding);
    return success(!refused);
  }

private:
  struct Function {
    kc::FuncOp op;
    Register returnAddress = 0;
    uint32_t start = 0;
    Registers returned;

    const Registers &results(Translator &translator) {
      if (returned.empty())
        for (Value value : op.getReturned())
          returned.append(translator.allocate(laneCount(value.getType())));
      return returned;
    }
  };

  //===----------------------------------------------------------------------------------------===//
  // Values
  //===----------------------------------------------------------------------------------------===//

  using Assembler::allocate;

  Registers allocate(ValueRange range) {
    Registers all;
    for (Value value : range)
      all.append(values[value] = allocate(laneCount(value.getType())));
    return all;
  }

  Registers lanesOf(ValueRange range) const {
    Registers all;
    for (Value value : range)
      all.append(values.at(value));
    return all;
  }

  /// A scalar stands for every lane, and a missing operand for zero.
  Register laneOf(Value value, unsigned lane = 0) const {
    if (!value)
      return kZero;
    const Registers &lanes = values.at(value);
    return lanes[lane % lanes.size()];
  }

  void define(Value value, Registers lanes) { values[value] = std::move(lanes); }

  void define(ValueRange range, ValueRange sameAs) {
    for (auto [value, other] : llvm::zip_equal(range, sameAs))
      define(value, lanesOf(other));
  }

  /// Repeats `instruction` for each lane of `result`, on the same lane of each operand.
  void laneWise(Value result, Instruction instruction, ValueRange operands) {
    const std::array fields = {&instruction.a, &instruction.b, &instruction.c};
    Registers lanes;
    for (unsigned lane = 0; lane < laneCount(result.getType()); ++lane) {
      for (auto [field, operand] : llvm::zip(fields, operands))
        *field = laneOf(operand, lane);
      lanes.push_back(compute(instruction));
    }
    define(result, lanes);
  }

  void refuse(Operation *op) {
    if (!refused)
      emitRefusal(op->getLoc()) << "the interpreter cannot run this '" << op->getName()
                                << "': it takes only the IR that the front end writes";
    refused = true;
    for (Value result : op->getResults())
      if (!isa<kc::MemoryType>(result.getType()))
        allocate(result);
  }

  //===----------------------------------------------------------------------------------------===//
  // Parameters and memory
  //===----------------------------------------------------------------------------------------===//

  void declare(Value value, Memory memory, StringRef name) {
    memory.space = cast<kc::MemoryType>(value.getType()).getSpace();
    memories[value] = code.memories.size();
    code.memories.push_back(memory);
    code.memoryNames.push_back(name.str());
  }

  void declareParameters(kc::KernelOp kernel) {
    const Signature &signature = signatureOf(kernel);
    code.shape.isGroupKernel = signature.group ? 1 : 0;
    code.shape.group = signature.group.value_or(code.shape.group);
    const auto arguments = kernel.getBody()->getArguments();
    for (uint32_t index = 0; index < arguments.size(); ++index) {
      const Parameter &parameter = signature.parameters[index];
      const uint64_t bits = parameter.type.sizeInBits();
      if (parameter.isBuffer()) {
        layout.words.push_back({Word::Source::Length, index});
        const Register length = allocate(1)[0];
        code.inputs.push_back({length, index});
        lengths[arguments[index]] = length;
        layout.bindings.push_back(index);
        layout.words.push_back({Word::Source::Offset, index});
        for (uint32_t part = 0; parameter.isTensor() && part < ShapeWords::kCount; ++part)
          layout.words.push_back({Word::Source::Shape, index, part});
      } else {
        for (uint32_t part = 0; part < llvm::divideCeil(bits, 32); ++part)
          layout.words.push_back({Word::Source::Value, index, part});
      }
      if (isa<kc::MemoryType>(arguments[index].getType()))
        declare(arguments[index], {.parameter = index, .bits = bits}, parameter.name);
      else
        declareValue(arguments[index], index);
    }
  }

  void declareValue(Value argument, uint32_t parameter) {
    const uint32_t bits = infoOf(laneScalar(argument)).bits;
    for (auto [lane, destination] : llvm::enumerate(allocate(argument)))
      code.inputs.push_back({destination, parameter, uint32_t(lane * bits), bits});
    if (widthOf(argument) == 1)
      laneWise(argument, {.opcode = Opcode::NotEqual, .b = kZero}, argument);
  }

  void translate(kc::AllocOp op) {
    const bool isShared = op.getType().getSpace() == kc::Space::shared;
    uint64_t &total = isShared ? code.shape.sharedBytes : code.shape.localBytes;
    declare(op, {.start = total, .bits = 8 * op.getBytes()}, nameOf(op));
    total += op.getBytes();
  }

  void translate(kc::TableOp op) {
    declare(op, {.start = code.tables.size(), .bits = 32 * op.getWords().size()}, nameOf(op));
    for (const uint32_t word : op.getWords())
      for (unsigned shift = 0; shift < 32; shift += 8)
        code.tables.push_back(word >> shift);
  }

  void translate(kc::LengthOp op) { define(op, {lengths.lookup(op.getBuffer())}); }

  void translate(kc::ShapeOp op) {
    code.inputs.push_back({allocate(op.getResult())[0],
                           cast<BlockArgument>(op.getTensor()).getArgNumber(), op.getPart() + 1});
  }

  void translate(kc::SetGridOp op) {
    emit({.opcode = Opcode::SetGrid,
          .a = laneOf(op.getX()),
          .b = laneOf(op.getY()),
          .c = laneOf(op.getZ())});
  }

  void addBounds(Value guard, uint32_t place) {
    if (auto both = guard.getDefiningOp<arith::AndIOp>()) {
      addBounds(both.getLhs(), place);
      addBounds(both.getRhs(), place);
    } else if (auto check = guard.getDefiningOp<kc::InBoundsOp>()) {
      code.bounds.push_back({laneOf(check), laneOf(check.getIndex()), laneOf(check.getLength()),
                             place, widthOf(check.getIndex()), check.getIsSigned()});
    }
  }

  void translate(kc::InBoundsOp op) {
    laneWise(op, {Opcode::InBounds, widthOf(op.getIndex()), op.getIsSigned()}, op->getOperands());
    // A lane of a vector is guarded by a select, not by an access.
    if (llvm::any_of(op->getUsers(), llvm::IsaPred<arith::SelectOp, kc::SplatOp>)) {
      emit({.opcode = Opcode::CheckIndex, .c = uint32_t(code.bounds.size())});
      addBounds(op, places.number(op.getLoc()));
    }
  }

  /// Adds an entry to the table of accesses, and returns its number.
  uint32_t describe(kc::AccessOpInterface op) {
    const Type type = op.getAccessType();
    Access access{.offset = static_cast<int64_t>(op.getOffset()),
                  .memory = memories.lookup(op.getMemory()),
                  .place = places.number(op.getLoc()),
                  .lanes = uint16_t(laneCount(type)),
                  .scalar = scalarOf(getElementTypeOrSelf(type), false)};
    access.laneBits = infoOf(access.scalar).bits;
    uint64_t &granule = code.memories[access.memory].granule;
    granule = std::gcd(granule, std::gcd(op.getOffset(), access.lanes * access.laneBits));

    access.terms.begin = code.terms.size();
    for (auto [index, stride] : llvm::zip_equal(op.getIndices(), op.getStrides())) {
      code.terms.push_back({stride, laneOf(index)});
      granule = std::gcd(granule, stride);
    }
    access.terms.end = code.terms.size();
    access.bounds.begin = code.bounds.size();
    if (Value guard = op.getGuard()) {
      access.guard = laneOf(guard);
      addBounds(guard, access.place);
    }
    access.bounds.end = code.bounds.size();
    code.accesses.push_back(access);
    return code.accesses.size() - 1;
  }

  void translateAccess(kc::AccessOpInterface op) {
    auto isVector = [](Value value) { return value && isa<VectorType>(value.getType()); };
    if (llvm::any_of(op.getIndices(), isVector) || isVector(op.getGuard()) ||
        !memories.contains(op.getMemory())) {
      refuse(op);
    } else if (auto store = dyn_cast<kc::StoreOp>(*op)) {
      emit({.opcode = Opcode::Store, .a = gather(lanesOf(store.getValue())), .c = describe(op)});
    } else if (auto atomic = dyn_cast<kc::AtomicOp>(*op)) {
      Registers inputs = lanesOf(atomic.getInputs());
      inputs.resize(2, kZero);
      emit({Opcode::Atomic, 0, uint16_t(atomic.getKind()), allocate(op->getResults())[0], inputs[0],
            inputs[1], describe(op)});
    } else {
      if (cast<kc::LoadOp>(*op).getUniform())
        emit({.opcode = Opcode::Barrier, .c = places.number(op.getLoc())});
      emit({.opcode = Opcode::Load, .result = allocate(op->getResults())[0], .c = describe(op)});
    }
  }

  //===----------------------------------------------------------------------------------------===//
  // Arithmetic and vectors
  //===----------------------------------------------------------------------------------------===//

  void translate(arith::ConstantOp op) {
    auto bitsOf = [&](Attribute lane) {
      auto number = dyn_cast<FloatAttr>(lane);
      const APInt bits =
          number ? number.getValue().bitcastToAPInt() : cast<IntegerAttr>(lane).getValue();
      return constant(bits.getZExtValue());
    };
    if (auto vector = dyn_cast<DenseElementsAttr>(op.getValue()))
      define(op, llvm::map_to_vector<4>(vector.getValues<Attribute>(), bitsOf));
    else
      define(op, {bitsOf(op.getValue())});
  }

  void translate(arith::CmpIOp op) {
    using enum arith::CmpIPredicate;
    SmallVector<Value, 2> operands = op->getOperands();
    auto is = [&](auto... any) { return ((op.getPredicate() == any) || ...); };
    if (is(sgt, sge, ugt, uge))
      std::swap(operands[0], operands[1]);
    Opcode opcode = is(eq) ? Opcode::Equal : Opcode::NotEqual;
    if (is(slt, sgt, sle, sge))
      opcode = is(slt, sgt) ? Opcode::LessSigned : Opcode::LessEqualSigned;
    else if (is(ult, ugt, ule, uge))
      opcode = is(ult, ugt) ? Opcode::LessUnsigned : Opcode::LessEqualUnsigned;
    laneWise(op, {opcode, widthOf(operands[0])}, operands);
  }

  void translate(arith::ExtUIOp op) { define(op, lanesOf(op.getIn())); }
  void translate(arith::ExtSIOp op) {
    laneWise(op, {Opcode::SignExtend, widthOf(op.getIn()), widthOf(op)}, op.getIn());
  }
  void translate(arith::TruncIOp op) { laneWise(op, {Opcode::GetField, widthOf(op)}, op.getIn()); }

  void translate(kc::MathOp op) {
    const Value first = op.getInputs()[0];
    if (op.getKind() == kc::MathKind::opaque) {
      define(op, lanesOf(first));
      return;
    }
    const ScalarInfo &type = infoOf(laneScalar(first));
    if (kc::infoOf(op.getKind()).isMathFunction || (type.isFloat() && type.bits < 32)) {
      refuse(op);
      return;
    }
    Opcode opcode = Opcode::IntegerMath;
    if (type.isFloat())
      opcode = type.bits == 32 ? Opcode::F32Math : Opcode::F64Math;
    laneWise(op, {opcode, widthOf(first), uint16_t(op.getKind())}, op.getInputs());
  }

  void translate(kc::ConvertOp op) {
    laneWise(op,
             {.opcode = Opcode::Convert,
              .bits = uint8_t(laneScalar(op.getInput(), op.getFromSigned())),
              .kind = uint16_t(laneScalar(op, op.getToSigned())),
              .b = op.getSaturate() ? 1U : 0U},
             op.getInput());
  }

  void translate(kc::BitcastOp op) {
    const unsigned from = widthOf(op.getInput());
    const unsigned to = widthOf(op);
    const Registers input = lanesOf(op.getInput());
    Registers lanes;
    for (unsigned bit = 0; bit < bitWidth(op.getType()); bit += to)
      lanes.push_back(to < from ? field(input[bit / from], bit % from, to)
                                : join(ArrayRef(input).slice(bit / from, to / from), from));
    define(op, lanes);
  }

  void translate(kc::SplatOp op) {
    define(op, Registers(laneCount(op.getType()), laneOf(op.getInput())));
  }
  void translate(kc::BuildOp op) { define(op, lanesOf(op.getLanes())); }

  Register wrappedIndex(Value index, size_t count) {
    return compute({.opcode = Opcode::And, .a = laneOf(index), .b = constant(count - 1)});
  }

  void translate(kc::ExtractOp op) {
    const Registers lanes = lanesOf(op.getVector());
    if (const auto index = constantOf(op.getIndex()))
      define(op, {lanes[*index % lanes.size()]});
    else
      define(op, {compute({Opcode::Pick, 0, uint16_t(lanes.size()), 0, gather(lanes),
                           wrappedIndex(op.getIndex(), lanes.size())})});
  }

  void translate(kc::InsertOp op) {
    Registers lanes = lanesOf(op.getVector());
    const Register index = wrappedIndex(op.getIndex(), lanes.size());
    for (auto [number, lane] : llvm::enumerate(lanes)) {
      const Register here = compute({.opcode = Opcode::Equal, .a = index, .b = constant(number)});
      lane = compute({Opcode::Select, 0, 0, 0, here, laneOf(op.getValue()), lane});
    }
    define(op, lanes);
  }

  void translate(kc::ShuffleOp op) {
    const Registers both = lanesOf(op->getOperands());
    define(op, llvm::map_to_vector<4>(op.getLanes(), [&](int32_t lane) { return both[lane]; }));
  }

  void translate(kc::SwizzleOp op) {
    const auto count = uint16_t(laneCount(op.getType()));
    const Register table = gather(lanesOf(op.getVector()));
    define(op, llvm::map_to_vector<4>(lanesOf(op.getIndices()), [&](Register index) {
             return compute({Opcode::Pick, 0, count, 0, table, index});
           }));
  }

  void translate(kc::MaskOp op) {
    const Registers lanes = lanesOf(op.getInput());
    Register result = join(lanes, 1);
    if (op.getKind() == kc::MaskKind::any)
      result = compute({.opcode = Opcode::NotEqual, .a = result, .b = kZero});
    else if (op.getKind() == kc::MaskKind::all)
      result = compute({.opcode = Opcode::Equal, .a = result, .b = constant(maskOf(lanes.size()))});
    define(op, {result});
  }

  //===----------------------------------------------------------------------------------------===//
  // Control flow and cooperation
  //===----------------------------------------------------------------------------------------===//

  /// Runs a block, and moves what it yields to `destination`.
  void translate(Block &block, ArrayRef<Register> destination) {
    translate(block);
    move(destination, lanesOf(block.getTerminator()->getOperands()));
  }

  void translate(scf::IfOp op) {
    const Registers results = allocate(op.getResults());
    uint32_t skip = emit({.opcode = Opcode::JumpIfZero, .a = laneOf(op.getCondition())});
    translate(*op.thenBlock(), results);
    if (Block *otherwise = op.elseBlock()) {
      land(std::exchange(skip, emit({Opcode::Jump})));
      translate(*otherwise, results);
    }
    land(skip);
  }

  void translate(scf::ForOp op) {
    const Register counter = allocate(op.getInductionVar())[0];
    const Registers carried = allocate(op.getResults());
    define(op.getRegionIterArgs(), op.getResults());
    move(counter, lanesOf(op.getLowerBound()));
    move(carried, lanesOf(op.getInitArgs()));
    const uint32_t top = here();
    const Register more =
        compute({.opcode = Opcode::LessUnsigned, .a = counter, .b = laneOf(op.getUpperBound())});
    const uint32_t exit = emit({.opcode = Opcode::JumpIfZero, .a = more});
    translate(*op.getBody(), carried);
    emit({Opcode::Add, 64, 0, counter, counter, laneOf(op.getStep())});
    emit({.opcode = Opcode::Jump, .result = top});
    land(exit);
  }

  void translate(scf::WhileOp op) {
    const Registers carried = allocate(op.getBeforeArguments());
    move(carried, lanesOf(op.getInits()));
    const uint32_t top = here();
    translate(*op.getBeforeBody());
    scf::ConditionOp condition = op.getConditionOp();
    define(op.getResults(), condition.getArgs());
    define(op.getAfterArguments(), condition.getArgs());
    const uint32_t exit =
        emit({.opcode = Opcode::JumpIfZero, .a = laneOf(condition.getCondition())});
    translate(*op.getAfterBody(), carried);
    emit({.opcode = Opcode::Jump, .result = top});
    land(exit);
  }

  void translate(kc::CallOp op) {
    const StringAttr name = op.getCalleeAttr().getAttr();
    Function &callee = functions[name];
    move(lanesOf(callee.op.getBody()->getArguments()), lanesOf(op.getInputs()));
    calls.emplace_back(emit({.opcode = Opcode::Call, .a = callee.returnAddress}), name);
    move(allocate(op.getResults()), callee.results(*this));
  }

  void translate(kc::IdOp op) {
    if (kc::isOfHardware(op.getKind()))
      refuse(op);
    else
      define(op, {idRegister(op.getKind(), op.getDim())});
  }

  void translate(kc::BarrierOp op) {
    emit({.opcode = Opcode::Barrier, .c = places.number(op.getLoc())});
  }
  void translate(kc::FenceOp) { emit({Opcode::Fence}); }

  void translate(kc::CollectiveOp op) {
    const bool isGroup = op.getScope() == kc::Scope::group;
    define(op,
           {compute({isGroup ? Opcode::GroupCollective : Opcode::SubgroupCollective,
                     uint8_t(laneScalar(op.getInput())), uint16_t(op.getKind()), 0,
                     laneOf(op.getInput()), laneOf(op.getLane()), places.number(op.getLoc())})});
  }

  void translate(kc::ReportOp op) {
    Message message{op.getFailure(), code.places[places.number(op.getLoc())], op.getFormat().str()};
    Registers lanes;
    for (auto [index, value] : llvm::enumerate(op.getValues())) {
      const ScalarInfo &type =
          infoOf(laneScalar(value, index < 64 && ((op.getSignedValues() >> index) & 1) != 0));
      Scalar sent = type.scalar;
      if (type.isFloat() && type.bits < 32)
        sent = Scalar::F32;
      else if (type.scalar != Scalar::Bool && type.bits < 32)
        sent = type.isSigned ? Scalar::I32 : Scalar::U32;
      message.values.push_back(sent);
      lanes.push_back(
          compute({Opcode::Convert, uint8_t(type.scalar), uint16_t(sent), 0, laneOf(value)}));
    }
    emit({.opcode = Opcode::Report, .a = gather(lanes), .c = uint32_t(layout.messages.size())});
    layout.messages.push_back(std::move(message));
  }

  void translate(Block &block) {
    for (Operation &op : block) {
      auto as = [&](Opcode opcode) {
        return [&, opcode](Operation *) {
          laneWise(op.getResult(0), {opcode, widthOf(op.getResult(0))}, op.getOperands());
        };
      };
      llvm::TypeSwitch<Operation *>(&op)
          .Case<arith::AddIOp>(as(Opcode::Add))
          .Case<arith::SubIOp>(as(Opcode::Sub))
          .Case<arith::MulIOp>(as(Opcode::Mul))
          .Case<arith::AndIOp>(as(Opcode::And))
          .Case<arith::OrIOp>(as(Opcode::Or))
          .Case<arith::XOrIOp>(as(Opcode::Xor))
          .Case<arith::SelectOp>(as(Opcode::Select))
          .Case<arith::ConstantOp, arith::CmpIOp, arith::ExtUIOp, arith::ExtSIOp, arith::TruncIOp,
                scf::IfOp, scf::ForOp, scf::WhileOp, kc::CallOp, kc::IdOp, kc::MathOp,
                kc::ConvertOp, kc::BitcastOp, kc::SplatOp, kc::BuildOp, kc::ExtractOp, kc::InsertOp,
                kc::ShuffleOp, kc::SwizzleOp, kc::MaskOp, kc::AllocOp, kc::TableOp, kc::LengthOp,
                kc::ShapeOp, kc::SetGridOp, kc::InBoundsOp, kc::BarrierOp, kc::FenceOp,
                kc::CollectiveOp, kc::ReportOp>([&](auto known) { this->translate(known); })
          .Case([&](kc::AccessOpInterface access) { translateAccess(access); })
          .Case<scf::YieldOp, scf::ConditionOp, kc::ReturnOp>([](Operation *) {})
          .Default([&](Operation *other) { refuse(other); });
    }
  }

  Layout &layout;
  Places places;
  DenseMap<Value, Registers> values;
  DenseMap<Value, uint32_t> memories;
  DenseMap<Value, Register> lengths;
  DenseMap<StringAttr, Function> functions;
  /// Each call instruction, until its target is known.
  std::vector<std::pair<uint32_t, StringAttr>> calls;
  bool refused = false;
};

} // namespace
} // namespace kernelc::interpreter

FailureOr<kernelc::Variant> kernelc::compileForInterpreter(ModuleOp module,
                                                           const llvm::SourceMgr *sources) {
  interpreter::expandTiles(module);
  if (failed(lowerTensors(module)))
    return failure();
  interpreter::expandGroupLoops(module);
  if (failed(expandMathFunctions(module)))
    return failure();
  Variant variant{.target = "ref"};
  interpreter::Code code;
  interpreter::Translator translator(code, variant.layout, sources);
  if (failed(translator.translateModule(module)))
    return failure();
  variant.entry = kernelOf(module).getSymName();
  variant.code = code.serialize();
  return variant;
}
