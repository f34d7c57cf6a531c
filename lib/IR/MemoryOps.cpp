// The text form and the verifier of loads, stores and atomics.
//
//   kc.load %x[%i * 32 + <%lanes> * 8 + 16] if %ok align 8 : !kc.memory<input>, vector<4xi8>
//
// Angle brackets mark an index or guard that has a lane for each lane of the value.

#include "kernelc/IR/Builder.h"
#include "kernelc/IR/Properties.h"

using namespace mlir;
using namespace kernelc;
using namespace kernelc::kc;

namespace {

class AccessParser {
public:
  AccessParser(OpAsmParser &parser, OperationState &state) : parser(parser), state(state) {}

  /// Parses from the memory to the end, and resolves `leading` to the access's type.
  ParseResult parse(ArrayRef<OpAsmParser::UnresolvedOperand> leading, bool hasLeadingSegment);

  Type type;

private:
  struct Operand {
    OpAsmParser::UnresolvedOperand name;
    bool isVector = false;
  };

  OptionalParseResult parseOperand(SmallVectorImpl<Operand> &into);
  ParseResult parseTerms();
  ParseResult resolve(ArrayRef<Operand> operands, Type lane);

  OpAsmParser &parser;
  OperationState &state;
  SmallVector<Operand> indices, guard;
  SmallVector<int64_t> strides;
  int64_t offset = 0;
};

OptionalParseResult AccessParser::parseOperand(SmallVectorImpl<Operand> &into) {
  Operand operand;
  operand.isVector = succeeded(parser.parseOptionalLess());
  OptionalParseResult result = operand.isVector ? parser.parseOperand(operand.name)
                                                : parser.parseOptionalOperand(operand.name);
  if (!result.has_value() || failed(*result))
    return result;
  into.push_back(operand);
  return operand.isVector ? parser.parseGreater() : ParseResult(success());
}

ParseResult AccessParser::parseTerms() {
  do {
    OptionalParseResult index = parseOperand(indices);
    if (!index.has_value())
      return parser.parseInteger(offset);
    if (failed(*index) || parser.parseStar() || parser.parseInteger(strides.emplace_back()))
      return failure();
  } while (succeeded(parser.parseOptionalPlus()));
  return success();
}

ParseResult AccessParser::resolve(ArrayRef<Operand> operands, Type lane) {
  for (const Operand &operand : operands)
    if (parser.resolveOperand(operand.name, operand.isVector ? withLaneType(type, lane) : lane,
                              state.operands))
      return failure();
  return success();
}

ParseResult AccessParser::parse(ArrayRef<OpAsmParser::UnresolvedOperand> leading,
                                bool hasLeadingSegment) {
  mlir::Builder &builder = parser.getBuilder();
  OpAsmParser::UnresolvedOperand memory;
  if (parser.parseOperand(memory) || parser.parseLSquare() || parseTerms() || parser.parseRSquare())
    return failure();
  if (succeeded(parser.parseOptionalKeyword("if"))) {
    OptionalParseResult result = parseOperand(guard);
    if (!result.has_value() || failed(*result))
      return parser.emitError(parser.getCurrentLocation(), "expected a guard");
  }
  int32_t align = 0;
  Type memoryType;
  if ((succeeded(parser.parseOptionalKeyword("align")) && parser.parseInteger(align)) ||
      parser.parseOptionalAttrDict(state.attributes) || parser.parseColonType(memoryType) ||
      parser.parseComma() || parser.parseType(type) ||
      parser.resolveOperands(leading, type, state.operands) ||
      parser.resolveOperand(memory, memoryType, state.operands) ||
      resolve(indices, builder.getI32Type()) || resolve(guard, builder.getI1Type()))
    return failure();

  SmallVector<int32_t> segments = {1, int32_t(indices.size()), int32_t(guard.size())};
  if (hasLeadingSegment)
    segments.insert(segments.begin(), int32_t(leading.size()));
  state.addAttribute("operandSegmentSizes", builder.getDenseI32ArrayAttr(segments));
  state.addAttribute("strides", builder.getDenseI64ArrayAttr(strides));
  state.addAttribute("offset", builder.getI64IntegerAttr(offset));
  state.addAttribute("align", builder.getI32IntegerAttr(align));
  return success();
}

} // namespace

static void printAccess(OpAsmPrinter &printer, AccessOpInterface op) {
  auto printOperand = [&](Value value) {
    bool isVector = isa<VectorType>(value.getType());
    printer << (isVector ? "<" : "") << value << (isVector ? ">" : "");
  };
  printer << ' ' << op.getMemory() << '[';
  llvm::ListSeparator plus(" + ");
  for (auto [index, stride] : llvm::zip(op.getIndices(), op.getStrides())) {
    printer << StringRef(plus);
    printOperand(index);
    printer << " * " << stride;
  }
  if (op.getOffset() != 0 || op.getIndices().empty())
    printer << StringRef(plus) << op.getOffset();
  printer << ']';
  if (op.getGuard()) {
    printer << " if ";
    printOperand(op.getGuard());
  }
  if (op.getAlign() != 0)
    printer << " align " << op.getAlign();
  printer.printOptionalAttrDict(op->getAttrs(), {"operandSegmentSizes", "strides", "offset",
                                                 "align", "kind", "mode", "pointee"});
  printer << " : " << Type(op.getMemory().getType()) << ", " << op.getAccessType();
}

