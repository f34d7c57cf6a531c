// Turns each write to a buffer into writes of one unit, which take effect after the launch.
//   kc.store %v, %y[%i * 16]   =>   kc.atomic store(zext %v), %y[%i * 32]
// The address now counts units, as if each were a word; being atomic, the write is never merged
// with a load. Loads see memory as it was, so a thread that may read what it wrote also keeps its
// writes in local memory, and looks there.
// Needs: checkRaster passed; lane accesses split.
// Leaves: only i32 `store` and `add` atomics as writes to buffers, and a RasterOutput for each.

#include "Common/Bits.h"
#include "Common/Regions.h"
#include "Common/Words.h"
#include "kernelc/Analysis/LinearForm.h"
#include "kernelc/IR/ModuleInfo.h"
#include "kernelc/IR/Refusal.h"
#include "kernelc/Transforms/Raster.h"

using namespace mlir;

namespace kernelc {
namespace {

using Access = kc::AccessOpInterface;
using Kind = RasterOutput::Kind;

constexpr StringLiteral kOutputsAttr = "kc.outputs";
constexpr StringLiteral kOtherDevices = "; use cuda, vulkan, opencl, webgpu, cpu or wasm";
/// The kernel runs once for each write, so its time grows with the square of this.
constexpr uint64_t kMostWrites = 4096;

Kind kindOf(Operation *write) {
  auto atomic = dyn_cast<kc::AtomicOp>(write);
  if (!atomic)
    return Kind::Store;
  return atomic.getKind() == kc::AtomicKind::addf ? Kind::AddFloat : Kind::Add;
}

/// Whether one thread can run `load` after `write`.
bool mayFollow(Operation *load, Operation *write) {
  for (Operation *outer = write; !isa<kc::KernelOp>(outer); outer = outer->getParentOp()) {
    if (isa<scf::ForOp, scf::WhileOp>(outer) && outer->isAncestor(load))
      return true;
    Operation *sibling = outer->getBlock()->findAncestorOpInBlock(*load);
    if (sibling && outer->isBeforeInBlock(sibling))
      return true;
  }
  return false;
}

class BufferDeferral {
public:
  BufferDeferral(BlockArgument buffer, ValueFacts &facts)
      : buffer(buffer), facts(facts), b(Builder::atStartOf(buffer.getOwner())) {}

  FailureOr<RasterOutput> run();

private:
  LogicalResult classify();
  FailureOr<uint64_t> countWrites(Block &block);
  Value firstUnitOf(Access access);
  void defer(Access write);
  void forwardTo(kc::LoadOp load);

