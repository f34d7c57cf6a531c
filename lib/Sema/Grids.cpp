#include "Grids.h"

#include "Builtins.h"
#include "Conversions.h"
#include "Expressions.h"
#include "LaunchExpressions.h"

namespace kernelc::sema {

/// The groups that share out a grid which they read from a buffer: enough to fill any GPU.
constexpr std::int64_t kGroupsForDeviceGrid = 2048;

/// The buffers whose elements `roots` read.
static SmallVector<const Expr *> buffersReadBy(Context &c, ArrayRef<const Expr *> roots) {
  SmallVector<const Expr *> found;
  SmallVector<std::pair<const Expr *, bool>> pending;
  for (const Expr *root : roots)
    pending.emplace_back(root, false);
  while (!pending.empty()) {
    auto [expr, isIndexed] = pending.pop_back_val();
    c.step();
    if (const Local *local = c.localOf(*expr); local && local->operand.isView() && isIndexed)
      found.push_back(expr);
    const Builtin *builtin =
        expr->kind == Expr::Kind::Call ? c.meaningOf((*expr)[0]).builtin : nullptr;
    if (builtin &&
        llvm::is_contained({BuiltinId::Len, BuiltinId::Shape, BuiltinId::RowLength}, builtin->id))
      continue;
    for (auto [number, operand] : llvm::enumerate(expr->operands)) {
      bool isBase =
          number == 0 && (expr->kind == Expr::Kind::Index || expr->kind == Expr::Kind::Subscripts);
      if (operand)
        pending.emplace_back(operand,
                             isIndexed || isBase || (builtin && builtin->id == BuiltinId::LoadOr));
    }
  }
  return found;
}

static void checkDeviceGrid(Context &c, Instance &instance) {
  llvm::SaveAndRestore routine(c.setting.routine, Setting::Routine::Grid);
  instance.gridCode = c.collect([&] {
    for (const Expr *syntax : instance.decl->grid) {
      Operand size = settleInteger(c, checkValue(c, *syntax), "a grid's size");
      instance.grid.push_back(convert(c, size, c.types.u32(), /*saturates=*/true).node);
    }
  });
  instance.grid.resize(3, c.nodes.constant(c.types.u32(), 1));
}

/// The last dimension, the one before it, and the product of the rest.
static std::vector<LaunchExpr> gridOfTensor(std::int64_t parameter, ArrayRef<Dimension> shape) {
  std::vector<LaunchExpr> grid;
  for (auto dimension = std::ssize(shape); dimension-- > 0;) {
    LaunchExpr size{LaunchOp::Size, parameter, {{LaunchOp::Const, dimension}}};
    if (grid.size() < 3)
      grid.push_back(size);
    else
      grid.back() = LaunchExpr{.op = LaunchOp::Mul, .operands = {size, grid.back()}};
  }
  return grid;
}

void checkGrid(Context &c, Instance &instance, Signature &signature) {
  const Decl &kernel = *instance.decl;
  if (SmallVector<const Expr *> read = buffersReadBy(c, kernel.grid); !read.empty()) {
    for (const Expr *buffer : read)
      if (c.localOf(*buffer)->operand.type->isMutable)
        c.fail(buffer->range,
               "@grid cannot read '" + buffer->name +
                   "', which the kernel may change while it runs; take it without 'mut'");
    checkDeviceGrid(c, instance);
    signature.grid = {{LaunchOp::Const, kGroupsForDeviceGrid}};
    signature.isGridFixed = true;
    return;
  }

  for (const Expr *size : kernel.grid)
    signature.grid.push_back(translateLaunchExpr(c, *size, /*isCondition=*/false));
  auto output =
      std::ranges::find(signature.parameters, Parameter::Kind::MutableBuffer, &Parameter::kind);
  if (kernel.isRecipe)
    signature.grid.push_back({LaunchOp::Const, 1});
  if (!signature.grid.empty() || !kernel.group.empty() || output == signature.parameters.end())
    return;
  std::int64_t number = output - signature.parameters.begin();
  if (output->isTensor()) {
    signature.grid = gridOfTensor(number, output->shape);
    signature.isGridFixed = true;
    c.frame->gridRank = output->shape.size();
  } else {
    signature.grid.push_back({LaunchOp::Len, number});
    signature.impliedGrid.emplace();
  }
}

} // namespace kernelc::sema
