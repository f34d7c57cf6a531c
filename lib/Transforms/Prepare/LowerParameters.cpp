// Reads a kernel's values from the parameter block, and writes what the launch guarantees into the
// IR, where every later analysis sees it:
//   @require(n % 8 == 0)         =>   n & ~7
//   @require(len(x) == len(y))   =>   len(x) for both
//   x[%i * 32]                   =>   x[(offset >> 5) * 32 + %i * 32], from the binding's start
// Needs: the front end's IR.  Leaves: no use of a value argument, or of an aliased reader.

#include "Common/Bits.h"
#include "Common/LayoutBuilder.h"
#include "Common/Regions.h"
#include "kernelc/Transforms/Lowering.h"

using namespace mlir;

namespace kernelc {
namespace {

class ParameterLowering {
public:
  explicit ParameterLowering(ModuleOp module)
      : kernel(kernelOf(module)), signature(signatureOf(kernel)),
        specialization(specializationOf(module)), limits(capabilitiesOf(module).limits),
        b(Builder::atStartOf(kernel.getBody())), words(kernel) {}

  void run();

private:
  Value readValue(uint32_t index, Type type);
  Value *integerOf(const LaunchExpr &expression);
  void assume(const LaunchExpr &condition);
  void addOffset(uint32_t index);

