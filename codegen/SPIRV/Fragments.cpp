#include "Fragments.h"

#include <spirv/unified1/GLSL.std.450.h>

using namespace mlir;

namespace kernelc::shader {
namespace {

// Debian 12's headers predate these.
constexpr auto kMatrixType = spv::Op(4456), kMatrixLoad = spv::Op(4457),
               kMatrixStore = spv::Op(4458), kMatrixMulAdd = spv::Op(4459);
constexpr auto kMatrices = spv::Capability(6022), kBFloat16 = spv::Capability(5116),
               kBFloat16Matrices = spv::Capability(5118);
constexpr auto kMatrixReduce = spv::Op(5366), kMatrixPerElement = spv::Op(5369);
constexpr auto kReductions = spv::Capability(5430), kConversions = spv::Capability(5431),
               kPerElementOperations = spv::Capability(5432);
constexpr uint32_t kReduceRows = 1, kReduceColumns = 2;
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

/// A function whose result has the type of its last parameter.
Id emitHelper(ModuleWriter &writer, ArrayRef<Id> parameterTypes,
              function_ref<Id(ArrayRef<Id>)> body) {
  Words signature = {parameterTypes.back()};
  signature.append(parameterTypes.begin(), parameterTypes.end());
  Id function =
      writer.emitValue(spv::OpFunction, parameterTypes.back(),
                       {spv::FunctionControlMaskNone, writer.type(spv::OpTypeFunction, signature)});
  Words parameters = llvm::map_to_vector<8>(parameterTypes, [&](Id type) {
    return writer.emitValue(spv::OpFunctionParameter, type, {});
  });
  writer.startBlock(writer.newId());
  writer.emit(spv::OpReturnValue, body(parameters));
  writer.emit(spv::OpFunctionEnd);
  return function;
}

Id emitCombination(ModuleWriter &writer, kc::FragmentReduceOp op, Id type, ArrayRef<Id> inputs) {
  using enum kc::CollectiveKind;
  static constexpr std::pair<kc::CollectiveKind, GLSLstd450> kExtremes[] = {
      {min, GLSLstd450NMin},   {max, GLSLstd450NMax},   {min_s, GLSLstd450SMin},
      {max_s, GLSLstd450SMax}, {min_u, GLSLstd450UMin}, {max_u, GLSLstd450UMax}};
  for (auto [kind, instruction] : kExtremes)
    if (kind == op.getKind())
      return writer.emitExtended(instruction, type, inputs);
  bool isFloat = op.getFragment().getType().getElement().isF32();
  return writer.emitValue(isFloat ? spv::OpFAdd : spv::OpIAdd, type, inputs);
}

} // namespace

Id emitFunctionOfFragment(ModuleWriter &writer, Operation *op) {
  auto fragment = cast<kc::FragmentType>(op->getOperand(0).getType());
  Id type = writer.valueType(fragment.getElement());
  if (auto reduction = dyn_cast<kc::FragmentReduceOp>(op))
    return emitHelper(writer, {type, type}, [&](ArrayRef<Id> inputs) {
      return emitCombination(writer, reduction, type, inputs);
    });
  return emitHelper(writer, {type, type, type}, [&](ArrayRef<Id> place) {
    Id first = writer.emitValue(spv::OpIMul, type, {place[0], writer.u32(fragment.getColumns())});
    return writer.emitValue(spv::OpIAdd, type, {first, place[1]});
  });
}

void emitFragmentPack(ModuleWriter &writer, kc::FragmentPackOp op, Id fragment,
                      ArrayRef<Id> elements) {
  Id type = matrixType(writer, op.getFragment().getType());
  Id matrix = writer.emitValue(spv::OpCompositeConstruct, type, elements.front());
  for (uint32_t index = 1; index < elements.size(); ++index)
    matrix = writer.emitValue(spv::OpCompositeInsert, type, {elements[index], matrix, index});
  writer.emit(spv::OpStore, {fragment, matrix});
}

Words emitFragmentUnpack(ModuleWriter &writer, kc::FragmentUnpackOp op, Id fragment) {
  Id matrix = contentsOf(writer, op.getFragment(), fragment);
  return llvm::map_to_vector<8>(op.getResults(), [&](OpResult element) {
    return writer.emitValue(spv::OpCompositeExtract, writer.valueType(element.getType()),
                            {matrix, element.getResultNumber()});
  });
}

void emitFragmentNumber(ModuleWriter &writer, kc::FragmentNumberOp op, Id fragment, Id function) {
  writer.require(kPerElementOperations, kMatrixElementsExtension);
  Id type = matrixType(writer, op.getFragment().getType());
  Id zeros = writer.composite(type, writer.u32(0));
  writer.emit(spv::OpStore,
              {fragment, writer.emitValue(kMatrixPerElement, type, {zeros, function})});
}

void emitFragmentReduce(ModuleWriter &writer, kc::FragmentReduceOp op, Id fragment, Id function) {
  writer.require(kReductions, kMatrixElementsExtension);
  Words operands = {contentsOf(writer, op.getFragment(), fragment),
                    op.getByRows() ? kReduceRows : kReduceColumns, function};
  Id type = matrixType(writer, op.getFragment().getType());
  writer.emit(spv::OpStore, {fragment, writer.emitValue(kMatrixReduce, type, operands)});
}

void emitFragmentConvert(ModuleWriter &writer, kc::FragmentConvertOp op, Id left, Id sum) {
  writer.require(kConversions, kMatrixElementsExtension);
  Id matrix = contentsOf(writer, op.getSum(), sum);
  writer.emit(spv::OpStore,
              {left, writer.emitValue(spv::OpFConvert, matrixType(writer, op.getLeft().getType()),
                                      matrix)});
}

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

void emitFragmentClear(ModuleWriter &writer, kc::FragmentClearOp op, Id fragment) {
  kc::FragmentType type = op.getFragment().getType();
  writer.emit(spv::OpStore, {fragment, writer.composite(matrixType(writer, type),
                                                        writer.constant(type.getElement(), 0))});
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
