// Where Sema is: in which declaration, under which setting, and where new nodes go. The rules of
// the language are free functions of a Context, in a file for each subject.

#pragma once

#include "Globals.h"
#include "kernelc/Sema/Checker.h"

#include "llvm/ADT/DenseSet.h"

namespace kernelc::sema {

/// All that a function's body depends on, apart from its generic arguments. A function has an
/// instance for each setting that it is called in.
struct Setting {
  /// What the code ends up in.
  enum class Routine : std::uint8_t {
    FreeKernel,
    GroupKernel,
    Function, ///< `@noinline`, or asked of the prelude.
    Grid,     ///< A `@grid` that reads a buffer.
    Constant, ///< Nothing: it is evaluated while compiling.
    Unknown,  ///< An unused function, which might be called from anywhere.
  };

  Routine routine = Routine::Constant;
  unsigned groupSize = 0;
  /// The tile or accumulator whose elements a loop around this code visits.
  Type elementLoop = nullptr;
  FloatMode mode = FloatMode::Exact;
  /// What `is_fast()` answers for. A constant is exact, but asks about the code that holds it.
  std::optional<FloatMode> askedMode;
  /// Null in a signature, which must be the same on every device.
  const Capabilities *capabilities = nullptr;
  /// The code is checked, but never generated.
  bool isDead = false;
  /// Constant bounds leave a loop around this code with no iterations.
  bool isInEmptyLoop = false;

  auto operator<=>(const Setting &) const = default;
};

struct Local {
  enum class Kind : std::uint8_t {
    Failed,   ///< Its declaration had an error, so its uses are not reported.
    Constant, ///< Also a type or a generic parameter.
    Parameter,
    Let,
    Counter,
    Var, ///< Also shared memory, and an `inout` parameter.
  };

  Kind kind = Kind::Failed;
  Operand operand;

  /// Whether the operand's node is a Node::Kind::Variable, or a parameter that may stand for one.
  bool isVariable() const {
    return kind == Kind::Var && operand.isLocal && operand.type->isPrimitive();
  }
};

/// The locals of one kernel or function, or the top level of a file, which has none.
struct Frame {
  const Decl *decl = nullptr;
  Frame *caller = nullptr;
  CallStack calls;
  Operands generics;
  /// What identify() makes of `generics`.
  std::string identity;
  /// In the order of their slots.
  ArrayRef<NamedDimension> dimensions;
  /// That of the tensor whose shape is the kernel's grid, or 0.
  unsigned gridRank = 0;
  /// Set while a constant expression of this frame is checked.
  bool wantsConstant = false;
  /// A constant condition, or an exit, keeps the statement in hand from ever running.
  bool isUnreachable = false;
  /// The loop over elements that the statement in hand is in.
  const Stmt *elementLoop = nullptr;

  Local &operator[](size_t slot) {
    locals.resize(std::max(locals.size(), slot + 1));
    return locals[slot];
  }

  std::vector<Local> locals;
};

struct Context {
  Context(Compilation &compilation, Evaluator &evaluator, const Source &source,
          const Definitions &definitions);

  /// Makes a frame current for as long as it lives, and then restores the setting.
  class Entry {
  public:
    Entry(Context &context, Frame &frame);

  private:
    llvm::SaveAndRestore<Frame *> frame;
    llvm::SaveAndRestore<const CallStack *> calls;
    llvm::SaveAndRestore<Setting> setting;
    llvm::SaveAndRestore<Range> here;
  };

  const Meaning &meaningOf(const Expr &expr) const {
    return expr.range.isInFile() ? source.names().of(expr) : globals.definitionNames().of(expr);
  }
  bool isTensorType(const Expr &type) const {
    return type.range.isInFile() && source.names().isTensorType(type);
  }
  /// What `expr` names, if that is a local.
  Local *localOf(const Expr &expr) const;

  [[noreturn]] void fail(Range range, const Twine &message) const { reporter.fail(range, message); }
  /// For what is wrong only in code that can run. Whether it can may depend on the arguments of
  /// calls, which IRGen knows, so this usually leaves it a node.
  void failIfReached(Range range, const Twine &message);
  void warnIfReached(Range range, const Twine &message);
  /// Fails if `type` is a vector that cannot exist.
  void requireWholeBytes(Range range, Type type) const;
  /// Fails unless `what` may be used in the current routine.
  void requireKernel(Range range, const Twine &what) const;
  void requireGroup(Range range, const Twine &what) const;

  void step(std::uint64_t count = 1) const { budget.step(here, count); }
  [[nodiscard]] llvm::SaveAndRestore<unsigned> nest() const { return budget.nest(here); }

  /// Appends a node at `here`. Gives its value, which is a constant if it folds.
  Operand add(Node node);
  Operand valueOf(const Node *node) const;
  Operand constant(Type type, std::uint64_t bits) { return valueOf(nodes.constant(type, bits)); }
  Operand boolean(bool truth) { return constant(types.boolean(), truth ? 1 : 0); }
  Operand input(Type type, StringRef name);
  Operand function(Function function);
  /// The nodes that `work` adds.
  Code collect(llvm::function_ref<void()> work);

  const Source &source;
  TypeTable &types;
  NodeArena &nodes;
  Reporter &reporter;
  Budget &budget;
  Evaluator &evaluator;
  Globals globals;

  Frame *frame = &topLevel;
  Setting setting;
  Range here;

  /// By setting, declaration and generic arguments. Null for one that had errors.
  std::map<std::tuple<const Decl *, Setting, std::string>, const Instance *> instances;
  llvm::DenseSet<const Decl *> checked;
  /// What IRGen would have had to report, for when other errors keep it from running.
  std::vector<Diagnostic> deferred;
  /// The capabilities for which `has(…)` has been true.
  CapabilitySet featuresUsed;

  /// What operands point to.
  std::deque<Literal> literals;
  std::deque<List> lists;
  std::deque<Function> functions;
  std::deque<Instance> instanceStorage;

private:
  void reportIfReached(Diagnostic diagnostic);

  Frame topLevel;
  /// Null outside any statement.
  SmallVector<const Node *, 16> *code = nullptr;
};

} // namespace kernelc::sema
