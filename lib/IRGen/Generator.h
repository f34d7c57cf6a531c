// Checks source and generates its IR in one walk, once for each set of generic arguments. Calls are
// inlined and SSA is built on the way. A constant expression is one whose IR folds, so constants
// and run-time code cannot disagree.
//
// An error throws Failure, which abandons the statement; the walk goes on at the next.

#pragma once

#include "Variables.h"
#include "kernelc/IRGen/Instantiate.h"

#include "llvm/ADT/DenseSet.h"
#include "llvm/Support/SaveAndRestore.h"

namespace kernelc::frontend {

/// An error that has been reported.
struct Failure {};
/// The same, after which nothing more should be tried.
struct FatalFailure {};

/// The kc.kernel or kc.func that operations are going into.
struct Routine {
  enum class Kind : std::uint8_t {
    FreeKernel,
    GroupKernel,
    Function, ///< `@noinline`, or asked of the library.
    Constant, ///< Scratch space, where everything should fold.
    Unknown,  ///< A function that is only checked, and might be called from anywhere.
  };

  Kind kind;
  mlir::Block *body = nullptr;
  unsigned number = 0;
  unsigned groupSize = 0;
};

/// One activation of a kernel or function, or the top level of a file.
struct Frame {
  Frame *caller = nullptr;
  const Decl *decl = nullptr;
  std::uint32_t file = 0;
  /// The frame sees only the variables from here on.
  unsigned firstVariable = 0;
  unsigned callDepth = 0;
  Operands generics;
  /// The same as text, with commas between. It is for people: two instances may read alike.
  std::string arguments;
  kc::Mode mode = kc::Mode::exact;
  bool isUnchecked = false;
  /// Set while a constant expression of this frame is evaluated.
  bool wantsConstant = false;
  /// Set while code of this frame is checked that can never run.
  bool isUnreachable = false;
  mlir::LocationAttr callSite;

  Type resultType = nullptr;
  /// The block that the body started in. A `return` there is the only one, and needs no merging.
  mlir::Block *entry = nullptr;
  /// What such a `return` gave, or the memory that the others copy an aggregate to.
  Operand result;
  /// Variables: whether statements still run; whether a `return` has run; and its scalar or vector.
  unsigned isLive = 0;
  unsigned hasReturned = 0;
  unsigned returnedValue = 0;
  /// A variable: whether the innermost loop goes on.
  std::optional<unsigned> isLooping;

  /// "quantize<f32,bf16>".
  std::string instanceName() const {
    return decl->name.str() + (arguments.empty() ? "" : "<" + arguments + ">");
  }
};

/// A `for` over the elements of accumulators, whose body is being generated.
struct ElementLoop {
  kc::TileMapOp op;
  /// What the loop's variable holds, which is the only index that an accumulator takes.
  const List *position = nullptr;
  Type shape = nullptr;
};

/// Computes an operation on values that all have the given type.
using Lanewise = std::function<Value(Type, ArrayRef<Value>)>;

class Generator {
public:
  Generator(mlir::MLIRContext &context, const Unit &unit, const Capabilities *capabilities,
            const std::map<std::string, std::string> &definitions);

  /// Runs `work`, and says whether no error has been reported so far.
  bool attempt(llvm::function_ref<void()> work);
  /// Runs `work`, and says whether it got to its end. Only a FatalFailure escapes.
  bool recover(llvm::function_ref<void()> work);

  /// Makes a frame current for as long as it lives.
  class Activation {
  public:
    /// The top level of `file`.
    Activation(Generator &generator, std::uint32_t file);
    /// A call of `decl` from the current position.
    Activation(Generator &generator, const Decl &decl, bool isInlined);
    Activation(const Activation &) = delete;
    ~Activation();

    Frame frame;

  private:
    Generator &generator;
    Variables::Scope scope;
    Position position;
    mlir::Location location;
  };

  /// Sends operations to the end of `body` for as long as it lives.
  class Redirection {
  public:
    Redirection(Generator &generator, Routine::Kind kind, mlir::Block *body);

  private:
    mlir::OpBuilder::InsertionGuard insertion;
    llvm::SaveAndRestore<Routine> routine;
  };

