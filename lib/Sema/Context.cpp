#include "Context.h"

namespace kernelc::sema {

Context::Context(Compilation &compilation, Evaluator &evaluator, const Source &source,
                 const Definitions &definitions)
    : source(source), types(compilation.types), nodes(compilation.nodes),
      reporter(compilation.reporter), budget(compilation.budget), evaluator(evaluator),
      globals(*this, definitions) {}

Context::Entry::Entry(Context &context, Frame &frame)
    : frame(context.frame, &frame), calls(context.reporter.calls, &frame.calls),
      setting(context.setting), here(context.here) {
  Setting &inner = context.setting;
  if (frame.decl)
    inner.mode = frame.decl->mode.value_or(inner.mode);
  if (inner.routine != Setting::Routine::Constant)
    inner.askedMode = inner.mode;
}

Local *Context::localOf(const Expr &expr) const {
  const Meaning &meaning = meaningOf(expr);
  return meaning.kind == Meaning::Kind::Local ? &(*frame)[meaning.slot] : nullptr;
}

void Context::reportIfReached(Diagnostic diagnostic) {
  if (setting.isDead)
    return;
  if (!code || frame->wantsConstant) {
    if (diagnostic.isError())
      reporter.fail(std::move(diagnostic));
    return reporter.report(std::move(diagnostic));
  }
  if (diagnostic.isError() && deferred.size() < kMaxErrors)
    deferred.push_back(reporter.inContext(diagnostic));
  add({.kind = Node::Kind::Diagnose, .diagnostic = nodes.keep(std::move(diagnostic))});
}

void Context::failIfReached(Range range, const Twine &message) {
  reportIfReached({range, message.str()});
}

void Context::warnIfReached(Range range, const Twine &message) {
  reportIfReached({range, message.str(), Diagnostic::Severity::Warning});
}

void Context::requireWholeBytes(Range range, Type type) const {
  if (type && type->isTriple() && type->laneBits() == 4)
    fail(range, "there is no " + quoted(type) + ": three lanes of 4 bits do not fill whole bytes");
}

void Context::requireKernel(Range range, const Twine &what) const {
  if (setting.routine == Setting::Routine::Constant)
    fail(range, what + " cannot be used in a constant expression");
  if (setting.routine == Setting::Routine::Function)
    fail(range, what + " cannot be used in a @noinline function");
  if (setting.routine == Setting::Routine::Grid)
    fail(range, what + " cannot be used in @grid");
}

void Context::requireGroup(Range range, const Twine &what) const {
  requireKernel(range, what);
  if (setting.routine == Setting::Routine::FreeKernel)
    fail(range, what + " needs a group kernel; give the kernel a size, as in '@group(256)'");
}

/// Whether it is arithmetic on constants, which needs no code around it.
static bool mayFold(const Node &node) {
  using enum Node::Kind;
  return llvm::is_contained({Convert, Saturate, RawConvert, Bitcast, Unary, Binary, Select, Vector,
                             Shuffle, Lanewise, AcrossLanes, Intrinsic, RawIntrinsic},
                            node.kind) &&
         llvm::all_of(node.operands, [](const Node *operand) { return operand->isConstant; });
}

Operand Context::add(Node node) {
  if (!node.range.isInFile())
    node.range = here;
  requireWholeBytes(node.range, node.type);
  const Node *made = nodes.add(node);
  if (made->isConstant)
    return valueOf(made);
  // In a constant expression each node runs at once, and a call is inlined to see what it gives.
  if (frame->wantsConstant || mayFold(*made))
    if (const Node *folded = evaluator.evaluate(*made, setting.mode))
      return valueOf(folded);
  if (code && !frame->wantsConstant)
    code->push_back(made);
  return made->type ? valueOf(made) : Operand{.range = here};
}

Operand Context::valueOf(const Node *node) const {
  return {.kind = Operand::Kind::Value, .range = here, .type = node->type, .node = node};
}

Operand Context::input(Type type, StringRef name) {
  return valueOf(nodes.add({.kind = Node::Kind::Input, .type = type, .name = name, .range = here}));
}

Operand Context::function(Function function) {
  return {.kind = Operand::Kind::Function,
          .range = here,
          .function = &functions.emplace_back(std::move(function))};
}

Code Context::collect(llvm::function_ref<void()> work) {
  SmallVector<const Node *, 16> collected;
  llvm::SaveAndRestore outer(code, &collected);
  work();
  return nodes.copy(collected);
}

} // namespace kernelc::sema
