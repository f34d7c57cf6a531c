#include "Functions.h"

#include "Evaluation.h"
#include "Memory.h"
#include "Nodes.h"
#include "Statements.h"
#include "Tensors.h"
#include "kernelc/IR/ModuleInfo.h"

namespace kernelc::irgen {

using Kind = Operand::Kind;

static Frame frameOf(const Instance &instance) {
  return {.instance = &instance,
          .calls = {.instance = instance.name},
          .mode = toMode(instance.mode),
          .isUnchecked = instance.decl->isUnchecked};
}

static void bindDimensions(Emitter &e) {
  const Instance &instance = *e.frame->instance;
  for (const NamedDimension &named : instance.dimensions) {
    Operand size = sizeOf(e, e[instance.parameters[named.parameter]], named.dimension);
    giveName(size, named.input->name);
    e.bind(*named.input, size);
  }
}

/// Generates the current frame's body, whose parameters are bound, and gives its result.
static Operand emitBody(Emitter &e) {
  Frame &frame = *e.frame;
  const Instance &instance = *frame.instance;
  Type type = instance.result;
  frame.entry = e.builder.getInsertionBlock();
  frame.isLive = e.variables.declare(e.boolean(true));
  frame.hasReturned = e.variables.declare(e.boolean(false));
  frame.returnedValue =
      e.variables.declare(type && type->isPrimitive() ? e.constant(type, 0) : Operand());

  emitBlock(e, instance.body);
  if (!type)
    return {};
  if (instance.missingReturn && e.variables[frame.isLive].truth() != false)
    e.reporter.fail(*instance.missingReturn);
  if (frame.result.is(Kind::Place))
    return frozen(e, frame.result);
  if (!frame.result.is(Kind::Nothing))
    return frame.result;
  if (!type->isPrimitive())
    e.reporter.fail(instance.decl->end, "'" + instance.decl->name + "' never returns");
  return e.variables[frame.returnedValue];
}

/// Gives the current routine an argument for each register of a primitive parameter.
static Operand addValueArguments(Emitter &e, const Node &parameter) {
  Type type = parameter.type;
  Values arguments;
  for (unsigned leaf = 0; leaf < type->leaves; ++leaf)
    arguments.push_back(e.routine.body->addArgument(
        e.irType(type->isTriple() ? type->element : type), e.builder.loc));
  mlir::ValueRange rest = arguments;
  Operand value = fromValues(e, type, rest);
  giveName(value, parameter.name);
  return value;
}

/// A kernel has one argument for each parameter, so what fits no register comes in memory.
static Operand addKernelArgument(Emitter &e, const Node &parameter) {
  Builder &b = e.builder;
  Type type = parameter.type;
  if (type->fitsRegister())
    return addValueArguments(e, parameter);
  kc::Space space = !type->isView()   ? kc::Space::argument
                    : type->isMutable ? kc::Space::global
                                      : kc::Space::input;
  mlir::BlockArgument argument =
      e.routine.body->addArgument(kc::MemoryType::get(b.getContext(), space), b.loc);
  setName(argument, parameter.name);
  Place memory{{argument}, !type->isMutable};
  return type->isTensor()   ? wholeTensor(e, type, argument)
         : type->isBuffer() ? e.view(type, memory, b.make<kc::LengthOp>(b.getI32Type(), argument))
                            : read(e, e.place(type, memory));
}

static void bindParameters(Emitter &e, Operand (*addArguments)(Emitter &, const Node &)) {
  for (const Node *parameter : e.frame->instance->parameters) {
    e.moveTo(parameter->range);
    e.bind(*parameter, addArguments(e, *parameter));
  }
}

void emitKernel(Emitter &e, const CheckedKernel &kernel) {
  const Decl &decl = *kernel.instance->decl;
  Frame frame = frameOf(*kernel.instance);
  Emitter::Entry inKernel(e, frame);
  auto depth = e.budget.call(decl.range);
  e.moveTo(decl.range);
  mlir::OpBuilder::InsertionGuard guard(e.builder);
  e.builder.setInsertionPointToEnd(e.module.getBody());
  auto op = e.builder.make<kc::KernelOp>(
      decl.name, kc::SignatureAttr::get(e.builder.getContext(), kernel.signature), nullptr);
  Emitter::Redirection inBody(e, e.newRoutine(&op.getRegion().emplaceBlock()));
  bindParameters(e, addKernelArgument);
  bindDimensions(e);
  if (ArrayRef<const Node *> grid = kernel.instance->grid; !grid.empty()) {
    emit(e, kernel.instance->gridCode);
    Values sizes = llvm::map_to_vector<4>(grid, [&](const Node *size) { return e.ssa(e[size]); });
    e.builder.make<kc::SetGridOp>(sizes[0], sizes[1], sizes[2]);
  }
  emitBody(e);
  tidy(*e.routine.body);
}

kc::FuncOp emitFunction(Emitter &e, const Instance &instance) {
  if (e.functions.empty())
    for (kc::FuncOp known : e.module.getOps<kc::FuncOp>())
      e.functions[known.getSymName()] = known;
  if (kc::FuncOp known = e.functions.lookup(instance.symbol))
    return known;

  Frame frame = frameOf(instance);
  Emitter::Entry inFunction(e, frame);
  e.moveTo(instance.decl->range);
  mlir::OwningOpRef function =
      Builder(e.builder.getContext(), e.builder.loc).make<kc::FuncOp>(instance.symbol);
  Emitter::Redirection inBody(e, e.newRoutine(&function->getRegion().emplaceBlock()));
  bindParameters(e, addValueArguments);
  Operand result = emitBody(e);
  e.moveTo(instance.decl->end);
  Values results;
  if (instance.result)
    appendValues(e, result, results);
  e.builder.make<kc::ReturnOp>(results);
  tidy(*e.routine.body);

  // Callees come before their callers, and the kernel last.
  mlir::Block *top = e.module.getBody();
  bool endsInKernel = !top->empty() && llvm::isa<kc::KernelOp>(top->back());
  top->getOperations().insert(endsInKernel ? std::prev(top->end()) : top->end(), *function);
  return e.functions[instance.symbol] = function.release();
}

Operand emitCall(Emitter &e, const Instance &callee, ArrayRef<Operand> arguments) {
  auto nested = e.budget.nest(e.here);
  auto depth = e.budget.call(e.here);
  if (!callee.symbol.empty()) {
    kc::FuncOp function = emitFunction(e, callee);
    // It has no way to act but by its result.
    if (!callee.result)
      return {};
    Values inputs;
    for (const Operand &argument : arguments)
      appendValues(e, argument, inputs);
    mlir::ValueRange results =
        e.builder.make<kc::CallOp>(function.getReturned().getTypes(), function.getSymName(), inputs)
            .getResults();
    return fromValues(e, callee.result, results);
  }

  Frame frame = frameOf(callee);
  frame.calls.caller = &e.frame->calls;
  frame.calls.call = e.here;
  frame.callSite = e.builder.loc;
  frame.isUnchecked |= e.frame->isUnchecked;
  Emitter::Entry inCallee(e, frame);
  for (auto [parameter, argument] : llvm::zip(callee.parameters, arguments)) {
    if (e.routine.isConstant)
      requireKnown(e, argument);
    giveName(argument, parameter->name);
    e.bind(*parameter, argument);
  }
  bindDimensions(e);
  return emitBody(e);
}

} // namespace kernelc::irgen