  // Generator.cpp: positions, diagnostics, limits and operands.
  mlir::Location locate(Position position);
  void moveTo(Position position);
  [[noreturn]] void fail(Position position, const Twine &message);
  [[noreturn]] void failAtLimit(const Twine &message);
  void warn(Position position, const Twine &message);
  /// Counts work towards the limit on a kernel's size.
  void step(std::uint64_t count = 1);
  /// Counts a step, and a level of nesting until the result goes.
  [[nodiscard]] llvm::SaveAndRestore<unsigned> nest();
  Operand number(Type type, Value value);
  Operand constant(Type type, std::uint64_t bits);
  Operand boolean(bool truth) { return constant(types.boolean(), truth ? 1 : 0); }
  Operand list(Type type, std::vector<Operand> parts);
  Operand place(Type type, Place place);
  Operand view(Type type, Place place, Value length);
  Operand function(Function function);
  /// The SSA value of a Number.
  Value ssa(const Operand &number);
  void giveName(const Operand &operand, StringRef name);
  /// Fails unless `what` may be used in the current routine.
  void requireKernel(Position position, const Twine &what);
  void requireGroup(Position position, const Twine &what);

  // Names.cpp: lookup, types and constant expressions.
  Operand emitName(const Expr &expr);
  Operand emitTypeExpression(const Expr &expr);
  /// The value of a top-level declaration.
  Operand resolve(const Decl &decl);
  Operand evaluateConstant(const Expr &expr);
  Operand evaluateConstantDeclaration(const Expr *type, const Expr &value);
  Type evaluateType(const Expr &expr);
  /// Refuses a buffer.
  Type evaluateDataType(const Expr &expr);
  Type requireDataType(const Operand &operand);
  Type checkedSize(Type type, Position position);
  /// A constant integer of any type, which must be in the given range.
  std::int64_t requireInteger(const Operand &operand, const Twine &what, std::int64_t lowest,
                              std::int64_t highest);
  /// The value of a `-D`. Any error in it points at `user`.
  std::optional<Operand> definitionOf(StringRef name, Position user);
  /// The same for a top-level `const` or `type`, unless the name is meant for something else.
  std::optional<Operand> definitionOf(const Decl &decl);

  // Literals.cpp
  Operand emitNumberLiteral(const Expr &expr);
  Operand integerLiteral(__int128 value);
  Operand floatLiteral(float asF32, double asF64);
  /// A literal made of `parts`, whose own types follow its type.
  Operand derivedLiteral(ArrayRef<Operand> parts, bool isFloat, bool isConstant,
                         std::function<Value(Type)> evaluate);
  bool fits(const Literal &literal, Type scalar) const;
  /// The type in which a literal is evaluated where only its value matters.
  Type roomyType(const Literal &literal);
  Operand materialize(const Operand &literal, Type type);

  // Conversions.cpp
  /// The type in which arithmetic on `type` is done.
  Type promoted(Type type);
  /// The type that `operand` has when nothing asks for another, or null if it is not data.
  Type defaultType(const Operand &operand);
  /// Reads a scalar or vector from its place, and gives literals their default type.
  Operand settle(const Operand &operand);
  Operand settleNumber(const Operand &operand, const Twine &user);
  /// A promoted integer scalar, for an index, a bound or a count.
  Operand settleInteger(const Operand &operand, const Twine &what);
  /// The implicit conversion.
  Operand coerce(const Operand &operand, Type type, const Twine &target);
  /// `T(x)` or `saturate<T>(x)`. A scalar is copied to each lane of a vector type.
  Operand convert(const Operand &operand, Type type, bool saturates = false);
  /// Where scalars and vectors meet, or null if all are literals.
  Type commonType(ArrayRef<Operand> operands, const Twine &user);

  // Operators.cpp
  Operand emitUnary(Operator op, const Operand &operand);
  Operand emitBinary(Operator op, const Operand &left, const Operand &right);
  Operand emitSelect(const Operand &condition, const Operand &ifTrue, const Operand &ifFalse);
  enum Accepts : std::uint8_t { Bools = 1, Integers = 2, Floats = 4, Numbers = Integers | Floats };
  /// Brings operands to their common type, which must be of an accepted kind, and applies
  /// `compute`.
  Operand applyLanewise(ArrayRef<Operand> operands, unsigned accepts, StringRef user,
                        const Lanewise &compute);
  Value arithmetic(Operator op, Type type, Value a, Value b);
  Value math(kc::MathKind kind, ArrayRef<Value> inputs) {
    return builder.math(kind, inputs, frame->mode);
  }
  Value negation(Value condition);

