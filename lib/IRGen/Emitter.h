// Where IRGen is: in which routine and which inlined call, and what each node has come to. The
// lowerings are free functions of an Emitter, in a file for each subject.

#pragma once

#include "Variables.h"

namespace kernelc::irgen {

class MathFunctions;

/// The kc.kernel or kc.func that operations are going into.
struct Routine {
  mlir::Block *body = nullptr;
  unsigned number = 0;
  /// Scratch space, where everything should fold.
  bool isConstant = false;
  /// Set in scratch space, except that of the prelude itself.
  MathFunctions *mathFunctions = nullptr;
};

/// One activation of a kernel or function.
struct Frame {
  const Instance *instance = nullptr;
  CallStack calls;
  mlir::LocationAttr callSite;
  kc::Mode mode = kc::Mode::exact;
  bool isUnchecked = false;

  /// The block that the body started in. A `return` there is the only one, and needs no merging.
  mlir::Block *entry = nullptr;
  /// What such a `return` gave, or the memory that the others copy an aggregate to.
  Operand result;
  /// Variables: whether statements still run; whether a `return` has run; and a primitive result.
  unsigned isLive = 0;
  unsigned hasReturned = 0;
  unsigned returnedValue = 0;
  /// A variable: whether the innermost loop goes on.
  std::optional<unsigned> isLooping;
};

/// A `for` over the elements of accumulators, whose body is being generated.
struct ElementLoop {
  kc::TileMapOp op;
  /// What the loop's variable holds, which is the only index that an accumulator takes.
  const List *position = nullptr;
};

inline kc::Mode toMode(FloatMode mode) {
  return mode == FloatMode::Fast    ? kc::Mode::fast
         : mode == FloatMode::Exact ? kc::Mode::exact
                                    : kc::Mode::precise;
}

class Emitter {
public:
  Emitter(mlir::MLIRContext &context, Compilation &compilation, std::span<const SourceFile> files);

  /// Makes a frame current for as long as it lives.
  class Entry {
  public:
    Entry(Emitter &emitter, Frame &frame);

  private:
    llvm::SaveAndRestore<Frame *> frame;
    llvm::SaveAndRestore<const CallStack *> calls;
    llvm::SaveAndRestore<Range> here;
    llvm::SaveAndRestore<mlir::Location> location;
    Variables::Scope scope;
  };

  /// Sends operations to the end of a routine for as long as it lives.
  class Redirection {
  public:
    Redirection(Emitter &emitter, Routine routine);

  private:
    mlir::OpBuilder::InsertionGuard insertion;
    llvm::SaveAndRestore<Routine> routine;
  };

  Routine newRoutine(mlir::Block *body) { return {body, ++routineCount}; }
  /// Gives the operations that follow this place in the source. Scratch space needs no locations.
  void moveTo(Range range);
  void step(std::uint64_t count = 1) const { budget.step(here, count); }

  /// What `node` came to when it last ran. No function calls itself, so that is the right run.
  Operand operator[](const Node *node);
  void bind(const Node &node, const Operand &operand);

  /// Of a scalar or vector in a register, or of a matrix.
  mlir::Type irType(Type type);
  Operand number(Type type, Value value);
  Operand constant(Type type, std::uint64_t bits);
  Operand boolean(bool truth) { return constant(types.boolean(), truth ? 1 : 0); }
  Operand list(Type type, std::vector<Operand> parts);
  /// The lane of a Variable that `index` picks.
  Operand lane(const Operand &variable, const Operand &index);
  Operand place(Type type, Place place);
  Operand view(Type type, Place place, Value length);
  Operand view(Type type, Place place, Tensor tensor);
  /// The SSA value of a Number.
  Value ssa(const Operand &number);
  Value math(kc::MathKind kind, ArrayRef<Value> inputs);

  TypeTable &types;
  NodeArena &nodes;
  Reporter &reporter;
  Budget &budget;
  Builder builder;
  Variables variables;
  /// Where finished kernels and functions go, and those of its functions that have been seen.
  mlir::ModuleOp module;
  llvm::StringMap<kc::FuncOp> functions;
  Routine routine;
  Frame *frame = nullptr;
  ElementLoop elementLoop;
  Range here;
  /// The bits that each allocation in scratch space holds.
  llvm::DenseMap<Value, llvm::APInt> scratchMemory;

private:
  std::span<const SourceFile> files;
  std::vector<mlir::StringAttr> fileNames;
  llvm::DenseMap<Type, mlir::Type> irTypes;
  unsigned routineCount = 0;
  /// By the node's id.
  std::vector<Operand> operands;
  std::deque<List> lists;
  std::deque<Operand> laneIndices;
  std::deque<Place> places;
  std::deque<Tensor> tensors;
};

/// The Numbers in a Number or a List, in order.
Operands leavesOf(const Operand &operand);
/// The reverse. Takes as many as `type` needs off the front of `leaves`.
Operand fromLeaves(Emitter &e, Type type, ArrayRef<Operand> &leaves);
/// The same two for SSA values.
void appendValues(Emitter &e, const Operand &operand, Values &values);
Operand fromValues(Emitter &e, Type type, mlir::ValueRange &values);

/// Names a value after the user's variable, unless it has a name.
void giveName(const Operand &operand, StringRef name);

} // namespace kernelc::irgen
