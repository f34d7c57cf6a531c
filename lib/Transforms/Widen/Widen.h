// Runs neighbouring work-items as the lanes of vectors.

#pragma once

#include "kernelc/ABI/Capabilities.h"
#include "kernelc/Analysis/LaneShapes.h"

namespace kernelc {

constexpr unsigned kMaxLanes = 32;
/// With SIMD, lanes whose addresses are up to this far apart are loaded whole and then shuffled.
constexpr int64_t kMaxInterleavedBits = 256;

/// The shapes in the body of a loop over work-items that starts at a multiple of `lanes`.
LaneShapes shapesOf(mlir::scf::ForOp loop, unsigned lanes, ValueFacts &facts);
/// Whether `loop` can still be widened once `replicate` has given each lane its own local memory.
bool canWidenWithOwnLocals(mlir::scf::ForOp loop, unsigned lanes);

/// How a thread runs a loop over work-items.
struct LanePlan {
  /// How many iterations run as one: a power of two.
  unsigned lanes = 1;
  /// How many such vectors a thread of a free kernel runs.
  unsigned count = 1;
  /// Whether there is a version for the lanes that are clear of every edge: see FastPath.h.
  bool hasFastPath = false;
  /// Whether the version for any lanes at all is worth widening.
  bool widensGeneralPath = true;
};

LanePlan planLanes(mlir::scf::ForOp loop, const Capabilities &capabilities,
                   unsigned limit = kMaxLanes);

/// The work-items of one thread: `count` vectors of `lanes`, each `distance` after the one before.
struct Steps : LanePlan {
  /// A multiple of `lanes`, as `distance` is.
  mlir::Value first;
  unsigned distance = 0;
  /// Work-items from this one on do not exist. Null if they all do.
  mlir::Value end;
};

/// Writes code that runs the body of `loop` for those work-items: as vectors, or one at a time near
/// the end of the grid or of a buffer.
void widenSteps(Builder &b, mlir::scf::ForOp loop, const Steps &steps);

/// The same with one lane. It takes the body out of `loop`.
void runOneAtATime(Builder &b, mlir::scf::ForOp loop, const Steps &steps);

/// Gives local memory a copy for each of `count` work-items; `ownerOf` says whose an access is.
void replicate(kc::AllocOp alloc, unsigned count,
               llvm::function_ref<mlir::Value(kc::AccessOpInterface)> ownerOf);

/// As in Passes.h, with a last argument that says which lanes are running. Null if the function
/// has vectors of its own.
kc::FuncOp widenFunctionMasked(kc::FuncOp function, unsigned lanes);

/// Writes a vector copy of scalar code. A linear value is copied as its lane 0, and a varying one
/// as a vector. Code runs only while some lane is running, so uniform effects need no mask.
class Widener {
  using Value = mlir::Value;

public:
  /// `mask` is null if all lanes are running.
  Widener(Builder &b, const LaneShapes &shapes, ValueFacts &facts, unsigned lanes, Value mask = {})
      : b(b), shapes(shapes), lanes(lanes), mask(mask), facts(facts) {}

  /// Says what stands for `value`, so that the operation which defines it is not copied.
  void map(Value value, Value copy) { copies[value] = copy; }
  /// Copies all but the terminator.
  void widen(mlir::Block &block);
  /// Every lane of `value`, whatever its shape.
  Value allLanes(Value value);

private:
  Value copyOf(Value value) const { return copies.lookup_or(value, value); }
  Values asShapesOf(mlir::ValueRange values, mlir::ValueRange targets);
  void mapAll(mlir::ValueRange values, mlir::ValueRange made);
  Values widenUnder(Value blockMask, mlir::Block &block, llvm::function_ref<Values()> finish);

  void widen(mlir::Operation *op);
  void copyScalar(mlir::Operation *op);
  void widenLaneWise(mlir::Operation *op);
  void widenCall(kc::CallOp call);
  void widenUniformControl(mlir::Operation *op);
  void widenDivergent(mlir::scf::IfOp branch);
  void widenDivergent(mlir::scf::ForOp loop);
  void widenDivergent(mlir::scf::WhileOp loop);

  // In WidenAccesses.cpp.
  Value holdsInAllLanes(Value condition);
  Value canReadAllLanes(kc::LoadOp load);
  Address firstLaneOf(const Address &address);
  Values underMask(const Address &address, mlir::Type type,
                   llvm::function_ref<Values(const Address &)> access);
  void widenLoad(kc::LoadOp load);
  void widenStore(kc::StoreOp store);
  void repeatForEachLane(mlir::Operation *op);

  Builder &b;
  const LaneShapes &shapes;
  unsigned lanes;
  Value mask;
  /// What is known of a counter's range does not hold for the lanes that have left its loop.
  bool isInDivergentLoop = false;
  llvm::DenseMap<Value, Value> copies;
  ValueFacts &facts;
};

/// Whether `first + k` is below `bound`, without wrapping, for every k up to `span`.
mlir::Value isSpanBelow(Builder &b, mlir::Value first, uint32_t span, mlir::Value bound);

} // namespace kernelc
