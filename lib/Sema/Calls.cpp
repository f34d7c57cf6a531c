#include "Calls.h"

#include "Assignments.h"
#include "Builtins.h"
#include "Constants.h"
#include "Conversions.h"
#include "Enums.h"
#include "Expressions.h"
#include "Generics.h"
#include "Lanes.h"
#include "Mats.h"
#include "Places.h"
#include "Statements.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/xxhash.h"

namespace kernelc::sema {

using Kind = Operand::Kind;

FunctionType evaluateFunctionType(Context &c) {
  const Decl &decl = *c.frame->decl;
  FunctionType type;
  for (const Binding &parameter : decl.parameters) {
    Type given = type.parameters.emplace_back(evaluateType(c, *parameter.type));
    if (parameter.isInOut && (given->isView() || given->isMatrix()))
      c.fail(parameter.range,
             quoted(given) + " is passed by reference already, and cannot be 'inout'");
  }
  type.result = decl.type ? evaluateType(c, *decl.type) : nullptr;
  return type;
}

Instance &beginInstance(Context &c, const FunctionType &type) {
  const Decl &decl = *c.frame->decl;
  Instance &instance = c.instanceStorage.emplace_back(Instance{
      .decl = &decl, .name = instanceName(c), .mode = c.setting.mode, .result = type.result});
  for (auto [index, parameter] : llvm::enumerate(decl.parameters)) {
    c.here = parameter.range;
    Operand input = c.input(type.parameters[index], parameter.name);
    instance.parameters.push_back(input.node);
    if (parameter.isInOut) {
      input.kind = Kind::Place;
      // It may be a variable, and so takes no atomics.
      input.isWritable = input.isLocal = true;
    }
    (*c.frame)[decl.generics.size() + index] = {
        parameter.isInOut ? Local::Kind::Var : Local::Kind::Parameter, input};
    if (!c.isTensorType(*parameter.type))
      continue;
    for (auto [dimension, size] : llvm::enumerate(parameter.type->operands.drop_back())) {
      const Meaning &meaning = c.meaningOf(*size);
      if (meaning.kind != Meaning::Kind::Dimension ||
          (*c.frame)[meaning.slot].kind != Local::Kind::Failed)
        continue;
      Operand named = c.input(c.types.u32(), size->name);
      instance.dimensions.push_back({named.node, unsigned(index), unsigned(dimension)});
      (*c.frame)[meaning.slot] = {Local::Kind::Parameter, named};
    }
  }
  c.frame->dimensions = instance.dimensions;
  return instance;
}

/// "name.f32.precise". No function of the user's begins with "__", as those of the prelude do.
static std::string symbolOf(Context &c) {
  const Frame &frame = *c.frame;
  std::string symbol = (c.source.isLibrary() ? "__" : "") + frame.decl->name.str();
  if (!c.source.declarations().isUnique(*frame.decl))
    symbol += ".file" + std::to_string(frame.decl->range.file);
  std::string arguments = spellGenerics(c);
  if (!arguments.empty())
    symbol += "." + arguments;
  llvm::replace(symbol, ',', '.');
  // Each instance needs a symbol of its own, even where two read alike.
  if (frame.identity != arguments || llvm::is_contained(frame.identity, '.'))
    symbol += "." + llvm::utohexstr(llvm::xxh3_64bits(frame.identity), /*LowerCase=*/true);
  return symbol + "." + nameOf(c.setting.mode);
}

static const Instance &findOrCheck(Context &c, const FunctionType &type, bool isOutlined) {
  auto [entry, isNew] = c.instances.try_emplace({c.frame->decl, c.setting, c.frame->identity});
  if (isNew) {
    Instance &instance = beginInstance(c, type);
    if (isOutlined)
      instance.symbol = symbolOf(c);
    checkBody(c, instance);
    entry->second = &instance;
  }
  if (!entry->second)
    throw Failure();
  return *entry->second;
}

const Instance &instantiate(Context &c, const FunctionType &type) {
  return findOrCheck(c, type, /*isOutlined=*/false);
}

const Instance &instantiateOutlined(Context &c, const FunctionType &type) {
  const Decl &decl = *c.frame->decl;
  // The one copy serves every caller.
  c.frame->calls.caller = nullptr;
  auto requireNumber = [&](Type given, const Expr &syntax) {
    if (!given->isPrimitive())
      c.fail(syntax.range, "a @noinline function takes and returns only scalars and vectors, not " +
                               quoted(given));
  };
  if (type.result)
    requireNumber(type.result, *decl.type);
  for (auto [parameter, given] : llvm::zip(decl.parameters, type.parameters))
    requireNumber(given, *parameter.type);

  llvm::SaveAndRestore setting(c.setting, {.routine = Setting::Routine::Function,
                                           .mode = c.setting.mode,
                                           .askedMode = c.setting.mode,
                                           .capabilities = c.setting.capabilities,
                                           .isDead = c.setting.isDead});
  return findOrCheck(c, type, /*isOutlined=*/true);
}

/// A generic function may call itself with other arguments, since that ends while compiling.
static void refuseRecursion(Context &c, const Frame &callee) {
  for (const Frame *active = c.frame; active; active = active->caller)
    if (active->decl == callee.decl && active->identity == callee.identity)
      c.fail(c.here, "'" + callee.decl->name + "' calls itself, and recursion is not supported");
}

static Operand callDeclared(Context &c, const Function &function, ArrayRef<Operand> arguments) {
  const Decl &decl = *function.decl;
  Operands generics = function.generics;
  deduce(c, decl, arguments, generics);
  for (auto [parameter, argument] : llvm::zip(decl.generics, generics))
    if (argument.is(Kind::Nothing) && !parameter.defaultValue)
      c.fail(c.here, "nothing says what '" + parameter.name + "' is in this call; write '" +
                         decl.name + "<...>(...)'");

  auto depth = c.budget.call(c.here);
  Frame frame{.decl = &decl, .caller = c.frame, .calls = {&c.frame->calls, c.here}};
  FunctionType type;
  {
    Context::Entry inCallee(c, frame);
    bindGenerics(c, generics);
  }
  refuseRecursion(c, frame);
  {
    Context::Entry inCallee(c, frame);
    type = evaluateFunctionType(c);
  }

  SmallVector<const Node *> passed;
  for (auto [argument, parameter, wanted] :
       llvm::zip(arguments, decl.parameters, type.parameters)) {
    std::string target = ("parameter '" + parameter.name + "' of '" + decl.name + "'").str();
    if (parameter.isInOut && argument.type != wanted)
      c.fail(argument.range, "expected " + quoted(wanted) + " for the 'inout' " + target +
                                 ", found " + argument.describe());
    passed.push_back(parameter.isInOut
                         ? argument.node
                         : hold(c, coerce(c, argument, wanted, target), parameter.name).node);
  }
  refuseOverlap(c, decl, arguments);

  // Dead code needs only the result's type, and a function that is not generic is checked anyway.
  const Instance *callee = nullptr;
  if (!c.setting.isDead || !decl.generics.empty() || (type.result && type.result->isMatrix())) {
    Context::Entry inCallee(c, frame);
    bool isOutlined =
        decl.isNoInline && c.setting.routine != Setting::Routine::Constant && !c.setting.isDead;
    callee = isOutlined ? &instantiateOutlined(c, type) : &instantiate(c, type);
  }
  return c.add(
      {.kind = Node::Kind::Call, .type = type.result, .operands = passed, .callee = callee});
}

static void requireCount(Context &c, StringRef name, size_t count, Builtin::Count allowed,
                         StringRef noun) {
  if (count >= allowed.least && count <= allowed.most)
    return;
  std::string expected = allowed.least == allowed.most ? countOf(allowed.least, noun)
                         : count < allowed.least       ? "at least " + countOf(allowed.least, noun)
                                                       : "at most " + countOf(allowed.most, noun);
  c.fail(c.here, "'" + name + "' takes " + expected + ", not " + Twine(count));
}

/// The call of a function that was given as a generic argument is often deep in another file. So a
/// signature that cannot fit is reported at the function itself.
static void requireFit(Context &c, const Function &parameter) {
  const Decl *decl = parameter.wrapped->decl;
  if (!decl || !decl->generics.empty())
    return;
  Frame frame{.decl = decl, .caller = c.frame, .calls = {&c.frame->calls, c.here}};
  FunctionType type;
  {
    Context::Entry inCallee(c, frame);
    bindGenerics(c, {});
    type = evaluateFunctionType(c);
  }
  auto mayPass = [](Type from, Type to) {
    if (from->isBuffer() && to->isBuffer())
      return from->element == to->element;
    if (from->isView() && to->isTensor())
      return from->element == to->element &&
             to->sizes.size() == (from->isTensor() ? from->sizes.size() : 1);
    return from == to || !from->isNumber() || !to->isNumber() || convertsImplicitly(from, to);
  };
  auto misfit = [&]() -> std::string {
    if (parameter.parameters.size() != type.parameters.size())
      return "it takes " + countOf(type.parameters.size(), "argument");
    for (auto [given, taken, syntax] :
         llvm::zip(parameter.parameters, type.parameters, decl->parameters))
      if (!mayPass(given, taken))
        return ("its '" + syntax.name + "' is " + quoted(taken) + " but would be given " +
                quoted(given))
            .str();
    if (parameter.result && !(type.result && mayPass(type.result, parameter.result)))
      return "it returns " + (type.result ? quoted(type.result) : "nothing");
    return "";
  }();
  if (misfit.empty())
    return;
  auto names = llvm::map_range(parameter.parameters, [](Type given) { return given->str(); });
  c.fail(decl->range, "'" + decl->name + "' does not fit the generic parameter '" + parameter.name +
                          "', which is 'fn(" + llvm::join(names, ", ") + ")" +
                          (parameter.result ? " -> " + parameter.result->str() : "") +
                          "': " + misfit);
}

/// `syntax` is null when the call is through a generic parameter.
static Operand call(Context &c, const Function &function, ArrayRef<Operand> arguments,
                    const Expr *syntax) {
  auto nested = c.nest();
  if (function.decl) {
    requireCount(c, function.name, arguments.size(), function.decl->parameters.size(), "argument");
    return callDeclared(c, function, arguments);
  }
  if (const Builtin *builtin = function.builtin) {
    requireCount(c, function.name, function.generics.size(), builtin->generics, "generic argument");
    requireCount(c, function.name, arguments.size(), builtin->arguments, "argument");
    if (!syntax && builtin->needsSyntax())
      c.fail(c.here, "'" + function.name + "' cannot be called through a generic parameter");
    return builtin->check(
        c, {builtin->id, function.name, c.here, function.generics, arguments, syntax});
  }

  requireCount(c, function.name, arguments.size(), function.parameters.size(), "argument");
  Operands passed;
  for (auto [argument, type] : llvm::zip(arguments, function.parameters))
    passed.push_back(hold(c, coerce(c, argument, type, "an argument of '" + function.name + "'")));
  requireFit(c, function);
  Operand result = call(c, *function.wrapped, passed, nullptr).at(c.here);
  if (!function.result)
    return {};
  return coerce(c, result, function.result, "the result of '" + function.name + "'");
}

static Operand construct(Context &c, Type type, ArrayRef<Operand> arguments) {
  if (type->isEnum())
    return constructEnum(c, type, arguments);
  if (type->isMat)
    return constructMat(c, type, arguments);
  if (!type->isNumber())
    c.fail(c.here, "only scalars and vectors can be converted to, not " + quoted(type) +
                       (type->isStruct() ? "; write '" + type->name + " { field: value }'" : ""));
  Operands numbers(arguments);
  for (Operand &argument : numbers)
    if (isEnum(argument) && type->isInteger())
      argument = numberOf(c, argument);
  if (numbers.size() == 1)
    return convert(c, numbers.front(), type);
  if (type->isScalar())
    c.fail(c.here, quoted(type) + " takes one value, not " + Twine(numbers.size()));
  return constructVector(c, type, numbers);
}

/// Whether an array that is argument number `index` is passed as a view of itself.
static bool takesView(Context &c, const Function &function, size_t index) {
  if (function.builtin)
    return function.builtin->passing == Builtin::Passing::Views;
  if (function.wrapped)
    return index < function.parameters.size() && function.parameters[index]->isView();
  if (index >= function.decl->parameters.size())
    return false;
  const Expr &type = *function.decl->parameters[index].type;
  // An alias may stand for a buffer type, which a generic parameter cannot.
  if (const Decl *alias = c.meaningOf(type).decl; alias && alias->kind == Decl::Kind::Alias)
    return c.globals.valueOf(*alias).type->isView();
  return c.isTensorType(type) || type.kind == Expr::Kind::BufferType ||
         type.kind == Expr::Kind::MutableBufferType;
}

Operand checkCall(Context &c, const Expr &expr) {
  Operand callee = check(c, expr[0]);
  if (!callee.is(Kind::Type) && !callee.is(Kind::Function))
    c.fail(expr.range, "'" + expr.name + "' is " + callee.describe() + " here, not a function");
  const Builtin *builtin = callee.function ? callee.function->builtin : nullptr;
  Builtin::Passing passing = builtin ? builtin->passing : Builtin::Passing::Values;
  Operands arguments;
  for (const Expr *argument : expr.operands.drop_front()) {
    size_t index = arguments.size();
    if (passing == Builtin::Passing::Syntax) {
      arguments.push_back({.range = argument->range});
      continue;
    }
    if (passing == Builtin::Passing::PlaceFirst && index == 0) {
      arguments.push_back(check(c, *argument));
      continue;
    }
    const Decl *decl = callee.function ? callee.function->decl : nullptr;
    const Binding *parameter =
        decl && index < decl->parameters.size() ? &decl->parameters[index] : nullptr;
    if (parameter && parameter->isInOut) {
      arguments.push_back(checkInOutArgument(c, *argument));
      continue;
    }
    Operand &value = arguments.emplace_back(checkValue(c, *argument));
    // An array or struct is still in its memory, which a later argument may write.
    if (value.is(Kind::Place) && callee.function && argument != expr.operands.back() &&
        !takesView(c, *callee.function, index)) {
      c.here = expr.range;
      value = snapshot(c, value, parameter ? parameter->name : StringRef());
    }
  }
  c.here = expr.range;
  return callee.is(Kind::Type) ? construct(c, callee.type, arguments)
                               : call(c, *callee.function, arguments, &expr);
}

} // namespace kernelc::sema
