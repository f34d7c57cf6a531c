// The generator's bookkeeping: frames, positions, diagnostics, limits, and making operands.

#include "Generator.h"

#include "kernelc/IR/Constants.h"
#include "kernelc/IR/ModuleInfo.h"

namespace kernelc::frontend {

using Kind = Operand::Kind;

std::string toString(__int128 value) {
  return (value < 0 ? "-" : "") + std::to_string(std::uint64_t(value < 0 ? -value : value));
}

bool Operand::isConstant() const {
  switch (kind) {
  case Kind::Number:
    return bool(constant);
  case Kind::Literal:
    return literal->isConstant;
  case Kind::List:
    return list->isConstant;
  default:
    return kind == Kind::Type || kind == Kind::Function;
  }
}

std::optional<bool> Operand::truth() const {
  auto flag = llvm::dyn_cast_if_present<mlir::BoolAttr>(constant);
  return flag ? std::optional(flag.getValue()) : std::nullopt;
}

std::optional<__int128> Operand::integer() const {
  auto bits = llvm::dyn_cast_if_present<mlir::IntegerAttr>(constant);
  if (!bits || !type->isInteger())
    return std::nullopt;
  return type->isSigned() ? __int128(bits.getValue().getSExtValue())
                          : __int128(bits.getValue().getZExtValue());
}

std::string Operand::describe() const {
  switch (kind) {
  case Kind::Nothing:
    return "a call that returns nothing";
  case Kind::Literal:
    return literal->isFloat ? "a float literal" : "an integer literal";
  case Kind::Type:
    return "the type " + quoted(type);
  case Kind::Function:
    return "the function '" + function->name.str() + "'";
  default:
    return type ? quoted(type) : "an array of " + countOf(list->parts.size(), "element");
  }
}

Generator::Generator(mlir::MLIRContext &context, const Unit &unit, const Capabilities *capabilities,
                     const std::map<std::string, std::string> &definitions)
    : unit(unit), capabilities(capabilities), definitions(definitions), types(context),
      builder(&context, mlir::UnknownLoc::get(&context)), frame(&topLevel),
      scratchModule(mlir::ModuleOp::create(builder.loc)), fileNames(unit.files.size()) {
  module = *scratchModule;
  builder.setInsertionPointToEnd(module.getBody());
  scratch = builder.createBlock(&builder.make<kc::FuncOp>("constants").getRegion());
  routine = {Routine::Kind::Constant, scratch, ++routineCount};
}

bool Generator::attempt(llvm::function_ref<void()> work) {
  try {
    return recover(work) && errorCount == 0;
  } catch (const FatalFailure &) {
    return errorCount == 0;
  }
}

bool Generator::recover(llvm::function_ref<void()> work) {
  try {
    work();
    return true;
  } catch (const Failure &) {
    // Unwinding is slow, and a faulty function may be called a great many times.
    if (++failureCount > kMaxErrors * kMaxErrors)
      throw FatalFailure();
    return false;
  }
}

Generator::Activation::Activation(Generator &generator, std::uint32_t file)
    : frame{.caller = generator.frame,
            .file = file,
            .firstVariable = generator.variables.size(),
            .callDepth = generator.frame->callDepth},
      generator(generator), scope(generator.variables), position(generator.here),
      location(generator.builder.loc) {
  generator.frame = &frame;
}

Generator::Activation::Activation(Generator &generator, const Decl &decl, bool isInlined)
    : Activation(generator, decl.position.file) {
  frame.decl = &decl;
  frame.mode = decl.mode ? toMode(*decl.mode) : frame.caller->mode;
  frame.isUnchecked = decl.isUnchecked || (isInlined && frame.caller->isUnchecked);
  if (isInlined && position.file != Position::kNoFile)
    frame.callSite = location;
  if (++frame.callDepth > kMaxCallDepth) {
    generator.frame = frame.caller;
    generator.failAtLimit("calls are nested deeper than the limit of " + Twine(kMaxCallDepth));
  }
}

Generator::Activation::~Activation() {
  generator.frame = frame.caller;
  generator.here = position;
  generator.builder.loc = location;
}

Generator::Redirection::Redirection(Generator &generator, Routine::Kind kind, mlir::Block *body)
    : insertion(generator.builder),
      routine(generator.routine, Routine{kind, body, ++generator.routineCount}) {
  generator.builder.setInsertionPointToEnd(body);
}

mlir::Location Generator::locate(Position position) {
  if (position.file == Position::kNoFile)
    return builder.getUnknownLoc();
  mlir::StringAttr &name = fileNames[position.file];
  if (!name)
    name = builder.getStringAttr(unit.files[position.file].name);
  mlir::Location location = mlir::FileLineColLoc::get(name, position.line, position.column);
  return frame->callSite ? mlir::CallSiteLoc::get(location, frame->callSite) : location;
}

void Generator::moveTo(Position position) {
  here = position;
  builder.loc = locate(position);
}

void Generator::fail(Position position, const Twine &message) {
  bool isInRequest = position.file == Position::kNoFile;
  // A function that is called many times has its errors once.
  if (isInRequest || reported.insert(position).second) {
    mlir::InFlightDiagnostic error =
        mlir::emitError(locate(isInRequest ? definitionUser : position));
    if (isInRequest && !definitionText.empty())
      error << "in the definition " << definitionText << ": ";
    error << message;
    if (frame->entry && !frame->arguments.empty() && !isInRequest)
      error << " (in '" << frame->instanceName() << "')";
  }
  ++errorCount;
  if (reported.size() >= kMaxErrors)
    throw FatalFailure();
  throw Failure();
}

void Generator::failAtLimit(const Twine &message) {
  if (reportsLimits) {
    mlir::emitError(builder.loc, message);
    ++errorCount;
  }
  throw FatalFailure();
}

void Generator::warn(Position position, const Twine &message) {
  if (isOnlyChecking || warningCount >= kMaxErrors || !warned.insert(position).second)
    return;
  ++warningCount;
  mlir::emitWarning(locate(position), message);
}

void Generator::step(std::uint64_t count) {
  steps += count;
  if (steps > kMaxSteps)
    failAtLimit("with its calls inlined, the kernel is larger than the limit of " +
                Twine(kMaxSteps) + " operations");
}

llvm::SaveAndRestore<unsigned> Generator::nest() {
  step();
  if (nesting >= kMaxExpandedNesting)
    failAtLimit("with calls inlined and constants expanded, nesting is deeper than the limit of " +
                Twine(kMaxExpandedNesting));
  return {nesting, nesting + 1};
}

Operand Generator::number(Type type, Value value) {
  assert(value.getType() == type->ir);
  Operand operand{.kind = Kind::Number, .position = here, .type = type};
  if (auto known = value.getDefiningOp<mlir::arith::ConstantOp>())
    operand.constant = known.getValue();
  else
    operand.value = value;
  return operand;
}

Operand Generator::constant(Type type, std::uint64_t bits) {
  llvm::APInt lane = llvm::APInt(64, bits).zextOrTrunc(laneBits(type->ir));
  return {.kind = Kind::Number,
          .position = here,
          .type = type,
          .constant = constantFromLanes(type->ir, lane)};
}

Operand Generator::list(Type type, std::vector<Operand> parts) {
  step(parts.size());
  bool isConstant = llvm::all_of(parts, [](const Operand &part) { return part.isConstant(); });
  List &list = lists.emplace_back(List{std::move(parts), isConstant});
  return {.kind = Kind::List, .position = here, .type = type, .list = &list};
}

Operand Generator::place(Type type, Place place) {
  return {.kind = Kind::Place,
          .position = here,
          .type = type,
          .place = &places.emplace_back(std::move(place))};
}

Operand Generator::view(Type type, Place place, Value length) {
  Operand operand = this->place(type, std::move(place));
  operand.kind = Kind::View;
  operand.value = length;
  return operand;
}

Operand Generator::function(Function function) {
  return {.kind = Kind::Function,
          .position = here,
          .function = &functions.emplace_back(std::move(function))};
}

Value Generator::ssa(const Operand &number) {
  assert(number.is(Kind::Number));
  return number.constant ? builder.make<mlir::arith::ConstantOp>(number.constant) : number.value;
}

void Generator::giveName(const Operand &operand, StringRef name) {
  if (!operand.is(Kind::Number) || !operand.value || !nameOf(operand.value).empty())
    return;
  // Results share their operation's location, so one of several cannot have a name.
  mlir::Operation *op = operand.value.getDefiningOp();
  if (!op || op->getNumResults() == 1)
    setName(operand.value, name);
}

void Generator::requireKernel(Position position, const Twine &what) {
  if (routine.kind == Routine::Kind::Constant)
    fail(position, what + " cannot be used in a constant expression");
  if (routine.kind == Routine::Kind::Function)
    fail(position, what + " cannot be used in a @noinline function");
}

void Generator::requireGroup(Position position, const Twine &what) {
  requireKernel(position, what);
  if (routine.kind == Routine::Kind::FreeKernel)
    fail(position, what + " needs a group kernel; give the kernel a size, as in '@group(256)'");
}

} // namespace kernelc::frontend
