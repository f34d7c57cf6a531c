// A value is a constant with a name, part of the expression that uses it, or (if control flow
// makes it) the contents of a variable. Variables are assigned only at the end of a block, and no
// expression moves past a block, so each read sees the value that the IR meant.

#include "Printer.h"

#include "Expressions.h"
#include "Liveness.h"
#include "kernelc/IR/Builder.h"
#include "kernelc/IR/Hardware.h"
#include "kernelc/IR/Refusal.h"
#include "kernelc/Transforms/Workarounds.h"

using namespace mlir;

namespace kernelc::shader {
namespace {

/// A longer expression gets a name. This also keeps it far below any parser's depth limit.
constexpr size_t kLongestInlined = 56;

struct Callee {
  std::string name;
  /// The return type: a struct if there are several results.
  std::string result;
};
using Callees = llvm::StringMap<Callee>;

using Names = SmallVector<std::string, 4>;

struct Assignment {
  std::string variable;
  Expr value;
  Type type;
  /// The variables that `value` reads.
  Names reads;
};

bool isConstant(Value value) { return value.getDefiningOp<arith::ConstantOp>() != nullptr; }

/// When a pass expands a named operation, the steps towards its result may have the name too.
bool hasOwnName(Value value) {
  StringRef name = nameOf(value);
  auto sharesName = [&](Operation *user) {
    return user->getNumResults() == 1 && nameOf(user->getResult(0)) == name;
  };
  return !name.empty() && !llvm::all_of(value.getUsers(), sharesName);
}

class FunctionPrinter {
public:
  FunctionPrinter(Language &language, const Callees &callees, Operation *function)
      : language(language), callees(callees), function(function), namer(language.globals),
        liveness(function), i32(IntegerType::get(function->getContext(), 32)) {}

  Variable addParameter(Value value) {
    std::string name = namer.claim(nameOf(value));
    values[value] = name;
    return {name, language.typeName(value.getType())};
  }

  FailureOr<std::string> printBody() {
    Block &body = function->getRegion(0).front();
    for (const auto &[value, memory] : language.resources.memories)
      if (std::string text = language.declareInFunction(memory);
          !text.empty() && Value(value).getParentBlock() == &body)
        line(text + ";");
    printOperations(body);
    if (hasFailed)
      return failure();
    return std::move(out);
  }

private:
  void line(const llvm::Twine &text) {
    out.append(size_t(2) * depth, ' ');
    out += text.str();
    out += '\n';
  }

  void indented(Operation *op, function_ref<void()> print) {
    if (++depth > language.dictionary.deepestNesting && !hasFailed) {
      emitRefusal(op->getLoc()) << "loops and branches nest more than "
                                << language.dictionary.deepestNesting
                                << " deep here, which is this target's limit";
      hasFailed = true;
    }
    print();
    --depth;
  }

  SmallVector<Expr, 4> get(ValueRange range) const {
    return llvm::map_to_vector<4>(range, [&](Value value) { return values.lookup(value); });
  }

  //===-- Values ------------------------------------------------------------------------------===//

  std::string declare(StringRef wish, Type type, Declaration kind, const Expr *value) {
    Variable variable{namer.claim(wish), language.typeName(type)};
    std::string head = language.declare(variable, kind, value != nullptr);
    line(value ? head + " = " + value->text + ";" : head + ";");
    return variable.name;
  }

  /// A name for `value`. No language treats that as a constant expression.
  Expr bind(const Expr &value, Type type, StringRef wish = {}) {
    return declare(wish, type, Declaration::Constant, &value);
  }

  /// Records the value of `op`, and declares it unless its one use can contain it.
  void define(Operation *op, const Expr &value) {
    Value result = op->getResult(0);
    bool readsMemory = isa<kc::LoadOp>(op) || llvm::any_of(op->getOperands(), [&](Value operand) {
                         return inlinedReads.contains(operand);
                       });
    // Strict arithmetic is marked where it is declared, so it can only be part of more of the same.
    bool isStrict = isStrictArithmetic(op);
    // What is only yielded goes straight into its variable, which has the name.
    bool isYielded = llvm::all_of(op->getUsers(), llvm::IsaPred<scf::YieldOp>);
    bool isBrief = !hasOwnName(result) && value.text.size() <= kLongestInlined;
    if (!hasEffect(op) && (isYielded || isBrief) && liveness.canMoveToUse(op, readsMemory) &&
        (!isStrict || !language.marksStrictArithmetic() || isStrictArithmetic(*op->user_begin()))) {
      values[result] = value;
      if (readsMemory)
        inlinedReads.insert(result);
      Names read;
      for (Value operand : op->getOperands())
        llvm::append_range(read, variablesRead.lookup(operand));
      if (!read.empty())
        variablesRead[result] = std::move(read);
      return;
    }
    values[result] = declare(nameOf(result), result.getType(),
                             isStrict ? Declaration::Strict : Declaration::Constant, &value);
  }