  // Expressions.cpp
  /// A Place stays unread.
  Operand emit(const Expr &expr);
  Operand emitValue(const Expr &expr) { return read(emit(expr)); }
  Operand emitCondition(const Expr &expr);
  Operand emitShortCircuit(Operator op, const Operand &left, llvm::function_ref<Operand()> right);

  // Places.cpp
  /// Loads a Place of a scalar or vector; leaves anything else alone.
  Operand read(const Operand &operand);
  /// A value that later assignments cannot change.
  Operand hold(const Operand &operand, StringRef name = {});
  /// An aggregate as a List of Numbers and Lists.
  Operand explode(const Operand &operand);
  Operand part(const Operand &aggregate, size_t index);
  Operand allocate(Type type, kc::Space space, StringRef name);
  /// `value` has the type of `target`.
  void store(const Operand &target, const Operand &value);
  void storeZero(const Operand &target);
  /// A buffer, or an array as one.
  Operand asView(const Operand &operand, const Twine &user);
  Operand emitIndex(const Operand &base, const Operand &index);
  Operand emitSlice(const Operand &base, const Operand *begin, const Operand *end);
  Operand reinterpret(const Operand &base, Type element);
  Operand insertLane(const Operand &vector, const Operand &index, const Operand &lane);

  // Statements.cpp
  /// Generates the current frame's body, whose parameters are declared, and gives its result.
  Operand emitBody();
  void emitBlock(Statements statements);
  void emitStatement(const Stmt &stmt);

  // Branches.cpp and Loops.cpp
  void emitStatements(Statements statements);
  /// Checks what `body` generates, and drops it.
  void discard(llvm::function_ref<void()> body);
  void emitWhile(const Stmt &stmt);
  void emitFor(const Stmt &stmt);

  // Tiles.cpp
  /// `tile<T, ROWS, COLUMNS>` or `accumulator<…>`.
  Type matrixType(TypeInfo::Kind kind, ArrayRef<Operand> generics, Position position);
  /// A new tile or accumulator, with unspecified contents.
  Operand newMatrix(Type type, StringRef name);
  /// A `shared` or `var` statement of such a type.
  Operand emitMatrixDeclaration(const Stmt &stmt, Type type);
  void emitElementLoop(const Stmt &stmt);
  Operand emitElement(const Operand &accumulator, const Operand &position);

  // Generics.cpp
  /// Fills the entries of `generics` that are Nothing from `arguments`, as far as they tell.
  void deduce(const Decl &decl, ArrayRef<Operand> arguments, Operands &generics);
  /// Declares one generic parameter in the current frame; `argument` may be Nothing.
  void bindGeneric(const Binding &parameter, Operand argument);
  /// How an instance's name spells a generic argument.
  std::string spell(const Operand &argument);
  /// Text that is equal for two lists of generic arguments exactly if they mean the same.
  std::string identify(ArrayRef<Operand> generics);

  // Calls.cpp
  Operand emitCall(const Expr &expr);
  Operand call(const Function &function, ArrayRef<Operand> arguments, const Expr *syntax = nullptr);
  /// The current frame's function as a kc.func in the module.
  kc::FuncOp outline();
  /// Adds an argument of `type` to the current routine, and declares it.
  void declareParameter(const Binding &parameter, Type type);

  // Kernels.cpp
  const Decl &findKernel(const KernelRequest &request);
  /// The generic arguments that `request` gives or implies; Nothing for the rest.
  Operands requestedGenerics(const Decl &kernel, const KernelRequest &request);
  /// Adds an instance of a kernel to the module.
  void emitKernel(const Decl &decl, const KernelRequest &request);
  void checkUnusedDeclarations(kc::Mode mode);

