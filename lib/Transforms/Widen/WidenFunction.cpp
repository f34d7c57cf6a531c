// Makes vector copies of functions that are not inlined.

#include "Common/Regions.h"
#include "Widen.h"
#include "kernelc/Transforms/Passes.h"

using namespace mlir;

namespace kernelc {

/// The fallback for a function with vectors of its own.
static Values callForEachLane(Builder &b, kc::FuncOp function, ValueRange arguments,
                              unsigned lanes) {
  SmallVector<Values> results(function.getReturned().size());
  for (unsigned lane = 0; lane < lanes; ++lane) {
    Values inputs = llvm::map_to_vector<4>(
        arguments, [&](Value argument) { return b.extract(argument, lane); });
    for (auto [all, one] : llvm::zip(results, b.inlineCall(function, inputs)))
      all.push_back(one);
  }
  return llvm::map_to_vector<4>(results, [&](const Values &all) { return b.build(all); });
}

static kc::FuncOp makeWideCopy(kc::FuncOp function, unsigned lanes, bool isMasked) {
  std::string name =
      llvm::formatv("{0}_x{1}{2}", function.getSymName(), lanes, isMasked ? "m" : "");
  if (auto existing = function->getParentOfType<ModuleOp>().lookupSymbol<kc::FuncOp>(name))
    return existing;

  // A scalar copy, in which each lane has local memory of its own.
  OwningOpRef<kc::FuncOp> scalar = function.clone();
  Block &body = *scalar->getBody();
  DenseMap<Value, Shape> given;
  for (Value argument : body.getArguments())
    given[argument] = Shape::varying();
  Value lane = body.addArgument(IntegerType::get(function.getContext(), 32), function.getLoc());
  given[lane] = Shape::linear(1, 32);
  for (kc::AllocOp alloc : body.getOps<kc::AllocOp>())
    replicate(alloc, lanes, [&](kc::AccessOpInterface) { return lane; });
  ValueFacts facts;
  LaneShapes shapes(body, lanes, given, facts);
  auto isVector = llvm::IsaPred<VectorType>;
  bool canWiden = shapes.canWiden() && llvm::none_of(body.getArgumentTypes(), isVector) &&
                  llvm::none_of(function.getReturned().getTypes(), isVector);
  if (!canWiden && isMasked)
    return {};

  Builder b(function);
  auto wide = b.make<kc::FuncOp>(name);
  Block *wideBody = b.createBlock(&wide.getRegion());
  for (Value argument : function.getBody()->getArguments())
    wideBody->addArgument(vectorOf(argument.getType(), lanes), argument.getLoc());
  if (!canWiden) {
    b.make<kc::ReturnOp>(callForEachLane(b, function, wideBody->getArguments(), lanes));
    return wide;
  }
  Value mask = isMasked ? wideBody->addArgument(vectorOf(b.getI1Type(), lanes), b.loc) : Value();
  Widener widener(b, shapes, facts, lanes, mask);
  for (auto [argument, copy] : llvm::zip(body.getArguments(), wideBody->getArguments()))
    widener.map(argument, copy);
  widener.map(lane, b.i32(0));
  widener.widen(body);
  b.make<kc::ReturnOp>(llvm::map_to_vector(scalar->getReturned(),
                                           [&](Value value) { return widener.allLanes(value); }));
  return wide;
}

kc::FuncOp widenFunction(kc::FuncOp function, unsigned lanes) {
  return makeWideCopy(function, lanes, /*isMasked=*/false);
}

kc::FuncOp widenFunctionMasked(kc::FuncOp function, unsigned lanes) {
  return makeWideCopy(function, lanes, /*isMasked=*/true);
}

} // namespace kernelc
