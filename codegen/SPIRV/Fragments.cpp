#include "Fragments.h"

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

uint32_t useOf(kc::FragmentRole role) {
  constexpr uint32_t kMatrixA = 0, kMatrixB = 1, kAccumulator = 2;
  if (role == kc::FragmentRole::sum)
    return kAccumulator;
  return role == kc::FragmentRole::left ? kMatrixA : kMatrixB;
}

Id matrixType(ModuleWriter &writer, Type fragment) {
  auto type = cast<kc::FragmentType>(fragment);
  writer.require(kMatrices, "SPV_KHR_cooperative_matrix");
  return writer.type(kMatrixType,
                     {componentType(writer, type.getElement()), writer.u32(spv::ScopeSubgroup),
                      writer.u32(type.getRows()), writer.u32(type.getColumns()),
                      writer.u32(useOf(type.getRole()))});
}

Id contentsOf(ModuleWriter &writer, Value fragment, Id variable) {
  return writer.emitValue(spv::OpLoad, matrixType(writer, fragment.getType()), variable);
}

/// Appends the operands that end a load or a store: how the matrix lies in memory.
template <typename Op>
void describeMemory(ModuleWriter &writer, Storage &storage, Op op, Words &operands) {
  bool isRight = op.getFragment().getType().getRole() == kc::FragmentRole::right;
  auto start = op.getStart().template getDefiningOp<kc::AddressOp>();
  // SPIR-V counts the stride in what the pointer points to.
  operands.append({writer.u32(isRight != op.getTransposed() ? kColumnMajor : kRowMajor),
                   writer.u32(op.getStride() * 128 / bitWidth(start.getPointee()))});
  operands.append(storage.coherence(start, std::is_same_v<Op, kc::FragmentStoreOp>));
}

} // namespace

Id declareFragment(ModuleWriter &writer, kc::FragmentType type) {
  return writer.emitValue(spv::OpVariable,
                          writer.pointerTo(matrixType(writer, type), spv::StorageClassFunction),
                          {spv::StorageClassFunction});
}

void emitFragmentLoad(ModuleWriter &writer, Storage &storage, kc::FragmentLoadOp op, Id fragment,
                      Id start) {
  Words operands = {start};
  describeMemory(writer, storage, op, operands);
  Id type = matrixType(writer, op.getFragment().getType());
  writer.emit(spv::OpStore, {fragment, writer.emitValue(kMatrixLoad, type, operands)});
}

void emitFragmentStore(ModuleWriter &writer, Storage &storage, kc::FragmentStoreOp op, Id fragment,
                       Id start) {
  Words operands = {start, contentsOf(writer, op.getFragment(), fragment)};
  describeMemory(writer, storage, op, operands);
  writer.emit(kMatrixStore, operands);
}

void emitFragmentProduct(ModuleWriter &writer, kc::FragmentMmaOp op, Id sum, Id left, Id right) {
  Words operands = {contentsOf(writer, op.getLeft(), left),
                    contentsOf(writer, op.getRight(), right), contentsOf(writer, op.getSum(), sum)};
  kc::FragmentType type = op.getSum().getType();
  if (type.getElement().isInteger())
    operands.push_back(kAllSigned);
  writer.emit(spv::OpStore,
              {sum, writer.emitValue(kMatrixMulAdd, matrixType(writer, type), operands)});
}

} // namespace kernelc::shader
