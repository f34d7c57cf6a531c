#include "Products.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace kernelc::tiles {

kc::TileMapOp findClearing(kc::TileMmaOp product) {
  Value sums = product.getSums();
  Operation *last = product->getPrevNode();
  while (last &&
         llvm::none_of(sums.getUsers(), [&](Operation *user) { return last->isAncestor(user); }))
    last = last->getPrevNode();
  auto map = dyn_cast_if_present<kc::TileMapOp>(last);
  if (!map || map.getNumOperands() != 1 || !overwritesMatrix(map, sums) ||
      !llvm::hasSingleElement(*map.getBody()))
    return {};
  auto store = dyn_cast<kc::StoreOp>(map.getBody()->front());
  return store && (matchPattern(store.getValue(), m_PosZeroFloat()) ||
                   constantOf(store.getValue()) == 0)
             ? map
             : kc::TileMapOp();
}

bool followsProduct(kc::TileMmaOp product) {
  DenseSet<Value> derived;
  for (Operation &op : llvm::make_range(product->getBlock()->begin(), product->getIterator())) {
    if (auto earlier = dyn_cast<kc::TileMmaOp>(op))
      derived.insert(earlier.getSums());
    auto map = dyn_cast<kc::TileMapOp>(op);
    if (!map)
      continue;
    bool readsDerived = llvm::any_of(map.getMatrices(), [&](Value matrix) {
      return derived.contains(matrix) && !overwritesMatrix(map, matrix);
    });
    for (Value matrix : map.getMatrices())
      if (readsDerived && writesMatrix(map, matrix))
        derived.insert(matrix);
      else if (overwritesMatrix(map, matrix))
        derived.erase(matrix);
  }
  return derived.contains(product.getLeft());
}

bool needsPartialSums(kc::TileMmaOp product) {
  kc::TileType right = product.getRight().getType();
  return addsPartialSums(product, Tile(right)) &&
         (right.getColumns() > kMostTerms ||
          (!product->hasAttr(kFromZeroAttr) && !findClearing(product)));
}

Values findTakers(kc::TileMmaOp product) {
  Values takers;
  for (Operation *op = product->getPrevNode(); op && !isa<kc::TileMmaOp>(op);
       op = op->getPrevNode())
    if (auto map = dyn_cast<kc::TileMapOp>(op); map && cellOf(map, product.getSums()))
      for (Value matrix : map.getMatrices())
        if (!isTile(matrix) && writesMatrix(map, matrix) && MatrixType(matrix).element.isF32() &&
            llvm::none_of(matrix.getUsers(), llvm::IsaPred<kc::TileMmaOp>))
          takers.push_back(matrix);
  return takers;
}

} // namespace kernelc::tiles
