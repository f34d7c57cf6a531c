// How each value differs between neighbouring work-items that run as the lanes of one vector.

#pragma once

#include "kernelc/Analysis/ValueFacts.h"

namespace kernelc {

struct Shape {
  enum class Kind : uint8_t {
    Unreached,
    Linear, ///< Lane k holds `first + k * stride`, wrapping. Only an i32 has a stride other than 0.
    Varying
  };

  Kind kind = Kind::Unreached;
  int32_t stride = 0;
  /// Trailing zero bits of `first`.
  unsigned zeros = 0;

  static Shape linear(int32_t stride, unsigned zeros) { return {Kind::Linear, stride, zeros}; }
  static Shape varying() { return {Kind::Varying}; }

  bool isVarying() const { return kind == Kind::Varying; }
  bool isUniform() const { return !isVarying() && stride == 0; }
  bool operator==(const Shape &) const = default;
};

/// Values from outside the block are uniform. Shapes describe the lanes that are running: inside a
/// loop that lanes leave one by one, a counter is still uniform, though its final value is not.
class LaneShapes {
public:
  enum class Edges : uint8_t {
    Anywhere,
    /// As a guess at the common case: no lane is clamped, and a division leaves all in one row.
    Ignored
  };

  /// `given` has the shapes of the block's arguments, and of any value that the caller has checked.
  LaneShapes(mlir::Block &block, unsigned lanes, llvm::DenseMap<mlir::Value, Shape> given,
             ValueFacts &facts, Edges edges = Edges::Anywhere);

  Shape of(mlir::Value value) const;
  /// Whether lanes may take different paths through an scf operation.
  bool diverges(mlir::Operation *op) const;
  /// The bits from one lane's address to the next one's, if that is a constant of at least 0.
  std::optional<int64_t> strideOf(const Address &address) const;
  /// False if lanes differ in a value that is a vector already.
  bool canWiden() const;

private:
  Shape transfer(mlir::Operation *op) const;
  Shape transferInteger(mlir::Operation *op) const;
  void join(mlir::Value value, Shape shape);
  void visit(mlir::Block &block);

  mlir::Block &root;
  unsigned lanes;
  llvm::DenseMap<mlir::Value, Shape> given, shapes;
  ValueFacts &facts;
  Edges edges;
  bool changed = false;
};

} // namespace kernelc
