// `static_assert`, `assert` and `print`.

#include "Builtins.h"
#include "Constants.h"
#include "Conversions.h"
#include "Enums.h"
#include "Expressions.h"
#include "Literals.h"
#include "Places.h"

namespace kernelc::sema {
namespace {

Operand checkStaticAssert(Context &c, const BuiltinCall &call) {
  const Expr &syntax = *call.syntax;
  bool hasMessage = call.arguments.size() > 1;
  if (hasMessage && syntax[2].kind != Expr::Kind::String)
    c.fail(syntax[2].range, "expected a string in double quotes");
  // Code that is not being compiled may well assert what this device lacks.
  if (!evaluateCondition(c, syntax[1]))
    c.failIfReached(call.range,
                    "static assertion failed: " + (hasMessage ? syntax[2].name : syntax[1].text));
  return {};
}

/// The text and values of a `print` or an `assert`.
class Report {
public:
  explicit Report(Context &c) : c(c) {}

  void addText(StringRef text) {
    for (char character : text)
      format.append(character == '{' || character == '}' ? 2 : 1, character);
  }

  /// A string with "{}" for each value; or else values, which get spaces between them.
  void addArguments(ArrayRef<const Expr *> arguments) {
    const Expr *string = nullptr;
    if (!arguments.empty() && arguments.front()->kind == Expr::Kind::String)
      string = arguments.consume_front();
    bool hasPlaceholder = false;
    for (StringRef rest = string ? string->name : ""; !rest.empty();) {
      if (!rest.consume_front("{}")) {
        addText(rest.take_front());
        rest = rest.drop_front(rest.starts_with("{{") || rest.starts_with("}}") ? 2 : 1);
        continue;
      }
      hasPlaceholder = true;
      if (arguments.empty())
        c.fail(string->range, "this string has more '{}' than there are values");
      addArgument(*arguments.consume_front());
    }
    if (hasPlaceholder && !arguments.empty())
      c.fail(arguments.front()->range, "the string has no '{}' for this value");
    for (const Expr *argument : arguments) {
      format += format.empty() || format.back() == ' ' ? "" : " ";
      addArgument(*argument);
    }
  }

  void finish(Node::Kind kind, Range call) {
    c.add({.kind = kind, .operands = values, .name = c.nodes.save(format), .range = call});
  }

private:
  void addArgument(const Expr &expr) {
    if (expr.kind == Expr::Kind::String)
      return addText(expr.name);
    Operand operand = settle(c, check(c, expr));
    if (operand.isView())
      c.fail(expr.range, "a whole buffer cannot be printed; print its elements");
    range = expr.range;
    addValue(operand);
  }

  void addValue(const Operand &operand) {
    Type type = operand.type;
    if (type->isEnum())
      return addValue(numberOf(c, operand));
    if (type->isScalar()) {
      if (values.size() == kMaxPrintedValues)
        c.fail(range, "this prints more numbers than the limit of " + Twine(kMaxPrintedValues));
      values.push_back(convert(c, operand, c.types.compute(type)).node);
      format += "{}";
      return;
    }
    bool hasNames = type->isStruct() && !type->isTuple;
    addText(hasNames ? type->name + " { " : type->isTuple ? "(" : "[");
    for (size_t index = 0; index < type->partCount(); ++index) {
      addText((index == 0 ? "" : ", ") + (hasNames ? type->members[index].name + ": " : ""));
      addValue(type->isVector() ? indexInto(c, read(c, operand), integerLiteral(c, index))
                                : partOf(c, operand, index));
    }
    addText(hasNames ? " }" : type->isTuple ? ")" : "]");
  }

  Context &c;
  std::string format;
  SmallVector<const Node *> values;
  Range range;
};

Operand checkPrint(Context &c, const BuiltinCall &call) {
  c.requireKernel(call.range, call.user());
  Report report(c);
  report.addArguments(call.syntax->operands.drop_front());
  report.finish(Node::Kind::Print, call.range);
  return {};
}

Operand checkAssert(Context &c, const BuiltinCall &call) {
  c.requireKernel(call.range, call.user());
  const Expr &syntax = *call.syntax;
  Operand condition = checkCondition(c, syntax[1]);
  auto checkReport = [&] {
    Report report(c);
    if (call.arguments.size() == 1)
      report.addText(oneLine(syntax[1]));
    report.addArguments(syntax.operands.drop_front(2));
    report.finish(Node::Kind::Fail, call.range);
  };
  if (condition.truth() == true)
    checkDead(c, checkReport);
  else
    c.add({.kind = Node::Kind::Assert,
           .operands = condition.node,
           .code = c.collect(checkReport),
           .range = call.range});
  return {};
}

} // namespace

ArrayRef<Builtin> reportBuiltins() {
  using enum BuiltinId;
  constexpr auto kUnchecked = Builtin::Passing::Syntax;
  static constexpr Builtin table[] = {
      {"static_assert", StaticAssert, checkStaticAssert, {1, 2}, 0, kUnchecked},
      {"print", Print, checkPrint, {0, UINT_MAX}, 0, kUnchecked},
      {"assert", Assert, checkAssert, {1, UINT_MAX}, 0, kUnchecked},
  };
  return table;
}

} // namespace kernelc::sema