static LogicalResult verifyAccess(AccessOpInterface op, bool writes) {
  if (op.getIndices().size() != op.getStrides().size())
    return op.emitOpError("needs one stride for each index");
  if (int64_t(op.getOffset()) < 0 || llvm::any_of(op.getStrides(), [](int64_t s) { return s < 0; }))
    return op.emitOpError("has a negative stride or offset");
  if (laneBits(op.getAccessType()) == 1)
    return op.emitOpError("cannot access i1, which is an i8 in memory");
  for (Value operand : op->getOperands())
    if (isa<VectorType>(operand.getType()) &&
        laneCount(operand.getType()) != laneCount(op.getAccessType()))
      return op.emitOpError("needs as many lanes in a vector index or guard as in the value");
  Space space = op.getMemory().getType().getSpace();
  if (writes && space != Space::global && space != Space::shared && space != Space::local)
    return op.emitOpError("writes to read-only memory");
  return success();
}

ParseResult LoadOp::parse(OpAsmParser &parser, OperationState &result) {
  AccessParser access(parser, result);
  if (access.parse({}, /*hasLeadingSegment=*/false))
    return failure();
  result.addTypes(access.type);
  return success();
}

void LoadOp::print(OpAsmPrinter &p) { printAccess(p, *this); }

LogicalResult LoadOp::verify() { return verifyAccess(*this, /*writes=*/false); }

ParseResult StoreOp::parse(OpAsmParser &parser, OperationState &result) {
  OpAsmParser::UnresolvedOperand value;
  return failure(parser.parseOperand(value) || parser.parseComma() ||
                 AccessParser(parser, result).parse(value, /*hasLeadingSegment=*/true));
}

void StoreOp::print(OpAsmPrinter &p) {
  p << ' ' << getValue() << ',';
  printAccess(p, *this);
}

LogicalResult StoreOp::verify() { return verifyAccess(*this, /*writes=*/true); }

ParseResult AddressOp::parse(OpAsmParser &parser, OperationState &result) {
  AccessParser access(parser, result);
  if (access.parse({}, /*hasLeadingSegment=*/false))
    return failure();
  result.addAttribute("pointee", TypeAttr::get(access.type));
  result.addTypes(PointerType::get(parser.getContext()));
  return success();
}

void AddressOp::print(OpAsmPrinter &p) { printAccess(p, *this); }

LogicalResult AddressOp::verify() {
  if (getGuard() || llvm::any_of(getIndices().getTypes(), llvm::IsaPred<VectorType>))
    return emitOpError("takes no guard and no vector index");
  return verifyAccess(*this, /*writes=*/false);
}

ParseResult AtomicOp::parse(OpAsmParser &parser, OperationState &result) {
  StringRef word;
  if (parser.parseKeyword(&word))
    return failure();
  std::optional<AtomicKind> kind = symbolizeAtomicKind(word);
  if (!kind)
    return parser.emitError(parser.getNameLoc(), "unknown atomic operation ") << word;
  result.addAttribute("kind", AtomicKindAttr::get(parser.getContext(), *kind));
  if (succeeded(parser.parseOptionalKeyword(&word, {"fast", "exact"})))
    result.addAttribute(
        "mode", ModeAttr::get(parser.getContext(), word == "fast" ? Mode::fast : Mode::exact));
  SmallVector<OpAsmParser::UnresolvedOperand> inputs;
  AccessParser access(parser, result);
  if (parser.parseOperandList(inputs, OpAsmParser::Delimiter::Paren) ||
      access.parse(inputs, /*hasLeadingSegment=*/true))
    return failure();
  result.addTypes(access.type);
  return success();
}

void AtomicOp::print(OpAsmPrinter &p) {
  p << ' ' << stringifyAtomicKind(getKind());
  if (getMode() != Mode::precise)
    p << ' ' << stringifyMode(getMode());
  p << '(' << getInputs() << ')';
  printAccess(p, *this);
}

LogicalResult AtomicOp::verify() {
  AtomicKind kind = getKind();
  AtomicInfo info = infoOf(kind);
  if (getInputs().size() != info.arity ||
      llvm::any_of(getInputs().getTypes(), [&](Type type) { return type != getType(); }))
    return emitOpError("needs ") << info.arity << " inputs of its result's type";
  bool onFloats = isa<FloatType>(getElementTypeOrSelf(getType()));
  if (info.operands != AtomicInfo::Operands::Any && onFloats != info.onFloats())
    return emitOpError("cannot ") << stringifyAtomicKind(kind) << " " << getType();
  return verifyAccess(*this, /*writes=*/kind != AtomicKind::load);
}