  void printExpression(Operation *op) {
    if (op->use_empty())
      return;
    SmallVector<Expr, 4> operands = get(op->getOperands());
    FailureOr<Expr> value = spellExpression(language, op, operands);
    if (failed(value)) {
      hasFailed = true;
      return;
    }
    // A lane of a loaded vector is as good as a name.
    bool isLane =
        isa<kc::ExtractOp>(op) && op->getOperand(0).getDefiningOp<kc::LoadOp>() && value->isAtom;
    if (op->hasAttr(kNamedAttr))
      values[op->getResult(0)] = bind(*value, op->getResult(0).getType());
    else if (operands.empty() || isLane)
      values[op->getResult(0)] = *value;
    else
      define(op, *value);
  }

  void printCall(kc::CallOp op) {
    const Callee &callee = callees.at(op.getCallee());
    if (op->use_empty())
      return;
    Expr value = call(callee.name, get(op.getInputs()));
    if (op.getNumResults() == 1) {
      values[op.getResult(0)] = bind(value, op.getType(0), nameOf(op.getResult(0)));
      return;
    }
    Variable results{namer.claim(""), callee.result};
    line(language.declare(results, Declaration::Constant, true) + " = " + value.text + ";");
    for (OpResult result : op.getResults())
      values[result] = member(results.name, "r" + llvm::Twine(result.getResultNumber()));
  }

  void printReturn(kc::ReturnOp op) {
    SmallVector<Expr, 4> results = get(op.getValues());
    if (results.size() > 1)
      results = {language.makeStruct(callees.at(op.getParentOp().getSymName()).result, results)};
    if (!results.empty())
      line("return " + results.front().text + ";");
  }

  //===-- Memory ------------------------------------------------------------------------------===//

  SmallVector<Expr, 4> indicesOf(kc::AccessOpInterface access) {
    const Memory &memory = language.resources.memoryOf(access);
    unsigned bits = bitWidth(access.getAccessType());
    SmallVector<Expr, 4> indices = get(access.getIndices());
    // An access to part of an element spells its index twice.
    if (!language.canRetype(memory) && bits < bitWidth(memory.element))
      for (Expr &index : indices)
        if (!index.isAtom)
          index = bind(index, i32);
    return indices;
  }

  /// For a pair within a wider element, which not every language can name: its two words.
  SmallVector<Expr, 2> wordsOfPair(kc::AccessOpInterface access, ArrayRef<Expr> indices) {
    const Memory &memory = language.resources.memoryOf(access);
    if (language.canRetype(memory) || laneCount(access.getAccessType()) != 2 ||
        laneCount(memory.element) != 4)
      return {};
    Expr low = bind(binary(indices.front(), "*", language.literal(i32, 2)), i32);
    return {low, bind(binary(low, "+", language.literal(i32, 1)), i32)};
  }

  void printLoad(kc::LoadOp op) {
    if (op->use_empty() && !op.getUniform())
      return;
    bool needsBarriers = op.getUniform() && !language.hasUniformLoad();
    SmallVector<Expr, 4> indices = indicesOf(op);
    if (needsBarriers)
      printBarrier(/*sharedOnly=*/true);
    SmallVector<Expr, 2> words = wordsOfPair(op, indices);
    for (Expr &word : words)
      word = language.load(op, i32, word);
    define(op, words.empty() ? language.load(op, op.getType(), indices)
                             : language.vector(op.getType(), words));
    if (needsBarriers)
      printBarrier(/*sharedOnly=*/true);
  }

  void printStore(kc::StoreOp op) {
    SmallVector<Expr, 4> indices = indicesOf(op);
    Expr value = values.lookup(op.getValue());
    SmallVector<Expr, 2> words = wordsOfPair(op, indices);
    if (words.empty())
      return line(language.store(op, op.getAccessType(), indices, value) + ";");
    value = bind(value, op.getAccessType());
    line(language.store(op, i32, words[0], member(value, "x")) + ";");
    line(language.store(op, i32, words[1], member(value, "y")) + ";");
  }

  void printAtomic(kc::AtomicOp op) {
    Expr value = language.atomic(op, indicesOf(op), get(op.getInputs()));
    if (op.getKind() == kc::AtomicKind::store) {
      line(value.text + ";");
      values[op] = language.literal(op.getType(), 0);
    } else if (op->use_empty()) {
      line(language.discard(value) + ";");
    } else {
      define(op, value);
    }
  }

