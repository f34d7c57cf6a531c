#include "Tensors.h"

#include "Builtins.h"
#include "Constants.h"
#include "Conversions.h"
#include "Expressions.h"
#include "Literals.h"
#include "Mats.h"
#include "Pitfalls.h"
#include "Places.h"
#include "Tiles.h"

namespace kernelc::sema {
namespace {

using Kind = Operand::Kind;
using Sizes = SmallVector<std::uint32_t, 0>;

/// An index, or the bounds of a slice.
struct Subscript {
  bool isIndex = false;
  const Node *begin = nullptr;
  const Node *end = nullptr;
};

std::optional<Operand> checkOptional(Context &c, const Expr *syntax) {
  if (!syntax)
    return std::nullopt;
  Operand value = checkValue(c, *syntax);
  refuseNegativeIndex(c, *syntax, value);
  return value;
}

Subscript checkBounds(Context &c, ArrayRef<const Expr *> bounds) {
  const Node *begin = settleBound(c, checkOptional(c, bounds[0]));
  return {.begin = begin, .end = settleBound(c, checkOptional(c, bounds[1]))};
}

Subscript checkSubscript(Context &c, const Expr &syntax) {
  if (syntax.kind == Expr::Kind::Range)
    return checkBounds(c, syntax.operands);
  Operand index = checkValue(c, syntax);
  refuseNegativeIndex(c, syntax, index);
  return {.isIndex = true, .begin = settleInteger(c, index, "an index").node};
}

Operand derive(Context &c, const Operand &tensor, Node node, ArrayRef<std::uint32_t> sizes) {
  Type type = tensor.type;
  node.type = sizes.empty() ? type->element : c.types.tensor(type->element, type->isMutable, sizes);
  Operand result = c.add(node);
  result.isLocal = tensor.isLocal;
  if (sizes.empty()) {
    result.kind = Kind::Place;
    result.isWritable = type->isMutable;
  }
  return result;
}

/// A size stays fixed if it was, and the bounds are constants.
std::uint32_t sizeAfter(Context &c, std::uint32_t size, const Subscript &slice) {
  auto valueOf = [&](const Node *bound, __int128 otherwise) {
    return bound ? c.valueOf(bound).integer() : otherwise;
  };
  std::optional<__int128> begin = valueOf(slice.begin, 0), end = valueOf(slice.end, size);
  return begin && end ? std::max<__int128>(std::min<__int128>(*end, size) - *begin, 0) : 0;
}

Operand apply(Context &c, const Operand &tensor, unsigned dimension, const Subscript &subscript) {
  Sizes sizes(tensor.type->sizes);
  if (subscript.isIndex) {
    sizes.erase(sizes.begin() + dimension);
    return derive(
        c, tensor,
        {.kind = Node::Kind::Fix, .operands = {tensor.node, subscript.begin}, .number = dimension},
        sizes);
  }
  if (!subscript.begin && !subscript.end)
    return tensor;
  sizes[dimension] = sizeAfter(c, sizes[dimension], subscript);
  return derive(c, tensor,
                {.kind = Node::Kind::Narrow,
                 .operands = {tensor.node, subscript.begin, subscript.end},
                 .number = dimension},
                sizes);
}

void requireTensor(Context &c, const BuiltinCall &call, const Operand &operand) {
  if (!operand.isTensor())
    c.fail(operand.range, call.user() + " needs a tensor, not " + operand.describe() +
                              (operand.isView() ? "; a buffer has only its 'len'" : ""));
}

Operand checkShape(Context &c, const BuiltinCall &call) {
  // A fixed size is a constant, even though the tensor is not.
  const Expr &syntax = (*call.syntax)[1];
  const Local *local = c.localOf(syntax);
  Operand tensor =
      local && local->operand.isTensor() ? local->operand.at(syntax.range) : check(c, syntax);
  requireTensor(c, call, tensor);
  auto dimension = unsigned(requireInteger(c, evaluateConstant(c, (*call.syntax)[2]),
                                           "a dimension of " + quoted(tensor.type),
                                           {0, std::int64_t(tensor.type->sizes.size()) - 1}));
  c.here = call.range;
  return sizeOf(c, tensor, dimension);
}

Operand checkTransposed(Context &c, const BuiltinCall &call) {
  if (isMat(call[0]))
    return transposeMat(c, call[0]);
  if (call[0].isMatrix())
    return transposeTile(c, call[0]);
  requireTensor(c, call, call[0]);
  Sizes sizes(call[0].type->sizes);
  if (sizes.size() < 2)
    c.fail(call[0].range, "'transposed' exchanges the last two dimensions, and " +
                              call[0].describe() + " has only one");
  std::swap(sizes.back(), sizes[sizes.size() - 2]);
  return derive(c, call[0], {.kind = Node::Kind::Transposed, .operands = call[0].node}, sizes);
}

Operand checkPosition(Context &c, const BuiltinCall &call) {
  c.requireKernel(call.range, call.user());
  if (c.frame->decl->kind != Decl::Kind::Kernel)
    c.fail(call.range,
           "'position' is only for a kernel's own body; pass its result to the function");
  if (c.frame->gridRank == 0)
    c.fail(call.range, "'position' needs a kernel that has no @grid or @group, and whose first "
                       "'mut' parameter is a tensor; elsewhere, use 'global_id'");
  SmallVector<const Node *> parts;
  for (unsigned dimension = 0; dimension < c.frame->gridRank; ++dimension)
    parts.push_back(
        c.add({.kind = Node::Kind::Position, .type = c.types.u32(), .number = dimension}).node);
  if (parts.size() == 1)
    return c.valueOf(parts.front());
  return c.add({Node::Kind::Aggregate,
                c.types.tuple(SmallVector<Type>(parts.size(), c.types.u32())), parts});
}

Operand checkLoadOr(Context &c, const BuiltinCall &call) {
  Operand memory = call[0].isTensor() ? call[0] : asView(c, call[0], call.user());
  size_t rank = std::max<size_t>(memory.type->sizes.size(), 1);
  if (call.arguments.size() != rank + 2)
    c.fail(call.range, "'load_or' takes " + memory.describe() + ", " +
                           (rank == 1 ? "an index" : std::to_string(rank) + " indices") +
                           " and the other value");
  SmallVector<const Node *> operands{memory.node};
  for (const Operand &index : call.arguments.slice(1, rank))
    operands.push_back(settleInteger(c, index, "an index").node);
  operands.push_back(
      coerce(c, call.arguments.back(), memory.type->element, "the other value").node);
  return c.add({Node::Kind::LoadOr, memory.type->element, operands});
}

Operand checkRowLength(Context &c, const BuiltinCall &call) {
  c.fail(call.range, "'row_length' is only for @require; take a tensor to see its shape");
}

} // namespace

Type tensorType(Context &c, const Expr &syntax, Type element) {
  ArrayRef<const Expr *> dimensions = syntax.operands.drop_back();
  if (dimensions.size() > kMaxRank)
    c.fail(syntax.range, "a tensor has at most " + Twine(kMaxRank) + " dimensions, not " +
                             Twine(dimensions.size()));
  Sizes sizes;
  for (const Expr *size : dimensions)
    sizes.push_back(
        c.meaningOf(*size).kind == Meaning::Kind::Dimension
            ? 0
            : requireInteger(c, evaluateConstant(c, *size), "a tensor's size", {1, UINT32_MAX}));
  return c.types.tensor(element, syntax.kind == Expr::Kind::MutableTensorType, sizes);
}

std::optional<Operand> asTensor(Context &c, const Operand &operand, Type type,
                                const Twine &target) {
  Type given = defaultType(c, operand);
  if (!given || (!given->isView() && !given->isArray()) || given->element != type->element)
    return std::nullopt;
  Sizes sizes =
      given->isTensor() ? Sizes(given->sizes) : Sizes{given->isArray() ? given->count : 0};
  if (!llvm::equal(type->sizes, sizes, [](std::uint32_t wanted, std::uint32_t size) {
        return wanted == 0 || wanted == size;
      }))
    return std::nullopt;
  Operand view = given->isTensor() ? operand : asView(c, operand, target);
  if (type->isMutable && !view.type->isMutable)
    c.fail(operand.range,
           "expected " + quoted(type) + " for " + target + ", but this is read-only");
  view.type = type;
  return view;
}

Operand checkSubscripts(Context &c, const Operand &base, const Expr &expr) {
  if (base.isMatrix())
    return checkTileElement(c, base, expr);
  if (!base.isTensor())
    c.fail(expr.range, "only a tensor takes several indices, not " + base.describe() +
                           (base.isView() ? "; give the parameter a shape, as in '[m, n]f32'"
                            : isMat(base) ? "; write 'm[column][row]'"
                                          : "; write 'a[i][j]'"));
  size_t rank = base.type->sizes.size();
  if (size_t count = expr.kind == Expr::Kind::Slice ? 1 : expr.operands.size() - 1; count != rank)
    c.fail(expr.range,
           base.describe() + " has " + countOf(rank, "dimension") + ", and so takes " +
               countOf(rank, "subscript") + ", not " + Twine(count) +
               (count < rank ? "; '..' keeps a whole dimension, as in 'x[r, ..]'" : ""));
  SmallVector<Subscript> subscripts;
  if (expr.kind == Expr::Kind::Slice)
    subscripts.push_back(checkBounds(c, expr.operands.drop_front()));
  else
    for (const Expr *syntax : expr.operands.drop_front())
      subscripts.push_back(checkSubscript(c, *syntax));

  // From the last, so that the other dimensions keep their numbers.
  c.here = expr.range;
  Operand result = base;
  for (size_t dimension = rank; dimension-- > 0;)
    result = apply(c, result, dimension, subscripts[dimension]);
  return result;
}

Operand sizeOf(Context &c, const Operand &tensor, unsigned dimension) {
  if (std::uint32_t size = tensor.type->sizes[dimension])
    return c.constant(c.types.u32(), size);
  if (c.frame->wantsConstant)
    c.fail(c.here, "this size of " + tensor.describe() + " is not a constant");
  return c.add({.kind = Node::Kind::Size,
                .type = c.types.u32(),
                .operands = tensor.node,
                .number = dimension});
}

ArrayRef<Builtin> tensorBuiltins() {
  using Id = BuiltinId;
  using Passing = Builtin::Passing;
  static constexpr Builtin table[] = {
      {"shape", Id::Shape, checkShape, 2, 0, Passing::Syntax},
      {"transposed", Id::Transposed, checkTransposed, 1},
      {"position", Id::Position, checkPosition, 0},
      {"load_or", Id::LoadOr, checkLoadOr, {3, kMaxRank + 2}, 0, Passing::Views},
      {"row_length", Id::RowLength, checkRowLength, 1},
  };
  return table;
}

} // namespace kernelc::sema
