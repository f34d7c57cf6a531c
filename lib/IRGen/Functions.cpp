#include "Functions.h"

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
      e.variables.declare(type && type->isNumber() ? e.constant(type, 0) : Operand());

  emitBlock(e, instance.body);
  if (!type)
    return {};
  if (instance.missingReturn && e.variables[frame.isLive].truth() != false)
    e.reporter.fail(*instance.missingReturn);
  if (frame.result.is(Kind::Place))
    return frozen(e, frame.result);
  if (!frame.result.is(Kind::Nothing))
    return frame.result;
  if (!type->isNumber())
    e.reporter.fail(instance.decl->end, "'" + instance.decl->name + "' never returns");
  return e.variables[frame.returnedValue];
}

/// Gives the current routine an argument for each parameter of the current frame.
static void addArguments(Emitter &e) {
  Builder &b = e.builder;
  for (const Node *parameter : e.frame->instance->parameters) {
    e.moveTo(parameter->range);
    Type type = parameter->type;
    kc::Space space = !type->isView()   ? kc::Space::argument
                      : type->isMutable ? kc::Space::global
                                        : kc::Space::input;
    mlir::BlockArgument argument = e.routine.body->addArgument(
        type->isNumber() ? e.irType(type) : kc::MemoryType::get(b.getContext(), space), b.loc);
    setName(argument, parameter->name);
    Place memory{{argument}, !type->isMutable};
    e.bind(*parameter, type->isNumber()   ? e.number(type, argument)
                       : type->isTensor() ? wholeTensor(e, type, argument)
                       : type->isBuffer()
                           ? e.view(type, memory, b.make<kc::LengthOp>(b.getI32Type(), argument))
                           : e.place(type, memory));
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
  addArguments(e);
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
  addArguments(e);
  Operand result = emitBody(e);
  e.moveTo(instance.decl->end);
  e.builder.make<kc::ReturnOp>(instance.result ? Values{e.ssa(result)} : Values());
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
    Values inputs =
        llvm::map_to_vector<4>(arguments, [&](const Operand &value) { return e.ssa(value); });
    auto op = e.builder.make<kc::CallOp>(e.irType(callee.result), function.getSymName(), inputs);
    return e.number(callee.result, op.getResult(0));
  }

  Frame frame = frameOf(callee);
  frame.calls.caller = &e.frame->calls;
  frame.calls.call = e.here;
  frame.callSite = e.builder.loc;
  frame.isUnchecked |= e.frame->isUnchecked;
  Emitter::Entry inCallee(e, frame);
  for (auto [parameter, argument] : llvm::zip(callee.parameters, arguments)) {
    giveName(argument, parameter->name);
    e.bind(*parameter, argument);
  }
  bindDimensions(e);
  return emitBody(e);
}

} // namespace kernelc::irgen