  void printBarrier(bool sharedOnly) {
    for (const std::string &statement : language.barrier(sharedOnly))
      line(statement + ";");
  }

  //===-- Control flow ------------------------------------------------------------------------===//

  void own(ValueRange range, ArrayRef<std::string> variables) {
    for (auto [value, variable] : llvm::zip_equal(range, variables)) {
      values[value] = variable;
      variablesRead[value] = {variable};
      owners.insert(value);
    }
  }

  /// Takes the variable that holds `value`, if nothing needs that value after `op`.
  std::string takeVariable(Value value, Operation *op, ArrayRef<std::string> taken) const {
    if (!owners.contains(value) || llvm::is_contained(taken, values.at(value).text) ||
        !Liveness::diesIn(value, op))
      return {};
    return values.at(value).text;
  }

  /// Assigns all at once: no value sees another's assignment.
  void assign(ArrayRef<std::string> variables, MutableArrayRef<OpOperand> sources) {
    std::vector<Assignment> pending;
    llvm::StringMap<int> readers;
    auto countReads = [&](const Assignment &assignment, int change) {
      for (const std::string &name : assignment.reads)
        if (name != assignment.variable)
          readers[name] += change;
    };
    for (auto [variable, source] : llvm::zip_equal(variables, sources))
      if (const Expr &value = values[source.get()];
          value.text != variable && !alreadyAssigned.contains(&source))
        countReads(pending.emplace_back(variable, value, source.get().getType(),
                                        variablesRead.lookup(source.get())),
                   1);

    while (!pending.empty()) {
      auto next =
          llvm::find_if(pending, [&](const Assignment &a) { return readers[a.variable] == 0; });
      if (next != pending.end()) {
        line(next->variable + " = " + next->value.text + ";");
        countReads(*next, -1);
        pending.erase(next);
        continue;
      }
      // The rest form cycles, such as a swap. Evaluate one early, and try it again last.
      Assignment first = std::move(pending.front());
      pending.erase(pending.begin());
      countReads(first, -1);
      first.value = bind(first.value, first.type);
      first.reads.clear();
      pending.push_back(std::move(first));
    }
  }

  /// Prints a block that ends by yielding into `variables`.
  void printBranch(Block &block, ArrayRef<std::string> variables) {
    printOperations(block);
    assign(variables, block.getTerminator()->getOpOperands());
    auto last = dyn_cast_if_present<kc::BarrierOp>(block.getTerminator()->getPrevNode());
    if (last && last->hasAttr(kClosesArmAttr))
      printBarrier(last.getSharedOnly());
  }

  /// Where the `else` arm only gives a constant, the variable starts as that and the arm goes.
  std::string declareResult(scf::IfOp op, OpResult result) {
    OpOperand &fallback = op.elseYield()->getOpOperand(result.getResultNumber());
    StringRef wish = nameOf(result);
    if (wish.empty())
      wish = nameOf(op.thenYield().getOperand(result.getResultNumber()));
    if (!isConstant(fallback.get()) || !values.contains(fallback.get()))
      return unassigned[result] = declare(wish, result.getType(), Declaration::Mutable, nullptr);
    alreadyAssigned.insert(&fallback);
    return declare(wish, result.getType(), Declaration::Mutable, &values[fallback.get()]);
  }

  /// A variable for each result of an `if`: one that an arm passes on unchanged, or the one that
  /// the result will be yielded into, or a new one.
  Names chooseVariables(scf::IfOp op) {
    Names variables;
    for (OpResult result : op.getResults()) {
      std::string variable;
      for (scf::YieldOp yield : {op.elseYield(), op.thenYield()}) {
        Value passed = yield.getOperand(result.getResultNumber());
        if (variable.empty() && !op->isAncestor(passed.getParentBlock()->getParentOp()))
          variable = takeVariable(passed, op, variables);
      }
      if (variable.empty() && result.hasOneUse()) {
        OpOperand &use = *result.use_begin();
        if (use.getOwner() == op->getBlock()->getTerminator() && isa<scf::IfOp>(op->getParentOp()))
          variable = unassigned.lookup(op->getParentOp()->getResult(use.getOperandNumber()));
        if (!variable.empty())
          unassigned[result] = variable;
      }
      if (variable.empty())
        variable = declareResult(op, result);
      variables.push_back(variable);
    }
    return variables;
  }

