// A LaunchExpr, checked once and then quick to evaluate.

#pragma once

#include "kernelc/ABI/Program.h"

#include <bit>
#include <map>

namespace kernelc {

/// What an expression can ask about one argument.
struct ArgumentFacts {
  /// An integer's value, or a buffer's length.
  __int128_t value = 0;
  /// Where a buffer's span starts, in bits from a well-aligned address.
  std::uint64_t startBit = 0;
  /// The sizes that a buffer was given with.
  std::span<const std::uint64_t> shape;
  /// The bits of a value.
  const std::uint32_t *words = nullptr;
};

/// A scalar within a value.
struct Member {
  Scalar scalar;
  /// Such as ".size[2]"; empty if the value is that scalar.
  std::string path;

  /// Nothing unless a scalar starts `bit` bits into `type`.
  static std::optional<Member> find(const DataType &type, std::uint64_t bit);
  /// As an expression gives it.
  static __int128_t read(Scalar scalar, const std::uint32_t *words, std::uint64_t bit);
};

/// A float as an expression gives it, and back.
inline __int128_t packFloat(double value) { return std::bit_cast<std::int64_t>(value); }
inline double unpackFloat(__int128_t bits) {
  return std::bit_cast<double>(static_cast<std::int64_t>(bits));
}

/// Whether the operands of `op` are floats, and whether its result is. A constant may be either,
/// `select` passes on what its user wants, and a parameter or member is as its type says.
bool takesFloats(LaunchOp op);
bool givesFloat(LaunchOp op);

class Expression {
public:
  enum class Kind : std::uint8_t { Integer, Float };

  /// Throws KC_ERROR_BUNDLE if `source` is not such an expression over `parameters`, within that
  /// many loops.
  Expression(const LaunchExpr &source, std::span<const Parameter> parameters,
             Kind kind = Kind::Integer, std::size_t loops = 0);

  /// `arguments` are those of the parameters, and then the loops' counters from the outermost.
  /// Nothing wraps: a step whose value is no signed 128-bit integer throws KC_ERROR_ARGUMENT.
  __int128_t evaluate(const ArgumentFacts *arguments) const;

  bool operator==(const Expression &) const = default;

private:
  friend class CachedExpression;

  /// Gives whether `source` fits the parameter that it names.
  bool bindParameter(const LaunchExpr &source, const Parameter &parameter, Kind kind);

  LaunchOp op;
  /// What a `member` reads, or a conversion rounds to.
  Scalar scalar = Scalar::F64;
  std::int64_t value;
  /// The bit of a `member`, or the dimension of a `size`.
  std::uint64_t place = 0;
  std::vector<Expression> operands;
};

/// An expression that remembers its recent values if it is long, as the cost model is with which a
/// matrix product picks its tiles. Only one thread may evaluate it at a time.
class CachedExpression {
public:
  explicit CachedExpression(Expression source);

  __int128_t evaluate(const ArgumentFacts *arguments) const;

private:
  /// Gives the number of its operations.
  std::size_t addReads(const Expression &part);

  Expression expression;
  /// The distinct parts that read the arguments, and so decide its value. Empty if it is short.
  std::vector<Expression> reads;
  bool hasComputedAlignment = false;
  mutable std::vector<__int128_t> key;
  mutable std::map<std::vector<__int128_t>, __int128_t> values;
};

/// Those of a tensor map. Their arguments are the launch's words.
struct TensorExpressions {
  /// Throws KC_ERROR_BUNDLE if they are not expressions over the words of `layout`.
  TensorExpressions(const TensorMap &map, const Layout &layout);

  Expression start, rows, columns, stride;

private:
  TensorExpressions(const TensorMap &map, std::span<const Parameter> words)
      : start(map.start, words), rows(map.rows, words), columns(map.columns, words),
        stride(map.stride, words) {}
};

} // namespace kernelc
