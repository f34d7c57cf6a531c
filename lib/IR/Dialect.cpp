// Registers the dialect, and gives kernels and functions their text form.

#include "kernelc/IR/Dialect.h"

#include "Attributes.h"

#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace kernelc::kc;

#include "kernelc/IR/Dialect.cpp.inc"
#include "kernelc/IR/Enums.cpp.inc"
#include "kernelc/IR/Interfaces.cpp.inc"
#define GET_TYPEDEF_CLASSES
#include "kernelc/IR/Types.cpp.inc"
#define GET_OP_CLASSES
#include "kernelc/IR/Ops.cpp.inc"

void KCDialect::initialize() {
  addTypes<MemoryType, TileType, AccumulatorType, FragmentType, PointerType>();
  addOperations<
#define GET_OP_LIST
#include "kernelc/IR/Ops.cpp.inc"
      >();
  registerAttributes();
  registerHardwareOperations();
}

Operation *KCDialect::materializeConstant(OpBuilder &builder, Attribute value, Type type,
                                          Location loc) {
  return arith::ConstantOp::materialize(builder, value, type, loc);
}

/// `@name(%a: type, …) attributes {…} { body }`
static ParseResult parseRoutine(OpAsmParser &parser, OperationState &state) {
  StringAttr name;
  SmallVector<OpAsmParser::Argument> arguments;
  Region *body = state.addRegion();
  if (parser.parseSymbolName(name, SymbolTable::getSymbolAttrName(), state.attributes) ||
      parser.parseArgumentList(arguments, OpAsmParser::Delimiter::Paren, /*allowType=*/true) ||
      parser.parseOptionalAttrDictWithKeyword(state.attributes) ||
      parser.parseRegion(*body, arguments))
    return failure();
  if (body->empty())
    body->emplaceBlock();
  return success();
}

static void printRoutine(OpAsmPrinter &printer, Operation *op,
                         ArrayRef<NamedAttribute> attributes) {
  printer << ' ';
  printer.printSymbolName(SymbolTable::getSymbolName(op));
  printer << '(';
  llvm::interleaveComma(op->getRegion(0).getArguments(), printer,
                        [&](BlockArgument argument) { printer.printRegionArgument(argument); });
  printer << ')';
  printer.printOptionalAttrDictWithKeyword(attributes, {SymbolTable::getSymbolAttrName()});
  printer << ' ';
  printer.printRegion(op->getRegion(0), /*printEntryBlockArgs=*/false);
}

ParseResult KernelOp::parse(OpAsmParser &parser, OperationState &result) {
  return failure(parseRoutine(parser, result) || attributesFromText(parser, result.attributes));
}

void KernelOp::print(OpAsmPrinter &p) { printRoutine(p, *this, attributesAsText(*this)); }

ParseResult FuncOp::parse(OpAsmParser &parser, OperationState &result) {
  return parseRoutine(parser, result);
}

void FuncOp::print(OpAsmPrinter &p) { printRoutine(p, *this, (*this)->getAttrs()); }

ValueRange FuncOp::getReturned() { return getBody()->getTerminator()->getOperands(); }