  void printIf(scf::IfOp op) {
    Names variables = chooseVariables(op);
    auto arm = [&](Region &region) {
      std::string text;
      std::swap(out, text);
      if (!region.empty())
        indented(op, [&] { printBranch(region.front(), variables); });
      std::swap(out, text);
      return text;
    };
    Expr condition = values.lookup(op.getCondition());
    std::string first = arm(op.getThenRegion());
    std::string second = arm(op.getElseRegion());
    if (first.empty()) {
      condition = negate(condition);
      std::swap(first, second);
    }
    bool splits = !second.empty() && op->hasAttr(kNoElseAttr);
    if (splits) // The first arm may change what the condition reads.
      condition = bind(condition, op.getCondition().getType(), "taken");
    line("if (" + condition.text + ") {");
    out += first;
    if (!second.empty()) {
      line(splits ? "} if (" + negate(condition).text + ") {" : "} else {");
      out += second;
    }
    line("}");
    own(op.getResults(), variables);
  }

  /// A variable for each value that a loop carries, holding its first value.
  Names enterLoop(Operation *loop, ValueRange carried, ValueRange initial) {
    Names variables;
    for (auto [value, first] : llvm::zip_equal(carried, initial)) {
      auto isInLoop = [&](Operation *user) { return loop->isAncestor(user); };
      std::string variable;
      if (owners.contains(first) && llvm::count_if(first.getUsers(), isInLoop) == 1)
        variable = takeVariable(first, loop, variables);
      if (variable.empty())
        variable = declare(nameOf(value), value.getType(), Declaration::Mutable, &values[first]);
      variables.push_back(variable);
    }
    own(carried, variables);
    return variables;
  }

  void printFor(scf::ForOp op) {
    Names variables = enterLoop(op, op.getRegionIterArgs(), op.getInitArgs());
    StringRef wish = nameOf(op.getInductionVar());
    Variable counter{namer.claim(wish.empty() ? "i" : wish), language.typeName(i32)};
    values[op.getInductionVar()] = counter.name;
    line("for (" + language.declare(counter, Declaration::Mutable, true) + " = " +
         values[op.getLowerBound()].text + "; " +
         binary(counter.name, "<", values[op.getUpperBound()]).text + "; " + counter.name +
         "++) {");
    indented(op, [&] { printBranch(*op.getBody(), variables); });
    line("}");
    own(op.getResults(), variables);
  }

  /// A variable for each value that passes a loop's test. The carried values are dead by then, so
  /// most take over the variable that they came from or will go back to.
  Names choosePassedVariables(scf::WhileOp op, ArrayRef<std::string> carried) {
    ValueRange passed = op.getConditionOp().getArgs();
    Names variables(passed.size());
    llvm::BitVector taken(carried.size());
    auto take = [&](size_t index, size_t from) {
      if (!variables[index].empty() || taken.test(from))
        return;
      variables[index] = carried[from];
      taken.set(from);
    };
    for (auto [index, value] : llvm::enumerate(passed))
      if (auto argument = dyn_cast<BlockArgument>(value);
          argument && argument.getOwner() == op.getBeforeBody())
        take(index, argument.getArgNumber());
    for (auto [from, value] : llvm::enumerate(op.getYieldOp().getResults()))
      if (auto argument = dyn_cast<BlockArgument>(value);
          argument && argument.getOwner() == op.getAfterBody())
        take(argument.getArgNumber(), from);
    for (auto [index, result] : llvm::enumerate(op.getResults())) {
      if (index < carried.size() && op.getInits()[index].getType() == result.getType())
        take(index, index);
      if (variables[index].empty())
        variables[index] = declare(nameOf(result), result.getType(), Declaration::Mutable, nullptr);
    }
    return variables;
  }

  void printWhile(scf::WhileOp op) {
    Names carried = enterLoop(op, op.getBeforeArguments(), op.getInits());
    Names passed = choosePassedVariables(op, carried);
    scf::ConditionOp test = op.getConditionOp();
    size_t header = out.size();
    line(language.endlessLoop() + " {");
    size_t start = out.size();
    Expr condition;
    indented(op, [&] {
      printOperations(*op.getBeforeBody());
      condition = values.lookup(test.getCondition());
      bool isOverwritten = false;
      for (const std::string &name : variablesRead.lookup(test.getCondition()))
        for (auto [variable, source] : llvm::zip(passed, test.getArgs()))
          isOverwritten |= variable == name && values[source].text != name;
      if (isOverwritten)
        condition = bind(condition, test.getCondition().getType(), "again");
      assign(passed, test.getArgsMutable());
    });
    if (out.size() == start) {
      out.resize(header);
      line("while (" + condition.text + ") {");
    } else {
      line("  if (" + negate(condition).text + ") { break; }");
    }
    own(op.getAfterArguments(), passed);
    indented(op, [&] { printBranch(*op.getAfterBody(), carried); });
    line("}");
    own(op.getResults(), passed);
  }

