#include "Fragments.h"

#include "kernelc/IR/Builder.h"

using namespace mlir;

namespace kernelc::shader {
namespace {

// Debian 12's headers predate these.
constexpr auto kMatrixType = spv::Op(4456), kMatrixLoad = spv::Op(4457),
               kMatrixStore = spv::Op(4458), kMatrixMulAdd = spv::Op(4459);
constexpr auto kMatrices = spv::Capability(6022), kBFloat16 = spv::Capability(5116),
               kBFloat16Matrices = spv::Capability(5118);
constexpr uint32_t kBFloat16Encoding = 0, kRowMajor = 0, kColumnMajor = 1, kAllSigned = 0xf;

Id componentType(ModuleWriter &writer, Type element) {
  if (element.isBF16()) {
    writer.require(kBFloat16, "SPV_KHR_bfloat16");
    writer.require(kBFloat16Matrices);
    return writer.type(spv::OpTypeFloat, {16, kBFloat16Encoding});
  }
  if (element.isF16()) {
    writer.require(spv::CapabilityFloat16);
    return writer.type(spv::OpTypeFloat, 16);
  }
  if (element.isInteger(8))
    writer.require(spv::CapabilityInt8);
  return writer.storedType(element);
}

Id matrixType(ModuleWriter &writer, Type fragment) {
  auto type = cast<kc::FragmentType>(fragment);
  writer.require(kMatrices, "SPV_KHR_cooperative_matrix");
  return writer.type(kMatrixType,
                     {componentType(writer, type.getElement()), writer.u32(spv::ScopeSubgroup),
                      writer.u32(type.getRows()), writer.u32(type.getColumns()),
                      writer.u32(uint32_t(type.getRole()))});
}

} // namespace

Id declareFragment(ModuleWriter &writer, kc::FragmentType type) {
  return writer.emitValue(spv::OpVariable,
                          writer.pointerTo(matrixType(writer, type), spv::StorageClassFunction),
                          {spv::StorageClassFunction});
}

Id emitFragmentInstruction(ModuleWriter &writer, Storage &storage, kc::HardwareOp op,
                           ArrayRef<Id> inputs) {
  using Kind = kc::HardwareKind;
  if (inputs.empty())
    return storage.builtin(op.getKind() == Kind::fragment_lane
                               ? spv::BuiltInSubgroupLocalInvocationId
                               : spv::BuiltInSubgroupId);
  auto type = cast<kc::FragmentType>(op.getInputs().front().getType());
  auto valueOf = [&](unsigned index) {
    return writer.emitValue(spv::OpLoad, matrixType(writer, op.getInputs()[index].getType()),
                            inputs[index]);
  };
  Words operands;
  if (op.getKind() == Kind::fragment_mma) {
    operands = {valueOf(1), valueOf(2), valueOf(0)};
    if (type.getElement().isInteger())
      operands.push_back(kAllSigned);
    writer.emit(spv::OpStore,
                {inputs[0], writer.emitValue(kMatrixMulAdd, matrixType(writer, type), operands)});
    return 0;
  }

  bool isStore = op.getKind() == Kind::fragment_store;
  operands = {inputs[1]};
  if (isStore)
    operands.push_back(valueOf(0));
  operands.append({writer.u32(type.getRole() == kc::FragmentRole::right ? kColumnMajor : kRowMajor),
                   writer.u32(op.getConstants().front())});
  operands.append(storage.coherence(op.getInputs()[1].getDefiningOp<kc::AddressOp>(), isStore));
  if (isStore)
    writer.emit(kMatrixStore, operands);
  else
    writer.emit(spv::OpStore,
                {inputs[0], writer.emitValue(kMatrixLoad, matrixType(writer, type), operands)});
  return 0;
}

} // namespace kernelc::shader