  BlockArgument buffer;
  ValueFacts &facts;
  Builder b;
  RasterOutput output;
  SmallVector<Access> writes;
  SmallVector<kc::LoadOp> laterLoads;
  /// The thread's own writes: their count, and a place and a value for each.
  Address logLength, logPlaces, logValues;
};

LogicalResult BufferDeferral::classify() {
  SmallVector<Access> accesses = accessesOf(buffer);
  for (Access access : accesses)
    if (!isa<kc::LoadOp>(*access))
      writes.push_back(access);
  if (writes.empty())
    return success();

  output.kind = kindOf(writes.front());
  for (Access access : accesses) {
    auto load = dyn_cast<kc::LoadOp>(*access);
    if (load ? output.kind != Kind::Store : kindOf(access) != output.kind)
      return emitRefusal(access.getLoc(),
                         "this device cannot mix an atomic addition with any other "
                         "access to the same buffer")
             << kOtherDevices;
    if (load && llvm::none_of(writes, [&](Access write) { return mayFollow(load, write); }))
      continue;
    if (load)
      laterLoads.push_back(load);
    if (output.kind == Kind::Store)
      output.unitBits = std::min({output.unitBits, facts.alignmentOf(Address::of(access)),
                                  bitWidth(access.getAccessType())});
  }
  auto isExact = [](Access write) {
    return cast<kc::AtomicOp>(*write).getMode() == kc::Mode::exact;
  };
  if (output.kind == Kind::AddFloat && llvm::any_of(writes, isExact))
    output.kind = Kind::AddExact;
  return success();
}

FailureOr<uint64_t> BufferDeferral::countWrites(Block &block) {
  uint64_t total = 0;
  for (Operation &op : block) {
    if (auto access = dyn_cast<Access>(op);
        access && !isa<kc::LoadOp>(op) && access.getMemory() == buffer)
      total += bitWidth(access.getAccessType()) / output.unitBits;
    uint64_t inside = 0;
    for (Region &region : op.getRegions())
      for (Block &inner : region) {
        FailureOr<uint64_t> count = countWrites(inner);
        if (failed(count))
          return failure();
        inside = std::max(inside, *count);
      }
    if (inside != 0 && !isa<scf::IfOp>(op)) {
      auto loop = dyn_cast<scf::ForOp>(op);
      uint64_t end = loop ? facts.of(loop.getUpperBound()).max : UINT32_MAX;
      // All that is known of `n / 256` is a large maximum, which is no number of the user's.
      if (!loop || (end > UINT16_MAX && !constantOf(loop.getUpperBound())))
        return emitRefusal(op.getLoc(),
                           "this device has no stores in a loop with no constant bound")
               << kOtherDevices;
      inside *= end - std::min(end, facts.of(loop.getLowerBound()).min);
    }
    total += inside;
    if (total > kMostWrites)
      return emitRefusal(op.getLoc(), "a work-item may make ")
             << total << " writes to one buffer here, past this device's limit of " << kMostWrites
             << kOtherDevices;
  }
  return total;
}

/// A binding holds fewer than 2^32 units, so the index of an access that is in range fits.
Value BufferDeferral::firstUnitOf(Access access) {
  Address address = roundDown(b, Address::of(access), output.unitBits, facts).unit;
  Value index = b.i32(address.offset / output.unitBits);
  for (auto [term, stride] : llvm::zip_equal(address.indices, address.strides))
    index = b.add(b.mul(term, b.i32(stride / output.unitBits)), index);
  return index;
}

void BufferDeferral::defer(Access write) {
  branchOnGuard(write);
  b.setInsertionPoint(write);
  b.loc = write.getLoc();
  Type word = b.getI32Type();
  Value first = firstUnitOf(write);
  if (auto atomic = dyn_cast<kc::AtomicOp>(*write)) {
    Value addend = b.bitcast(atomic.getInputs().front(), word);
    if (atomic.getKind() == kc::AtomicKind::sub)
      addend = b.sub(b.i32(0), addend);
    b.atomic(kc::AtomicKind::add, word, addend, Address{buffer}.plus(first, 32));
    return facts.replace(write, b.zero(atomic.getType()));
  }

  Values units = splitBits(b, cast<kc::StoreOp>(*write).getValue(), output.unitBits);
  for (auto [index, unit] : llvm::enumerate(units)) {
    Value place = b.add(first, b.i32(index));
    Value value = b.resize(unit, word);
    b.atomic(kc::AtomicKind::store, word, value, Address{buffer}.plus(place, 32));
    if (laterLoads.empty())
      continue;
    Value length = b.load(word, logLength);
    b.store(place, logPlaces.plus(length, 32));
    b.store(value, logValues.plus(length, 32));
    b.store(b.add(length, b.i32(1)), logLength);
  }
  write.erase();
}

void BufferDeferral::forwardTo(kc::LoadOp load) {
  branchOnGuard(load);
  b.setInsertionPointAfter(load);
  b.loc = load.getLoc();
  Type word = b.getI32Type();
  Value first = firstUnitOf(load);
  Values units = splitBits(b, b.clone(*load)->getResult(0), output.unitBits);
  for (Value &unit : units)
    unit = b.resize(unit, word);
  units = b.forRange(b.i32(0), b.load(word, logLength), units, [&](Value entry, ValueRange seen) {
    Value distance = b.sub(b.load(word, logPlaces.plus(entry, 32)), first);
    Value written = b.load(word, logValues.plus(entry, 32));
    Values next;
    for (auto [index, old] : llvm::enumerate(seen))
      next.push_back(b.select(b.eq(distance, b.i32(index)), written, old));
    return next;
  });
  for (Value &unit : units)
    unit = b.resize(unit, b.getIntegerType(output.unitBits));
  facts.replace(load, joinBits(b, units, load.getType()));
}

FailureOr<RasterOutput> BufferDeferral::run() {
  if (failed(classify()))
    return failure();
  FailureOr<uint64_t> count = countWrites(*buffer.getOwner());
  if (failed(count))
    return failure();
  output.writes = *count;
  if (output.writes > 4)
    emitRemark(writes.front().getLoc(),
               "this device runs the kernel once for each of a work-item's ")
        << output.writes << " writes to this buffer";

  if (!laterLoads.empty()) {
    uint64_t bytes = std::max<uint64_t>(*count, 1) * 4;
    logLength = {b.alloc(kc::Space::local, 4, "written")};
    logPlaces = {b.alloc(kc::Space::local, bytes, "written_places")};
    logValues = {b.alloc(kc::Space::local, bytes, "written_values")};
    b.setInsertionPointAfterValue(logLength.memory);
    b.store(b.i32(0), logLength);
  }
  for (kc::LoadOp load : laterLoads)
    forwardTo(load);
  for (Access write : writes)
    defer(write);
  return output;
}

} // namespace

LogicalResult deferStores(ModuleOp module) {
  if (!capabilitiesOf(module).has(Feature::Raster))
    return success();
  kc::KernelOp kernel = kernelOf(module);
  SmallVector<int32_t> fields;
  ValueFacts facts;
  for (BlockArgument argument : kernel.getBody()->getArguments()) {
    FailureOr<RasterOutput> output = BufferDeferral(argument, facts).run();
    if (failed(output))
      return failure();
    fields.append({int32_t(output->kind), int32_t(output->unitBits), int32_t(output->writes)});
  }
  kernel->setAttr(kOutputsAttr, DenseI32ArrayAttr::get(module.getContext(), fields));
  // Ownership was proved of the old addresses.
  kernel->removeAttr("kc.owned");
  return success();
}

RasterOutput rasterOutputOf(kc::KernelOp kernel, unsigned parameter) {
  ArrayRef<int32_t> fields = kernel->getAttrOfType<DenseI32ArrayAttr>(kOutputsAttr);
  fields = fields.slice(size_t(3) * parameter, 3);
  return {Kind(fields[0]), unsigned(fields[1]), unsigned(fields[2])};
}

} // namespace kernelc
