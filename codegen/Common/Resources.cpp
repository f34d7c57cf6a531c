#include "Resources.h"

#include "LaunchComment.h"
#include "kernelc/IR/Builder.h"
#include "kernelc/IR/Hardware.h"
#include "kernelc/IR/Instructions.h"
#include "kernelc/IR/Refusal.h"

using namespace mlir;

namespace kernelc::shader {
namespace {

void addCallees(Operation *caller, ModuleOp module, llvm::SmallVectorImpl<kc::FuncOp> &functions) {
  caller->walk([&](kc::CallOp call) {
    auto callee = module.lookupSymbol<kc::FuncOp>(call.getCallee());
    if (llvm::is_contained(functions, callee))
      return;
    addCallees(callee, module, functions);
    functions.push_back(callee);
  });
}

Memory describeMemory(Value value) {
  Memory memory;
  memory.space = cast<kc::MemoryType>(value.getType()).getSpace();
  memory.name = nameOf(value);
  if (memory.name.empty())
    memory.name = memory.space == kc::Space::table ? "table" : "scratch";
  if (auto alloc = value.getDefiningOp<kc::AllocOp>())
    memory.bytes = alloc.getBytes();
  if (auto table = value.getDefiningOp<kc::TableOp>()) {
    memory.words = table.getWords();
    memory.bytes = memory.words.size() * 4;
  }
  memory.element = IntegerType::get(value.getContext(), 32);
  return memory;
}

void noteAccess(Resources &resources, kc::AccessOpInterface access) {
  auto [entry, isNew] = resources.memories.try_emplace(access.getMemory());
  Memory &memory = entry->second;
  if (isNew)
    memory = describeMemory(access.getMemory());

  Type type = access.getAccessType();
  memory.accesses.push_back(access);
  if (!llvm::is_contained(memory.types, type)) {
    auto isWider = [&](Type other) { return bitWidth(other) > bitWidth(type); };
    memory.types.insert(llvm::find_if(memory.types, isWider), type);
  }
  if (memory.atomics.empty())
    memory.element = memory.types.back();
  memory.isWritten |= !isa<kc::LoadOp>(*access);
  if (bitWidth(type) < 32)
    resources.features.insert(bitWidth(type) == 8 ? Feature::Int8 : Feature::Int16);

  auto atomic = dyn_cast<kc::AtomicOp>(*access);
  if (!atomic)
    return;
  memory.atomics.insert(atomic.getKind());
  memory.element = type;
  if (atomic.getKind() == kc::AtomicKind::addf)
    resources.features.insert(type.isF32() ? Feature::AtomicAddF32 : Feature::AtomicAddF64);
  else if (bitWidth(type) == 64)
    resources.features.insert(memory.isBuffer() ? Feature::AtomicI64 : Feature::SharedAtomicI64);
}

void note(Resources &resources, Operation *op) {
  for (Type type : llvm::concat<Type>(op->getResultTypes(), op->getOperandTypes())) {
    if (type.isInteger(64))
      resources.features.insert(Feature::Int64);
    if (type.isF64())
      resources.features.insert(Feature::F64);
    resources.hasF32Math |= type.isF32() && isa<kc::MathOp, kc::ConvertOp>(op);
  }
  if (auto math = dyn_cast<kc::MathOp>(op))
    resources.hasExactMath |= isStrictArithmetic(op) && math.getMode() == kc::Mode::exact;
  resources.hasStrictMath |= isStrictArithmetic(op);
  if (hardwareFamilyOf(op))
    resources.features.insert(Feature::Matrix);
  llvm::TypeSwitch<Operation *>(op)
      .Case([&](kc::AccessOpInterface access) { noteAccess(resources, access); })
      .Case([&](kc::IdOp id) {
        resources.ids.insert(id.getKind());
        if (id.getKind() == kc::IdKind::hw_lane || id.getKind() == kc::IdKind::hw_subgroup)
          resources.features.insert(Feature::Subgroups);
      })
      .Case([&](kc::CollectiveOp) { resources.features.insert(Feature::Subgroups); })
      .Case([&](kc::FragmentNumberOp) { resources.features.insert(Feature::MatrixElements); })
      .Case([&](kc::FragmentMmaOp product) { resources.features.insert(shapeOfProduct(product)); })
      .Case([&](kc::FenceOp) { resources.hasFence = resources.ordersBuffers = true; })
      .Case([&](kc::BarrierOp barrier) { resources.ordersBuffers |= !barrier.getSharedOnly(); });
}

} // namespace

uint64_t Memory::length() const {
  return std::max<uint64_t>(llvm::divideCeil(bytes * 8, bitWidth(element)), 1);
}

bool Memory::hasSignedAtomics() const {
  return atomics.contains(kc::AtomicKind::min_s) || atomics.contains(kc::AtomicKind::max_s);
}

std::vector<uint32_t> Memory::contents(unsigned bits) const {
  std::vector<uint32_t> pieces;
  for (int32_t word : words)
    for (unsigned shift = 0; shift < 32; shift += bits)
      pieces.push_back((uint32_t(word) >> shift) & llvm::maskTrailingOnes<uint32_t>(bits));
  pieces.resize(llvm::alignTo(std::max<size_t>(pieces.size(), 1), 128 / bits));
  return pieces;
}

Resources::Resources(ModuleOp module) : kernel(kernelOf(module)), layout(layoutOf(kernel)) {
  std::vector<std::string> names = bindingNames(kernel);
  for (BlockArgument argument : kernel.getRegion().getArguments()) {
    Memory &memory = memories[argument] = describeMemory(argument);
    memory.binding = argument.getArgNumber();
    memory.name = names[memory.binding];
  }
  addCallees(kernel, module, functions);
  for (kc::FuncOp function : functions)
    function.walk([&](Operation *op) { note(*this, op); });
  kernel.walk([&](Operation *op) { note(*this, op); });
  // Such a kernel also counts on the rounding of its conversions.
  hasExactMath |= hasF32Math && signatureOf(kernel).mode == FloatMode::Exact;
  for (Feature control : {Feature::NearestEven, Feature::SpecialValues})
    if (hasExactMath && capabilitiesOf(module).has(control))
      features.insert(control);
  for (const auto &[value, memory] : memories)
    if (memory.space == kc::Space::shared)
      sharedBytes += llvm::alignTo(memory.bytes, 16);
}

LogicalResult Resources::limitLocalArrays(uint64_t elements, StringRef owner) const {
  for (const auto &[value, memory] : memories)
    if (memory.space == kc::Space::local && memory.length() > elements)
      return emitRefusal(value.getLoc(), "this array is past ")
             << owner << "'s limit of " << elements * bitWidth(memory.element) / 8 << " bytes";
  return success();
}

SmallVector<uint64_t, 4> laneValues(arith::ConstantOp constant) {
  auto bitsOf = [](Attribute lane) {
    if (auto number = dyn_cast<FloatAttr>(lane))
      return number.getValue().bitcastToAPInt().getZExtValue();
    return cast<IntegerAttr>(lane).getValue().getZExtValue();
  };
  if (auto lanes = dyn_cast<DenseElementsAttr>(constant.getValue()))
    return llvm::map_to_vector<4>(lanes.getValues<Attribute>(), bitsOf);
  return {bitsOf(constant.getValue())};
}

bool isStrictArithmetic(Operation *op) {
  using enum kc::MathKind;
  auto math = dyn_cast<kc::MathOp>(op);
  return math && math.getMode() != kc::Mode::fast &&
         llvm::is_contained({add, sub, mul, div, mul_add, fma}, math.getKind());
}

} // namespace kernelc::shader