  void printOperations(Block &block) {
    for (Operation &op : block) {
      if (hasFailed)
        return;
      llvm::TypeSwitch<Operation *>(&op)
          .Case<kc::AllocOp, kc::TableOp, scf::YieldOp, scf::ConditionOp>([](auto) {})
          .Case([&](scf::IfOp op) { printIf(op); })
          .Case([&](scf::ForOp op) { printFor(op); })
          .Case([&](scf::WhileOp op) { printWhile(op); })
          .Case([&](kc::CallOp op) { printCall(op); })
          .Case([&](kc::ReturnOp op) { printReturn(op); })
          .Case([&](kc::LoadOp op) { printLoad(op); })
          .Case([&](kc::StoreOp op) { printStore(op); })
          .Case([&](kc::AtomicOp op) { printAtomic(op); })
          .Case([&](kc::BarrierOp op) {
            if (!op->hasAttr(kClosesArmAttr))
              printBarrier(op.getSharedOnly());
          })
          .Case([&](kc::FenceOp) { line(language.fence() + ";"); })
          .Case([&](kc::CollectiveOp op) {
            define(op, language.collective(op.getKind(), get(op.getOperands())));
          })
          .Case([&](kc::MatrixOp op) {
            values[op] = declare("fragment", op.getType(), Declaration::Mutable, nullptr);
          })
          // Only fragments take pointers, and those languages hold one as its index.
          .Case([&](kc::AddressOp op) { define(op, values.lookup(op.getIndices().front())); })
          .Case([&](kc::FragmentSubgroupOp op) {
            values[op] = language.id(kc::IdKind::hw_subgroup, 0);
          })
          .Case([&](kc::FragmentLaneOp op) { values[op] = language.id(kc::IdKind::hw_lane, 0); })
          .Case<kc::FragmentLoadOp, kc::FragmentStoreOp, kc::FragmentClearOp, kc::FragmentMmaOp>(
              [&](Operation *op) {
                line(language.fragmentStatement(op, get(op->getOperands())) + ";");
              })
          .Default([&](Operation *op) { printExpression(op); });
    }
  }

  Language &language;
  const Callees &callees;
  Operation *function;
  Namer namer;
  Liveness liveness;
  Type i32;

  llvm::DenseMap<Value, Expr> values;
  /// Values whose expression has a load in it.
  llvm::DenseSet<Value> inlinedReads;
  /// For a value whose expression reads variables, their names.
  llvm::DenseMap<Value, Names> variablesRead;
  /// Values that have a variable to themselves.
  llvm::DenseSet<Value> owners;
  /// For a result of an `if`, its variable if that holds nothing else when the `if` starts.
  llvm::DenseMap<Value, std::string> unassigned;
  /// Yields of what their variable was declared with.
  llvm::DenseSet<OpOperand *> alreadyAssigned;

  std::string out;
  unsigned depth = 1;
  bool hasFailed = false;
};

} // namespace

FailureOr<PrintedCode> printCode(Language &language) {
  Callees callees;
  std::vector<std::string> definitions;
  for (kc::FuncOp function : language.resources.functions) {
    Callee &callee = callees[function.getSymName()];
    callee.name = language.globals.claim(function.getSymName());
    std::vector<Variable> fields;
    for (Type type : function.getReturned().getTypes())
      fields.push_back({"r" + std::to_string(fields.size()), language.typeName(type)});
    if (fields.size() == 1)
      callee.result = fields.front().type;
    if (fields.size() > 1) {
      callee.result = language.globals.claim(callee.name + "_result");
      definitions.push_back(language.defineStruct(callee.result, fields));
    }
  }

  for (kc::FuncOp function : language.resources.functions) {
    FunctionPrinter printer(language, callees, function);
    std::vector<Variable> parameters;
    for (Value argument : function.getRegion().getArguments())
      parameters.push_back(printer.addParameter(argument));
    FailureOr<std::string> body = printer.printBody();
    if (failed(body))
      return failure();
    const Callee &callee = callees.at(function.getSymName());
    definitions.push_back(language.functionHeader(callee.name, parameters, callee.result) + " {\n" +
                          *body + "}\n");
  }

  FailureOr<std::string> body =
      FunctionPrinter(language, callees, language.resources.kernel).printBody();
  if (failed(body))
    return failure();
  return PrintedCode{paragraphs(definitions), std::move(*body)};
}

} // namespace kernelc::shader
