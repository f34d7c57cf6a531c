// Replaces a masked access, gather or scatter with one access for each lane, where the target has
// no such thing.
// Needs: widening done.  Leaves: vector guards and indices only with `serial`, on whole bytes.

#include "Common/Regions.h"
#include "Common/Words.h"
#include "kernelc/IR/ModuleInfo.h"
#include "kernelc/Transforms/Lowering.h"

using namespace mlir;

namespace kernelc {

void splitIntoLanes(kc::AccessOpInterface access) {
  Builder b(access);
  Address address = Address::of(access);
  Type type = access.getAccessType();
  bool isGather = llvm::any_of(address.indices, [](Value v) { return laneCount(v.getType()) > 1; });
  Values results;
  for (unsigned lane = 0; lane < laneCount(type); ++lane) {
    Address own = isGather ? address : address.plus(lane * laneBits(type));
    for (Value &index : own.indices)
      index = b.extract(index, lane);
    if (own.guard)
      own.guard = b.extract(own.guard, lane);
    if (auto store = dyn_cast<kc::StoreOp>(*access))
      b.store(b.extract(store.getValue(), lane), own);
    else
      results.push_back(b.load(getElementTypeOrSelf(type), own));
  }
  replace(access, results.empty() ? Values() : Values{b.build(results)});
}

LogicalResult splitLaneAccesses(ModuleOp module) {
  const Capabilities &capabilities = capabilitiesOf(module);
  bool hasLaneAccesses = accessesAnyBytes(capabilities);
  auto isBytes = [](uint64_t bits) { return bits % 8 == 0; };
  for (kc::AccessOpInterface access : collect<kc::AccessOpInterface>(module))
    if (isLaneWise(Address::of(access)) &&
        !(hasLaneAccesses && isBytes(laneBits(access.getAccessType())) &&
          isBytes(access.getOffset()) && llvm::all_of(access.getStrides(), isBytes)))
      splitIntoLanes(access);
  return success();
}

} // namespace kernelc
