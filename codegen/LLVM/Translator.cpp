// Functions, control flow, and the operations that map one to one.

#include "Translator.h"

#include "kernelc/IR/Loops.h"
#include "kernelc/IR/ModuleInfo.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace llvm;
namespace arith = mlir::arith;
namespace scf = mlir::scf;

namespace kernelc::codegen {
namespace {

CmpInst::Predicate predicateOf(arith::CmpIPredicate predicate) {
  // In the order of arith's enumeration.
  static constexpr CmpInst::Predicate kPredicates[] = {
      CmpInst::ICMP_EQ,  CmpInst::ICMP_NE,  CmpInst::ICMP_SLT, CmpInst::ICMP_SLE,
      CmpInst::ICMP_SGT, CmpInst::ICMP_SGE, CmpInst::ICMP_ULT, CmpInst::ICMP_ULE,
      CmpInst::ICMP_UGT, CmpInst::ICMP_UGE};
  return kPredicates[static_cast<size_t>(predicate)];
}

void addIncoming(ArrayRef<Value *> phis, ArrayRef<Value *> incoming, BasicBlock *from) {
  for (auto [phi, value] : zip_equal(phis, incoming))
    cast<PHINode>(phi)->addIncoming(value, from);
}

/// A GPU driver would otherwise spend its time unrolling a loop that rarely runs.
void forbidUnrolling(BasicBlock *latch) {
  LLVMContext &context = latch->getContext();
  MDNode *hint = MDNode::get(context, MDString::get(context, "llvm.loop.unroll.disable"));
  MDNode *loop = MDNode::getDistinct(context, {nullptr, hint});
  loop->replaceOperandWith(0, loop);
  latch->getTerminator()->setMetadata(LLVMContext::MD_loop, loop);
}

/// Names that a linker, an assembler or LLVM itself gives a meaning.
bool isReserved(StringRef name) {
  return name.empty() || name == "_" || name.starts_with("__") || isDigit(name.front()) ||
         is_contained({"main", "memory", "memcpy", "memmove", "memset", "WARP_SZ", "_initialize",
                       "function_name", "inlined_at"},
                      name);
}

} // namespace

Translator::Translator(mlir::ModuleOp source, const Capabilities &capabilities, Module &module)
    : source(source), capabilities(capabilities), layout(layoutOf(kernelOf(source))),
      module(module), b(module.getContext()), symbols(source) {}

mlir::LogicalResult Translator::run() {
  kc::KernelOp kernel = kernelOf(source);
  entry = identifier(signatureOf(kernel).name);
  if (isReserved(entry))
    entry = "kernel_" + entry;
  createAliasScopes(kernel);
  // On a GPU a call costs registers, and the driver would inline it again.
  if (capabilities.has(Feature::Serial))
    planRuns();
  translateKernel(kernel);
  while (!undefinedFunctions.empty()) {
    kc::FuncOp function = undefinedFunctions.pop_back_val();
    translateFunction(function, functions.lookup(function));
  }
  outlineRuns();
  return mlir::failure(hasFailed);
}

std::string Translator::identifier(StringRef name) {
  std::string result = name.str();
  std::ranges::replace_if(result, [](char c) { return !isAlnum(c); }, '_');
  return result;
}

Type *Translator::typeOf(mlir::Type type) {
  if (auto vector = dyn_cast<mlir::VectorType>(type))
    return FixedVectorType::get(typeOf(vector.getElementType()), vector.getNumElements());
  if (type.isF32())
    return b.getFloatTy();
  if (type.isF64())
    return b.getDoubleTy();
  if (type.isIntOrFloat())
    return b.getIntNTy(type.getIntOrFloatBitWidth());
  return b.getPtrTy();
}

Constant *Translator::constant(mlir::Attribute value, Type *type) {
  if (auto elements = dyn_cast<mlir::DenseElementsAttr>(value)) {
    SmallVector<Constant *> lanes;
    for (mlir::Attribute lane : elements.getValues<mlir::Attribute>())
      lanes.push_back(constant(lane, type->getScalarType()));
    return ConstantVector::get(lanes);
  }
  if (auto number = dyn_cast<mlir::FloatAttr>(value))
    return type->isFloatingPointTy() ? ConstantFP::get(type, number.getValue())
                                     : ConstantInt::get(type, number.getValue().bitcastToAPInt());
  return ConstantInt::get(type, cast<mlir::IntegerAttr>(value).getValue());
}

void Translator::bind(mlir::Value value, Value *translated) {
  if (!module.getContext().shouldDiscardValueNames() && !translated->hasName() &&
      !isa<Constant>(translated))
    translated->setName(nameOf(value));
  values[value] = translated;
}

void Translator::bindAll(mlir::ValueRange range, ArrayRef<Value *> translated) {
  for (auto [value, result] : zip_equal(range, translated))
    bind(value, result);
}

ValueList Translator::valuesOf(mlir::ValueRange range) const {
  ValueList result;
  for (mlir::Value value : range)
    result.push_back(valueOf(value));
  return result;
}

//===------------------------------------------------------------------------------------------===//
// Functions
//===------------------------------------------------------------------------------------------===//

Function *Translator::createFunction(FunctionType *type, const Twine &name) {
  Function *function = Function::Create(type, GlobalValue::ExternalLinkage, name, module);
  function->setDSOLocal(true);
  function->setDoesNotThrow();
  function->setDoesNotRecurse();
  function->addFnAttr("no-builtins");
  function->addFnAttr("no-jump-tables", "true");
  // Refining an estimated reciprocal or root turns zeros and infinities into NaN.
  function->addFnAttr("reciprocal-estimates", "none");
  BasicBlock::Create(module.getContext(), "entry", function);
  return function;
}

Function *Translator::functionFor(kc::FuncOp op) {
  Function *&function = functions[op];
  if (function)
    return function;

  SmallVector<Type *> parameters;
  for (mlir::Type type : op.getBody()->getArgumentTypes())
    parameters.push_back(typeOf(type));
  if (hiddenArgument())
    parameters.push_back(hiddenArgument()->getType());
  SmallVector<Type *> results;
  for (mlir::Type type : op.getReturned().getTypes())
    results.push_back(typeOf(type));
  Type *result = results.size() == 1 ? results.front() : StructType::get(b.getContext(), results);

  function = createFunction(FunctionType::get(result, parameters, false),
                            "fn_" + identifier(op.getSymName()));
  function->setLinkage(GlobalValue::InternalLinkage);
  function->setMemoryEffects(hiddenArgument() ? MemoryEffects::argMemOnly()
                                              : MemoryEffects::none());
  undefinedFunctions.push_back(op);
  return function;
}

void Translator::translateFunction(kc::FuncOp op, Function *function) {
  b.SetInsertPoint(&function->getEntryBlock());
  for (auto [argument, translated] : zip(op.getBody()->getArguments(), function->args()))
    bind(argument, &translated);
  ValueList returned = translateBlock(*op.getBody());
  if (returned.size() == 1)
    b.CreateRet(returned.front());
  else
    b.CreateAggregateRet(returned.data(), returned.size());
}

void Translator::translateCall(kc::CallOp op) {
  ValueList arguments = valuesOf(op.getInputs());
  if (hiddenArgument())
    arguments.push_back(hiddenArgument());
  Value *call = b.CreateCall(functionFor(symbols.lookup<kc::FuncOp>(op.getCallee())), arguments);
  for (mlir::OpResult result : op.getResults())
    bind(result,
         op.getNumResults() == 1 ? call : b.CreateExtractValue(call, result.getResultNumber()));
}

//===------------------------------------------------------------------------------------------===//
// Control flow
//===------------------------------------------------------------------------------------------===//

BasicBlock *Translator::createBlock(const Twine &name) {
  BasicBlock *current = b.GetInsertBlock();
  return BasicBlock::Create(b.getContext(), name, current->getParent(), current->getNextNode());
}

ValueList Translator::startPhis(ArrayRef<Value *> incoming, BasicBlock *from) {
  ValueList phis;
  for (Value *value : incoming)
    phis.push_back(b.CreatePHI(value->getType(), 2));
  addIncoming(phis, incoming, from);
  return phis;
}

ValueList Translator::branch(Value *condition, function_ref<ValueList()> thenBody,
                             function_ref<ValueList()> elseBody) {
  BasicBlock *end = createBlock("endif");
  BasicBlock *elseBlock = createBlock("else");
  BasicBlock *thenBlock = createBlock("then");
  b.CreateCondBr(condition, thenBlock, elseBlock);

  b.SetInsertPoint(thenBlock);
  ValueList thenValues = thenBody();
  thenBlock = b.CreateBr(end)->getParent();
  b.SetInsertPoint(elseBlock);
  ValueList elseValues = elseBody();
  elseBlock = b.CreateBr(end)->getParent();

  b.SetInsertPoint(end);
  ValueList results = startPhis(thenValues, thenBlock);
  addIncoming(results, elseValues, elseBlock);
  return results;
}

ValueList Translator::countedLoop(Value *begin, Value *end, ArrayRef<Value *> carried,
                                  function_ref<ValueList(Value *, ArrayRef<Value *>)> body) {
  BasicBlock *before = b.GetInsertBlock();
  BasicBlock *after = createBlock("endfor");
  BasicBlock *loop = createBlock("for");
  b.CreateCondBr(b.CreateICmpULT(begin, end), loop, after);

  b.SetInsertPoint(loop);
  Value *index = startPhis(begin, before).front();
  ValueList phis = startPhis(carried, before);
  ValueList yielded = body(index, phis);
  Value *next = b.CreateNUWAdd(index, like(index, 1));
  BasicBlock *latch = b.CreateCondBr(b.CreateICmpULT(next, end), loop, after)->getParent();
  addIncoming(index, next, latch);
  addIncoming(phis, yielded, latch);

  b.SetInsertPoint(after);
  ValueList results = startPhis(carried, before);
  addIncoming(results, yielded, latch);
  return results;
}

void Translator::translateWhile(scf::WhileOp op) {
  BasicBlock *before = b.GetInsertBlock();
  BasicBlock *after = createBlock("endwhile");
  BasicBlock *body = createBlock("do");
  BasicBlock *header = createBlock("while");
  b.CreateBr(header);

  b.SetInsertPoint(header);
  ValueList phis = startPhis(valuesOf(op.getInits()), before);
  bindAll(op.getBeforeArguments(), phis);
  ValueList tested = translateBlock(*op.getBeforeBody());
  ArrayRef<Value *> forwarded = ArrayRef(tested).drop_front();
  b.CreateCondBr(tested.front(), body, after);

  b.SetInsertPoint(body);
  bindAll(op.getAfterArguments(), forwarded);
  ValueList yielded = translateBlock(*op.getAfterBody());
  addIncoming(phis, yielded, b.CreateBr(header)->getParent());

  b.SetInsertPoint(after);
  bindAll(op.getResults(), forwarded);
}

ValueList Translator::translateBlock(mlir::Block &block) {
  for (mlir::Operation *op = block.empty() ? nullptr : &block.front(); op; op = op->getNextNode()) {
    if (op->hasTrait<mlir::OpTrait::IsTerminator>())
      return valuesOf(op->getOperands());
    op = translateRun(op);
  }
  return {};
}

//===------------------------------------------------------------------------------------------===//
// Operations
//===------------------------------------------------------------------------------------------===//

void Translator::translate(mlir::Operation *op) {
  TypeSwitch<mlir::Operation *>(op)
      .Case([&](scf::IfOp choice) {
        auto arm = [&](mlir::Region &region) {
          return region.empty() ? ValueList() : translateBlock(region.front());
        };
        bindAll(choice.getResults(),
                branch(
                    valueOf(choice.getCondition()), [&] { return arm(choice.getThenRegion()); },
                    [&] { return arm(choice.getElseRegion()); }));
      })
      .Case([&](scf::ForOp loop) {
        auto body = [&](Value *index, ArrayRef<Value *> carried) {
          bind(loop.getInductionVar(), index);
          bindAll(loop.getRegionIterArgs(), carried);
          return translateBlock(*loop.getBody());
        };
        bindAll(loop.getResults(),
                countedLoop(valueOf(loop.getLowerBound()), valueOf(loop.getUpperBound()),
                            valuesOf(loop.getInitArgs()), body));
        if (staysRolled(loop))
          forbidUnrolling(cast<PHINode>(valueOf(loop.getInductionVar()))->getIncomingBlock(1));
      })
      .Case([&](scf::WhileOp loop) { translateWhile(loop); })
      .Case([&](kc::CallOp call) { translateCall(call); })
      .Case([&](kc::StoreOp access) { store(access); })
      .Case([&](kc::FenceOp) {
        b.CreateFence(AtomicOrdering::SequentiallyConsistent, scopeOf(kc::Space::global));
      })
      .Default([&](mlir::Operation *) {
        if (Value *result = translateValue(op))
          bind(op->getResult(0), result);
        else
          translateSpecial(op);
      });
}

void Translator::translateSpecial(mlir::Operation *op) {
  if (!hasFailed)
    op->emitOpError() << "has no spelling on " << capabilities.target;
  hasFailed = true;
  for (mlir::Value result : op->getResults())
    bind(result, PoisonValue::get(typeOf(result.getType())));
}

Value *Translator::translateValue(mlir::Operation *op) {
  if (op->getNumResults() != 1)
    return nullptr;
  const ValueList in = valuesOf(op->getOperands());
  Type *type = typeOf(op->getResult(0).getType());
  auto laneIndex = [&](Value *vector, Value *index) {
    return b.CreateAnd(index, lanesOf(vector) - 1);
  };

  return TypeSwitch<mlir::Operation *, Value *>(op)
      .Case([&](arith::ConstantOp number) { return constant(number.getValue(), type); })
      .Case([&](arith::AddIOp) { return b.CreateAdd(in[0], in[1]); })
      .Case([&](arith::SubIOp) { return b.CreateSub(in[0], in[1]); })
      .Case([&](arith::MulIOp) { return b.CreateMul(in[0], in[1]); })
      .Case([&](arith::AndIOp) { return b.CreateAnd(in[0], in[1]); })
      .Case([&](arith::OrIOp) { return b.CreateOr(in[0], in[1]); })
      .Case([&](arith::XOrIOp) { return b.CreateXor(in[0], in[1]); })
      .Case([&](arith::CmpIOp compare) {
        return b.CreateICmp(predicateOf(compare.getPredicate()), in[0], in[1]);
      })
      .Case([&](arith::SelectOp) { return b.CreateSelect(in[0], in[1], in[2]); })
      .Case([&](arith::ExtUIOp) { return b.CreateZExt(in[0], type); })
      .Case([&](arith::ExtSIOp) { return b.CreateSExt(in[0], type); })
      .Case([&](arith::TruncIOp) { return b.CreateTrunc(in[0], type); })
      .Case([&](kc::IdOp position) { return id(position); })
      .Case([&](kc::WordOp word) {
        return word.getIndex() < words.size() ? words[word.getIndex()] : nullptr;
      })
      .Case([&](kc::MathOp operation) { return math(operation, in); })
      .Case([&](kc::ConvertOp conversion) { return convert(conversion, in[0]); })
      .Case([&](kc::BitcastOp) { return b.CreateBitCast(in[0], type); })
      .Case([&](kc::SplatOp) { return b.CreateVectorSplat(lanesOf(type), in[0]); })
      .Case([&](kc::BuildOp) {
        Value *vector = PoisonValue::get(type);
        for (auto [index, lane] : enumerate(in))
          vector = b.CreateInsertElement(vector, lane, index);
        return vector;
      })
      .Case([&](kc::ExtractOp) { return b.CreateExtractElement(in[0], laneIndex(in[0], in[1])); })
      .Case([&](kc::InsertOp) {
        return b.CreateInsertElement(in[1], in[0], laneIndex(in[1], in[2]));
      })
      .Case([&](kc::ShuffleOp shuffle) {
        return b.CreateShuffleVector(in[0], in[1], shuffle.getLanes());
      })
      .Case([&](kc::MaskOp mask) {
        Value *bits = b.CreateBitCast(in[0], b.getIntNTy(lanesOf(in[0])));
        if (mask.getKind() == kc::MaskKind::bits)
          return b.CreateZExtOrTrunc(bits, type);
        return mask.getKind() == kc::MaskKind::any ? b.CreateIsNotNull(bits)
                                                   : b.CreateICmpEQ(bits, like(bits, ~0ULL));
      })
      .Case([&](kc::AllocOp memory) { return allocate(memory); })
      .Case([&](kc::TableOp memory) { return table(memory); })
      .Case([&](kc::AddressOp access) { return addressOf(access); })
      .Case([&](kc::LoadOp access) { return load(access); })
      .Case([&](kc::AtomicOp access) { return atomic(access); })
      .Default([](mlir::Operation *) { return nullptr; });
}

} // namespace kernelc::codegen
