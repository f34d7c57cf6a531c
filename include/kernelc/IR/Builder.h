// A terse way to write IR. Operations fold as they are made, and work on vectors lane by lane.

#pragma once

#include "kernelc/IR/Dialect.h"

namespace kernelc {

using Values = llvm::SmallVector<mlir::Value, 4>;

/// 1 for a scalar.
unsigned laneCount(mlir::Type type);
unsigned laneBits(mlir::Type type);
inline unsigned bitWidth(mlir::Type type) { return laneCount(type) * laneBits(type); }
/// `lane` itself when `count` is 1.
mlir::Type vectorOf(mlir::Type lane, unsigned count);
/// `lane`, in the shape of `type`.
mlir::Type withLaneType(mlir::Type type, mlir::Type lane);
/// The integer type with the shape and lane width of `type`.
mlir::Type bitsType(mlir::Type type);
/// The zero-extended value of an integer constant, or of a vector of equal ones.
std::optional<uint64_t> constantOf(mlir::Value value);

/// Where an access goes: see kc::AccessOpInterface.
struct Address {
  mlir::Value memory;
  Values indices;
  llvm::SmallVector<int64_t, 4> strides;
  uint64_t offset = 0;
  mlir::Value guard;
  uint32_t align = 0;

  static Address of(kc::AccessOpInterface access);
  void assignTo(kc::AccessOpInterface access) const;

  /// This address, moved on by `index * stride` bits.
  [[nodiscard]] Address plus(mlir::Value index, int64_t stride) const;
  [[nodiscard]] Address plus(uint64_t bits) const;
  kc::Space space() const { return llvm::cast<kc::MemoryType>(memory.getType()).getSpace(); }
};

class Builder : public mlir::OpBuilder {
  using Value = mlir::Value;
  using Type = mlir::Type;
  using Predicate = mlir::arith::CmpIPredicate;

public:
  Builder(mlir::MLIRContext *context, mlir::Location loc) : OpBuilder(context), loc(loc) {}
  /// Inserts before `op`, with its location.
  explicit Builder(mlir::Operation *op) : OpBuilder(op), loc(op->getLoc()) {}
  static Builder atStartOf(mlir::Block *block);

  /// The location of whatever is made next.
  mlir::Location loc;

  template <typename Op, typename... Args>
  Op make(Args &&...args) {
    return Op::create(*this, loc, std::forward<Args>(args)...);
  }
  template <typename Op, typename... Args>
  Value fold(Args &&...args) {
    return createOrFold<Op>(loc, std::forward<Args>(args)...);
  }

  /// Any scalar or vector type, with these bits (truncated) in each lane.
  Value constant(Type type, uint64_t bits);
  Value zero(Type type) { return constant(type, 0); }
  Value i32(uint64_t value) { return constant(getI32Type(), value); }
  Value boolean(bool value) { return constant(getI1Type(), value ? 1 : 0); }
  /// A constant of the type of `other`.
  Value like(Value other, uint64_t bits) { return constant(other.getType(), bits); }

  Value add(Value a, Value b);
  Value sub(Value a, Value b);
  Value mul(Value a, Value b);
  Value bitAnd(Value a, Value b);
  Value bitOr(Value a, Value b);
  Value bitXor(Value a, Value b);
  Value bitNot(Value a) { return bitXor(a, like(a, ~uint64_t(0))); }
  /// The conjunction of two guards, either of which may be null for "true".
  Value both(Value a, Value b);
  Value compare(Predicate predicate, Value a, Value b);
  Value eq(Value a, Value b) { return compare(Predicate::eq, a, b); }
  Value ne(Value a, Value b) { return compare(Predicate::ne, a, b); }
  Value ult(Value a, Value b) { return compare(Predicate::ult, a, b); }
  Value ule(Value a, Value b) { return compare(Predicate::ule, a, b); }
  Value select(Value condition, Value a, Value b);
  /// Extends or truncates an integer to `type`.
  Value resize(Value value, Type type, bool isSigned = false);
  Value bitcast(Value value, Type type);

  Value math(kc::MathKind kind, mlir::ValueRange inputs, kc::Mode mode = kc::Mode::precise);
  /// The target's own instruction.
  Value raw(kc::MathKind kind, mlir::ValueRange inputs, kc::Mode mode = kc::Mode::precise);
  /// Raw shifts: the count must be below the lane width.
  Value shl(Value a, Value count) { return raw(kc::MathKind::shl, {a, count}); }
  Value shr(Value a, Value count) { return raw(kc::MathKind::shr_u, {a, count}); }
  Value shl(Value a, unsigned count) { return count != 0 ? shl(a, like(a, count)) : a; }
  Value shr(Value a, unsigned count) { return count != 0 ? shr(a, like(a, count)) : a; }
  /// Unsigned division and remainder by a constant other than 0.
  Value div(Value a, uint32_t divisor);
  Value rem(Value a, uint32_t divisor);

  /// These three treat a scalar as a vector of one lane.
  Value splat(Value value, unsigned count);
  Value build(mlir::ValueRange lanes);
  Value extract(Value vector, unsigned lane);
  Value shuffle(Value first, Value second, llvm::ArrayRef<int32_t> lanes);
  Value any(Value mask);
  Value all(Value mask);

  Value id(kc::IdKind kind, unsigned dim = 0);
  /// New memory, declared at the top of the enclosing kernel or function.
  Value alloc(kc::Space space, uint64_t bytes, llvm::StringRef name = {});
  Value load(Type type, const Address &address);
  kc::StoreOp store(Value value, const Address &address);
  Value atomic(kc::AtomicKind kind, Type type, mlir::ValueRange inputs, const Address &address);

  /// Runs `body` under `condition`; a null or constant condition makes no branch.
  void ifThen(Value condition, llvm::function_ref<void()> body);
  Values ifElse(Value condition, llvm::function_ref<Values()> thenBody,
                llvm::function_ref<Values()> elseBody);
  /// `for index in begin..end`, unsigned. The body gets the index and the carried values.
  Values forRange(Value begin, Value end, mlir::ValueRange carried,
                  llvm::function_ref<Values(Value, mlir::ValueRange)> body);
  /// Runs `body` at least once. It returns whether to go round again, then the carried values.
  Values doWhile(mlir::ValueRange carried, llvm::function_ref<Values(mlir::ValueRange)> body);
  /// Copies the body of `function` here.
  Values inlineCall(kc::FuncOp function, mlir::ValueRange arguments);
};

} // namespace kernelc