  const Unit &unit;
  /// Null while only a signature is wanted, which must be the same on every device.
  const Capabilities *capabilities;
  const std::map<std::string, std::string> &definitions;
  TypeTable types;
  Builder builder;
  Variables variables;
  /// Where finished kernels and functions go.
  mlir::ModuleOp module;
  Routine routine{Routine::Kind::Constant};
  Frame *frame = nullptr;
  Position here;
  ElementLoop elementLoop;
  /// Whether the IR will be thrown away, so that a call need not be inlined to be checked.
  bool isOnlyChecking = false;
  /// Whether constant bounds leave a loop around this code with no trips.
  bool isInEmptyLoop = false;
  /// Constants fold in exact mode. This is the mode of the code that holds the one being evaluated.
  std::optional<kc::Mode> modeAroundConstant;
  unsigned errorCount = 0;
  /// Counts the pieces of work that were abandoned.
  unsigned failureCount = 0;
  llvm::DenseSet<const Decl *> checked;
  /// The kernel or recipe that the user asked for.
  const Decl *requested = nullptr;

  /// What the latest recipe that emitKernel saw comes to.
  struct Recipe {
    struct Launch {
      const Decl *kernel = nullptr;
      /// Nothing for one that takes its default.
      Operands generics;
      std::string identity;
    };

    Plan plan;
    std::vector<Launch> launches;
    CapabilitySet features;
  } recipe;

private:
  Operands genericsAt(const RecipeStep &step);
  /// Evaluates in scratch space, where run-time variables are out of reach.
  Operand inConstantContext(llvm::function_ref<Operand()> evaluate);
  Operand emitBuiltinName(const Expr &expr, ArrayRef<Operand> generics);
  /// What a `-D` makes of a constant.
  Operand redefine(const Operand &original, const Operand &given);
  Operand toPlace(const Operand &aggregate);
  void copy(const Operand &target, const Operand &source, bool isBackward);
  Operand checkedAddress(const Operand &operand);
  void emitDeclaration(const Stmt &stmt);
  void emitAssignment(const Stmt &stmt);
  void emitReturn(const Stmt &stmt);
  Operand callDeclared(const Function &function, ArrayRef<Operand> arguments);

  mlir::OwningOpRef<mlir::ModuleOp> scratchModule;
  mlir::Block *scratch = nullptr;
  Frame topLevel;
  unsigned routineCount = 0;
  unsigned nesting = 0;
  unsigned warningCount = 0;
  std::uint64_t steps = 0;
  /// Whether passing a limit is worth an error.
  bool reportsLimits = true;
  /// The definition that is being evaluated, and the declaration that it is for.
  std::string definitionText;
  Position definitionUser;
  std::set<Position> reported;
  std::set<Position> warned;
  std::vector<mlir::StringAttr> fileNames;

  struct Global {
    enum class State : std::uint8_t { Open, Done, Failed };
    State state = State::Open;
    Operand operand;
  };
  std::map<const Decl *, Global> globals;
  llvm::StringMap<kc::FuncOp> outlined;

  /// What operands point to.
  Arena definitionSyntax;
  std::deque<Literal> literals;
  std::deque<List> lists;
  std::deque<Place> places;
  std::deque<Function> functions;
};

/// Removes what generation leaves unused from a kernel or function, and merges its constants.
void tidy(mlir::Block &body);

/// `expr` in an attribute of the current frame's kernel, for the launch to evaluate.
LaunchExpr translateLaunchExpr(Generator &generator, const Expr &expr, bool isCondition);

/// A value that a launch knows.
struct LaunchTerm {
  LaunchExpr expr;
  bool isBool = false;
  /// For a buffer, `expr` is the length and this is the element type.
  Type element = nullptr;
  unsigned size = 1;
  unsigned depth = 1;
};
using LaunchLocals = llvm::DenseMap<StringRef, LaunchTerm>;

/// The same in the body of a recipe, which has declared `locals`.
LaunchTerm translateLaunchTerm(Generator &generator, const Expr &expr, const LaunchLocals &locals);

/// Fills in `generator.recipe` from the body of the current frame, whose parameters are declared.
void emitRecipe(Generator &generator);

inline kc::Mode toMode(FloatMode mode) {
  return mode == FloatMode::Fast    ? kc::Mode::fast
         : mode == FloatMode::Exact ? kc::Mode::exact
                                    : kc::Mode::precise;
}

/// "1 argument", "2 arguments".
inline std::string countOf(size_t count, StringRef noun) {
  return (Twine(count) + " " + noun + (count == 1 ? "" : "s")).str();
}

} // namespace kernelc::frontend
