// Calls: of types, which convert; of built-ins; and of functions, which are inlined unless marked
// `@noinline`.

#include "Builtins.h"

#include "kernelc/IR/ModuleInfo.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/xxhash.h"

namespace kernelc::frontend {

using Kind = Operand::Kind;

static Operand construct(Generator &g, Type type, ArrayRef<Operand> arguments) {
  if (!type->isNumber())
    g.fail(g.here, "only scalars and vectors can be converted to, not " + quoted(type) +
                       (type->isStruct() ? "; write '" + type->name + " { field: value }'" : ""));
  if (arguments.size() == 1)
    return g.convert(arguments.front(), type);
  if (arguments.size() != type->count)
    g.fail(g.here, quoted(type) + " takes one value" +
                       (type->isVector() ? " or " + std::to_string(type->count) : "") + ", not " +
                       Twine(arguments.size()));
  Values lanes;
  for (const Operand &argument : arguments)
    lanes.push_back(g.ssa(g.convert(argument, type->element)));
  return g.number(type, g.builder.build(lanes));
}

/// Whether an array that is argument number `index` is passed as a view of itself.
static bool takesView(Generator &g, const Function &function, size_t index) {
  if (function.builtin)
    return function.builtin->passing == Builtin::Passing::Views;
  if (function.wrapped)
    return index < function.parameters.size() && function.parameters[index]->isBuffer();
  const Decl &decl = *function.decl;
  if (index >= decl.parameters.size())
    return false;
  const Expr &type = *decl.parameters[index].type;
  if (!type.isPlainName())
    return type.kind == Expr::Kind::BufferType || type.kind == Expr::Kind::MutableBufferType;
  // An alias may stand for a buffer type, which a generic parameter cannot.
  if (llvm::any_of(decl.generics,
                   [&](const Binding &generic) { return generic.name == type.name; }))
    return false;
  SmallVector<const Decl *, 1> found = g.unit.lookup(type.name, decl.position.file);
  return found.size() == 1 && found.front()->kind == Decl::Kind::Alias &&
         g.resolve(*found.front()).type->isBuffer();
}

Operand Generator::emitCall(const Expr &expr) {
  Operand callee = emit(expr[0]);
  if (!callee.is(Kind::Type) && !callee.is(Kind::Function))
    fail(expr.position, "'" + expr.name + "' is " + callee.describe() + " here, not a function");
  const Builtin *builtin = callee.function ? callee.function->builtin : nullptr;
  Builtin::Passing passing = builtin ? builtin->passing : Builtin::Passing::Values;
  Operands arguments;
  for (const Expr *argument : expr.operands.drop_front()) {
    if (passing == Builtin::Passing::Syntax)
      arguments.push_back({.position = argument->position});
    else if (passing == Builtin::Passing::PlaceFirst && arguments.empty())
      arguments.push_back(emit(*argument));
    else
      arguments.push_back(emitValue(*argument));
    // An array or struct is still in its memory, which a later argument may write.
    Operand &last = arguments.back();
    if (last.is(Kind::Place) && last.type->isAggregate() && callee.function &&
        argument != expr.operands.back() &&
        !takesView(*this, *callee.function, arguments.size() - 1)) {
      moveTo(expr.position);
      const Decl *decl = callee.function->decl;
      bool isNamed = decl && arguments.size() <= decl->parameters.size();
      last = hold(last, isNamed ? decl->parameters[arguments.size() - 1].name : StringRef());
      last.position = argument->position;
    }
  }
  moveTo(expr.position);
  if (callee.is(Kind::Type))
    return construct(*this, callee.type, arguments);
  return call(*callee.function, arguments, &expr);
}

static void requireCount(Generator &g, StringRef name, size_t count, Builtin::Range range,
                         StringRef noun) {
  if (count >= range.least && count <= range.most)
    return;
  std::string expected = range.least == range.most ? countOf(range.least, noun)
                         : count < range.least     ? "at least " + countOf(range.least, noun)
                                                   : "at most " + countOf(range.most, noun);
  g.fail(g.here, "'" + name + "' takes " + expected + ", not " + Twine(count));
}

Operand Generator::call(const Function &function, ArrayRef<Operand> arguments, const Expr *syntax) {
  auto nested = nest();
  if (function.decl) {
    requireCount(*this, function.name, arguments.size(), function.decl->parameters.size(),
                 "argument");
    return callDeclared(function, arguments);
  }
  if (const Builtin *builtin = function.builtin) {
    requireCount(*this, function.name, function.generics.size(), builtin->generics,
                 "generic argument");
    requireCount(*this, function.name, arguments.size(), builtin->arguments, "argument");
    if (!syntax && builtin->passing > Builtin::Passing::Views)
      fail(here, "'" + function.name + "' cannot be called through a generic parameter");
    return builtin->emit(*this,
                         {*builtin, function.name, here, function.generics, arguments, syntax});
  }

  requireCount(*this, function.name, arguments.size(), function.parameters.size(), "argument");
  Operands passed;
  for (auto [argument, type] : llvm::zip(arguments, function.parameters))
    passed.push_back(hold(coerce(argument, type, "an argument of '" + function.name + "'")));
  Position position = here;
  Operand result = call(*function.wrapped, passed);
  result.position = position;
  if (!function.result)
    return {};
  return coerce(result, function.result, "the result of '" + function.name + "'");
}

/// A generic function may call itself with other arguments, since that ends while compiling.
static void refuseRecursion(Generator &g, Position call) {
  Frame *callee = g.frame;
  for (Frame *active = callee->caller; active; active = active->caller) {
    if (active->decl != callee->decl || active->arguments != callee->arguments ||
        g.identify(active->generics) != g.identify(callee->generics))
      continue;
    llvm::SaveAndRestore inCaller(g.frame, callee->caller);
    g.fail(call, "'" + callee->decl->name + "' calls itself, and recursion is not supported");
  }
}

Operand Generator::callDeclared(const Function &function, ArrayRef<Operand> arguments) {
  const Decl &decl = *function.decl;
  Position position = here;
  mlir::Location location = builder.loc;
  Operands generics = function.generics;
  deduce(decl, arguments, generics);
  for (auto [parameter, argument] : llvm::zip(decl.generics, generics))
    if (argument.is(Kind::Nothing) && !parameter.defaultValue)
      fail(position, "nothing says what '" + parameter.name + "' is in this call; write '" +
                         decl.name + "<...>(...)'");

  Activation activation(*this, decl, /*isInlined=*/true);
  for (auto [parameter, argument] : llvm::zip(decl.generics, generics))
    bindGeneric(parameter, argument);
  refuseRecursion(*this, position);
  SmallVector<Type> parameterTypes;
  for (const Binding &parameter : decl.parameters)
    parameterTypes.push_back(evaluateType(*parameter.type));
  Type resultType = decl.type ? evaluateType(*decl.type) : nullptr;
  frame->resultType = resultType;

  Operands passed;
  {
    llvm::SaveAndRestore inCaller(frame, frame->caller);
    moveTo(position);
    for (auto [argument, parameter, type] : llvm::zip(arguments, decl.parameters, parameterTypes))
      passed.push_back(
          hold(coerce(argument, type, "parameter '" + parameter.name + "' of '" + decl.name + "'"),
               parameter.name));
  }

  // A function that is not generic gets a check of its own.
  bool isOpaque =
      isOnlyChecking && decl.generics.empty() && (!resultType || resultType->isNumber());
  bool isOutlined = decl.isNoInline && routine.kind != Routine::Kind::Constant && !isOnlyChecking;
  if (!isOpaque && !isOutlined) {
    for (auto [parameter, operand] : llvm::zip(decl.parameters, passed)) {
      giveName(operand, parameter.name);
      variables.declare(parameter.name, Variable::Kind::Parameter, operand);
    }
    return emitBody();
  }

  kc::FuncOp callee = isOpaque ? nullptr : outline();
  builder.loc = location;
  Values inputs;
  if (callee)
    inputs = llvm::map_to_vector<4>(passed, [&](const Operand &operand) { return ssa(operand); });
  if (!resultType)
    return {};
  auto op =
      builder.make<kc::CallOp>(resultType->ir, callee ? callee.getSymName() : decl.name, inputs);
  return number(resultType, op.getResult(0));
}

void Generator::declareParameter(const Binding &parameter, Type type) {
  moveTo(parameter.position);
  if (type->isMatrix()) {
    if (routine.kind != Routine::Kind::Unknown)
      fail(parameter.type->position, "a launch cannot pass " + quoted(type) + "; take a buffer");
    variables.declare(parameter.name, Variable::Kind::Parameter, newMatrix(type, parameter.name));
    return;
  }
  kc::Space space = !type->isBuffer() ? kc::Space::argument
                    : type->isMutable ? kc::Space::global
                                      : kc::Space::input;
  Value argument = routine.body->addArgument(
      type->isNumber() ? type->ir : kc::MemoryType::get(builder.getContext(), space), builder.loc);
  setName(argument, parameter.name);
  Place memory{{argument}, type->isMutable, !type->isMutable};
  Operand operand;
  if (type->isNumber())
    operand = number(type, argument);
  else if (type->isBuffer())
    operand = view(type, memory, builder.make<kc::LengthOp>(builder.getI32Type(), argument));
  else
    operand = place(type, memory);
  variables.declare(parameter.name, Variable::Kind::Parameter, operand);
}

/// "name.f32.precise". No function of the user's begins with "__", as those of the prelude do.
static std::string symbolOf(Generator &g) {
  const Unit &unit = g.unit;
  const Frame &frame = *g.frame;
  std::string symbol = (unit.isLibrary ? "__" : "") + frame.decl->name.str();
  if (unit.declarations.find(frame.decl->name)->second.size() > 1)
    symbol += ".file" + std::to_string(frame.file);
  if (!frame.arguments.empty())
    symbol += "." + frame.arguments;
  llvm::replace(symbol, ',', '.');
  // Each instance needs a symbol of its own, even where two read alike.
  if (std::string identity = g.identify(frame.generics);
      identity != frame.arguments || llvm::is_contained(identity, '.'))
    symbol += "." + llvm::utohexstr(llvm::xxh3_64bits(identity), /*LowerCase=*/true);
  return symbol + "." + kc::stringifyMode(frame.mode).str();
}

kc::FuncOp Generator::outline() {
  const Decl &decl = *frame->decl;
  std::string symbol = symbolOf(*this);
  if (outlined.empty())
    for (kc::FuncOp known : module.getOps<kc::FuncOp>())
      outlined[known.getSymName()] = known;
  if (kc::FuncOp known = outlined.lookup(symbol))
    return known;

  // The one copy serves every caller.
  frame->callSite = {};
  frame->isUnchecked = decl.isUnchecked;
  auto requireNumber = [&](const Expr &syntax) {
    Type type = evaluateType(syntax);
    if (!type->isNumber())
      fail(syntax.position,
           "a @noinline function takes and returns only scalars and vectors, not " + quoted(type));
    return type;
  };
  frame->resultType = decl.type ? requireNumber(*decl.type) : nullptr;
  SmallVector<Type> parameterTypes;
  for (const Binding &parameter : decl.parameters)
    parameterTypes.push_back(requireNumber(*parameter.type));

  mlir::OwningOpRef function =
      Builder(builder.getContext(), locate(decl.position)).make<kc::FuncOp>(symbol);
  mlir::Block *body = &function->getRegion().emplaceBlock();
  Redirection redirection(*this, Routine::Kind::Function, body);
  for (auto [parameter, type] : llvm::zip(decl.parameters, parameterTypes))
    declareParameter(parameter, type);
  Operand result = emitBody();
  moveTo(decl.end);
  builder.make<kc::ReturnOp>(frame->resultType ? Values{ssa(result)} : Values());
  tidy(*body);

  // Callees come before their callers, and the kernel last.
  mlir::Block *top = module.getBody();
  bool endsInKernel = !top->empty() && llvm::isa<kc::KernelOp>(top->back());
  top->getOperations().insert(endsInKernel ? std::prev(top->end()) : top->end(), *function);
  return outlined[symbol] = function.release();
}

} // namespace kernelc::frontend
