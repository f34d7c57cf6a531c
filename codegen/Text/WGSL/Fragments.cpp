// The extension is a draft. This is the form in which a load or store takes an array of any type,
// and counts its offset and stride in that array's elements. The runtime tries the same form before
// it reports `matrix`: see runtime/Web/src/webgpu/matrices.ts.

#include "Fragments.h"

#include "kernelc/IR/Builder.h"
#include "kernelc/IR/Hardware.h"

using namespace mlir;
using llvm::formatv;

namespace kernelc::shader::wgsl {
namespace {

/// How a load or store names its matrix in memory.
struct Place {
  template <typename Op>
  Place(const Resources &resources, Op op) {
    const Memory &memory =
        resources.memoryOf(op.getStart().template getDefiningOp<kc::AddressOp>());
    bool isRight = op.getFragment().getType().getRole() == kc::FragmentRole::right;
    array = unary("&", memory.name);
    order = isRight != op.getTransposed() ? "col_major" : "row_major";
    stride = integerDigits(op.getStride() * 128 / bitWidth(memory.element)) + "u";
  }

  Expr array, stride;
  StringRef order;
};

} // namespace

std::string fragmentType(kc::FragmentType type) {
  StringRef role =
      type.getRole() == kc::FragmentRole::sum ? "result" : kc::stringifyEnum(type.getRole());
  return formatv("subgroup_matrix_{0}<{1}, {2}, {3}>", role,
                 infoOf(scalarOf(type.getElement(), /*isSigned=*/true)).name, type.getColumns(),
                 type.getRows());
}

std::string fragmentStatement(const Resources &resources, Operation *op, ArrayRef<Expr> operands) {
  const Expr &fragment = operands[0];
  if (auto store = dyn_cast<kc::FragmentStoreOp>(op)) {
    Place place(resources, store);
    return call("subgroupMatrixStore<" + place.order + ">",
                {place.array, operands[1], fragment, place.stride})
        .text;
  }
  if (auto load = dyn_cast<kc::FragmentLoadOp>(op)) {
    Place place(resources, load);
    return fragment.text + " = " +
           call(formatv("subgroupMatrixLoad<{0}, {1}>", fragmentType(load.getFragment().getType()),
                        place.order),
                {place.array, operands[1], place.stride})
               .text;
  }
  if (auto clear = dyn_cast<kc::FragmentClearOp>(op))
    return fragment.text + " = " + fragmentType(clear.getFragment().getType()) + "()";
  return fragment.text + " = " +
         call("subgroupMatrixMultiplyAccumulate", {operands[1], operands[2], fragment}).text;
}

std::string fragmentDirectives(const Resources &resources) {
  bool hasHalves = llvm::any_of(kc::KernelOp(resources.kernel).getBody()->getOps<kc::MatrixOp>(),
                                [](kc::MatrixOp matrix) {
                                  auto type = cast<kc::FragmentType>(matrix.getType());
                                  return type.getElement().isF16();
                                });
  // Tint cannot tell that an offset which comes from `subgroup_id` is the same for a subgroup.
  return std::string(hasHalves ? "enable f16;\n" : "") +
         "enable chromium_experimental_subgroup_matrix;\n"
         "diagnostic(off, chromium_experimental.subgroup_matrix_uniformity);\n";
}

} // namespace kernelc::shader::wgsl