  kc::KernelOp kernel;
  const Signature &signature;
  Specialization specialization;
  Limits limits;
  Builder b;
  LayoutBuilder words;
  /// For each parameter: its value or its length, and the bits that its start is a multiple of.
  Values values;
  /// And after those, the sizes of the tensors' dimensions that have these numbers.
  SmallVector<std::pair<uint32_t, uint32_t>> dimensions;
  SmallVector<uint32_t> alignments;
};

Value ParameterLowering::readValue(uint32_t index, Type type) {
  const Parameter &parameter = signature.parameters[index];
  uint64_t bits = parameter.type.sizeInBits();
  Values parts;
  for (uint32_t part = 0; part < llvm::divideCeil(bits, 32); ++part)
    parts.push_back(words.read(b, {Word::Source::Value, index, part}));
  if (isa<kc::MemoryType>(type)) {
    Value copy = b.alloc(kc::Space::local, parts.size() * 4, parameter.name);
    for (auto [part, word] : llvm::enumerate(parts))
      b.store(word, Address{copy}.plus(part * 32));
    return copy;
  }
  if (bits < 32)
    parts[0] = b.resize(parts[0], b.getIntegerType(bits));
  if (laneBits(type) != 1)
    return joinBits(b, parts, type);
  Value bytes = joinBits(b, parts, withLaneType(type, b.getI8Type()));
  return b.ne(bytes, b.like(bytes, 0));
}

Value *ParameterLowering::integerOf(const LaunchExpr &expression) {
  if (expression.op == LaunchOp::Size && expression.operands[0].op == LaunchOp::Const) {
    auto *found = llvm::find(
        dimensions, std::pair<uint32_t, uint32_t>(expression.value, expression.operands[0].value));
    return found == dimensions.end() ? nullptr
                                     : &values[alignments.size() + (found - dimensions.begin())];
  }
  bool isAtom = expression.op == LaunchOp::Param || expression.op == LaunchOp::Len;
  if (!isAtom || uint64_t(expression.value) >= alignments.size())
    return nullptr;
  Value &value = values[expression.value];
  return value.getType().isInteger(32) ? &value : nullptr;
}

/// The front end leaves arithmetic on constants to the launch, as in `16 / size_of<T>()`.
std::optional<uint32_t> smallConstantOf(const LaunchExpr &expression) {
  int64_t value = expression.op == LaunchOp::Const ? expression.value : -1;
  if (expression.op == LaunchOp::Mul || expression.op == LaunchOp::Div) {
    std::optional<uint32_t> left = smallConstantOf(expression.operands[0]);
    std::optional<uint32_t> right = smallConstantOf(expression.operands[1]);
    if (left && right && *right != 0)
      value = expression.op == LaunchOp::Mul ? int64_t(uint64_t(*left) * *right) : *left / *right;
  }
  return llvm::isUInt<32>(value) ? std::optional<uint32_t>(value) : std::nullopt;
}

void ParameterLowering::assume(const LaunchExpr &condition) {
  const std::vector<LaunchExpr> &operands = condition.operands;
  auto isConstant = [](const LaunchExpr &expression) { return expression.op == LaunchOp::Const; };
  if (condition.op == LaunchOp::And) {
    assume(operands[0]);
    assume(operands[1]);
  } else if (condition.op == LaunchOp::Aligned && isConstant(operands[0]) &&
             operands[0].value > 0) {
    uint32_t &alignment = alignments[condition.value];
    alignment = std::max<uint32_t>(alignment, 8 * llvm::MinAlign(operands[0].value, 16));
  } else if (condition.op == LaunchOp::Eq) {
    const LaunchExpr &left = operands[0];
    const LaunchExpr &right = operands[1];
    Value *first = integerOf(left);
    if (Value *second = integerOf(right); first && second) {
      llvm::replace(values, Value(*second), Value(*first));
    } else if (first && isConstant(right)) {
      llvm::replace(values, Value(*first), b.i32(right.value));
    } else if (left.op == LaunchOp::Rem && isConstant(right) && right.value == 0) {
      uint32_t divisor = smallConstantOf(left.operands[1]).value_or(0);
      if (Value *multiple = integerOf(left.operands[0]); multiple && divisor > 0)
        llvm::replace(values, Value(*multiple),
                      b.bitAnd(*multiple, b.i32(-llvm::MinAlign(divisor, 1 << 30))));
    }
  }
}

void ParameterLowering::addOffset(uint32_t index) {
  uint32_t alignment = alignments[index];
  if (alignment >= 8 * limits.bindingAlignment)
    return;
  Value offset = b.div(words.read(b, {Word::Source::Offset, index}), alignment);
  setName(offset, signature.parameters[index].name + "_start");
  for (Operation *user : llvm::to_vector(kernel.getBody()->getArgument(index).getUsers()))
    if (auto access = dyn_cast<kc::AccessOpInterface>(user))
      Address::of(access).plus(offset, alignment).assignTo(access);
}

void ParameterLowering::run() {
  Block::BlockArgListType arguments = kernel.getBody()->getArguments();
  SmallVector<kc::LengthOp> lengths = collect<kc::LengthOp>(kernel);
  for (auto [index, parameter] : llvm::enumerate(signature.parameters)) {
    values.push_back(parameter.isBuffer() ? b.make<kc::LengthOp>(b.getI32Type(), arguments[index])
                                          : readValue(index, arguments[index].getType()));
    alignments.push_back(specialization.aligned ? 128 : parameter.type.alignmentInBits());
  }
  SmallVector<kc::ShapeOp> shapes = collect<kc::ShapeOp>(kernel);
  for (auto [index, parameter] : llvm::enumerate(signature.parameters))
    for (uint32_t number = 0; number < parameter.shape.size(); ++number) {
      dimensions.emplace_back(index, number);
      values.push_back(
          words.read(b, {Word::Source::Shape, uint32_t(index), ShapeWords::size(number)}));
    }
  for (auto [reader, writer] : specialization.aliases)
    values[reader] = values[writer];
  for (const Requirement &requirement : signature.requirements)
    assume(requirement.condition);

  // The builder inserts before the body's first operation, so none of those may be erased yet.
  for (kc::LengthOp length : lengths)
    length.replaceAllUsesWith(values[cast<BlockArgument>(length.getBuffer()).getArgNumber()]);
  for (kc::ShapeOp shape : shapes) {
    uint32_t index = cast<BlockArgument>(shape.getTensor()).getArgNumber();
    // Both read the same elements, which the simplifier can see only if they have one address.
    for (auto [reader, writer] : specialization.aliases)
      index = index == reader && shape.getPart() >= kMaxRank ? writer : index;
    auto *size = llvm::find(dimensions, std::pair(index, shape.getPart()));
    shape.replaceAllUsesWith(size == dimensions.end()
                                 ? words.read(b, {Word::Source::Shape, index, shape.getPart()})
                                 : values[arguments.size() + (size - dimensions.begin())]);
  }
  for (auto [reader, writer] : specialization.aliases)
    arguments[reader].replaceAllUsesWith(arguments[writer]);
  for (auto [index, parameter] : llvm::enumerate(signature.parameters)) {
    if (parameter.isBuffer())
      addOffset(index);
    else
      arguments[index].replaceAllUsesWith(values[index]);
  }
  // Unknown until the work-items are mapped. Analyses take any other number for a fact.
  words.layout.threads = 0;
  words.commit();
}

} // namespace

LogicalResult lowerParameters(ModuleOp module) {
  ParameterLowering(module).run();
  return success();
}

} // namespace kernelc
