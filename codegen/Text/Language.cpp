#include "Language.h"

#include "Common/LaunchComment.h"
#include "Printer.h"
#include "kernelc/IR/Builder.h"
#include "kernelc/IR/Properties.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace kernelc::shader {
namespace {

constexpr size_t kLineWidth = 100;

} // namespace

void Dictionary::addTo(Capabilities &capabilities) const {
  for (const Instruction &instruction : instructions)
    instruction.key.addTo(capabilities);
  addExactConversions(capabilities);
  capabilities.features.insert({Feature::CheckedConstants, Feature::FusedMinima});
  capabilities.limits.nesting = deepestNesting;
}

Language::Language(ModuleOp module, const Dictionary &dictionary)
    : dictionary(dictionary), resources(module), globals(dictionary.reserved),
      i32(IntegerType::get(module.getContext(), 32)) {
  for (const Helper &helper : dictionary.helpers)
    globals.claim(helper.name);
  for (auto &[value, memory] : resources.memories)
    memory.name = globals.claim(memory.name);
  entry = globals.claim(signatureOf(resources.kernel).name);
  wordBlock = globals.claim("args");
  for (const std::string &name : wordNames(resources.kernel))
    words.push_back(globals.claim(name));
}

FailureOr<GeneratedCode> Language::generate() {
  // Every global is named before any local.
  for (const auto &[value, memory] : resources.memories)
    for (kc::AtomicKind kind : memory.atomics)
      if (needsAtomicHelper(memory, kind))
        atomicHelpers[{value, kind}] =
            globals.claim((kc::stringifyAtomicKind(kind) + "_" + memory.name).str());

  FailureOr<PrintedCode> printed = printCode(*this);
  if (failed(printed))
    return failure();
  std::string code = assemble(printed->functions, printed->body);
  return GeneratedCode{.code = std::move(code),
                       .entry = entry,
                       .features = resources.features.byName(),
                       .sharedBytes = resources.sharedBytes};
}

Expr Language::cast(const Expr &value, Type to, bool isSigned) {
  return call(typeName(to, isSigned), value);
}

Expr Language::floatFromBits(uint64_t bits, Type type) {
  return bitcast(integerLiteral(bits, type.isF64()), bitsType(type), type);
}

Expr Language::convertHalf(const Expr &, bool) { llvm_unreachable("no f16 conversion is listed"); }

Expr Language::vector(Type type, ArrayRef<Expr> lanes) { return call(typeName(type), lanes); }

Expr Language::select(const Expr &condition, const Expr &ifTrue, const Expr &ifFalse) {
  return ternary(condition, ifTrue, ifFalse);
}

Expr Language::logical(const Expr &left, bool isAnd, const Expr &right) {
  return binary(left, isAnd ? "&&" : "||", right);
}

Expr Language::word(unsigned index) { return member(wordBlock, words[index]); }

Expr Language::collective(kc::CollectiveKind kind, ArrayRef<Expr> inputs) {
  if (kind == kc::CollectiveKind::ballot)
    return member(call("subgroupBallot", inputs), "x");
  return call(kind == kc::CollectiveKind::shuffle ? "subgroupShuffle" : "subgroupShuffleXor",
              inputs);
}

std::string Language::fragmentStatement(Operation *, ArrayRef<Expr>) {
  llvm_unreachable("no matrix shape is listed");
}

std::string Language::declare(const Variable &variable, Declaration, bool) {
  return variable.type + " " + variable.name;
}

std::string Language::defineStruct(StringRef name, ArrayRef<Variable> fields) {
  std::string text = "struct " + name.str() + " {\n";
  for (const Variable &field : fields)
    text += "  " + field.type + " " + field.name + ";\n";
  return text + "};\n";
}

Expr Language::makeStruct(StringRef name, ArrayRef<Expr> fields) { return call(name, fields); }

std::string Language::functionHeader(StringRef name, ArrayRef<Variable> parameters,
                                     StringRef result) {
  std::vector<std::string> items;
  for (const Variable &parameter : parameters)
    items.push_back(parameter.type + " " + parameter.name);
  return wrapList((result.empty() ? "void" : result.str()) + " " + name.str(), items);
}

Expr Language::invoke(StringRef function, ArrayRef<Expr> arguments) {
  for (const Helper &helper : dictionary.helpers)
    if (helper.name == function)
      define(helper.name, helper.definition);
  return call(function, arguments);
}

Expr Language::literal(Type type, uint64_t bits) {
  if (type.isInteger(1))
    return {bits != 0 ? "true" : "false"};
  if (!type.isF32() && !type.isF64()) {
    Expr number = integerLiteral(bits, bitWidth(type) == 64);
    number.integer = bits;
    return number;
  }
  std::string digits = floatDigits(bits, type.isF64());
  if (digits.empty())
    return floatFromBits(bits, type);
  if (digits.front() == '-')
    return unary("-", floatLiteral(digits.substr(1), type.isF64()));
  return floatLiteral(digits, type.isF64());
}

void Language::define(StringRef name, const llvm::Twine &definition) {
  if (defined.insert(name).second)
    helpers = paragraphs({helpers, StringRef(definition.str()).trim().str() + "\n"});
}

Expr Language::elementOf(const Memory &memory, Type accessed, const Expr &index) {
  unsigned parts = bitWidth(memory.element) / bitWidth(accessed);
  if (parts == 1)
    return element(memory.name, index);
  if (index.integer)
    return element(memory.name, literal(i32, *index.integer / parts));
  return element(memory.name, binary(index, "/", literal(i32, parts)));
}

Expr Language::partOf(const Expr &whole, const Memory &memory, Type accessed, const Expr &index) {
  unsigned parts = bitWidth(memory.element) / bitWidth(accessed);
  if (parts == 1)
    return whole;
  assert(bitWidth(accessed) == 32 && "the printer splits a pair within a wider element");
  if (index.integer)
    return member(whole, StringRef("xyzw").substr(*index.integer % parts, 1));
  return element(whole, binary(index, "%", literal(i32, parts)));
}

std::string Language::atomicFunction(kc::AtomicKind kind) {
  if (kind == kc::AtomicKind::cas)
    return "atomicCompSwap";
  return "atomic" +
         llvm::convertToCamelFromSnakeCase(kc::infoOf(kind).name, /*capitalizeFirst=*/true);
}

std::string Language::atomicHelper(kc::AtomicOp op) const {
  return atomicHelpers.lookup({op.getMemory(), op.getKind()});
}

std::string Language::tableElements(const Memory &memory, Type type) {
  std::vector<uint32_t> pieces = memory.contents(laneBits(type));
  unsigned lanes = laneCount(type);
  std::string text;
  size_t column = kLineWidth;
  for (size_t i = 0,
              count = std::max<size_t>(llvm::divideCeil(memory.bytes * 8, bitWidth(type)), 1);
       i < count; ++i) {
    SmallVector<Expr, 4> values;
    for (unsigned lane = 0; lane < lanes; ++lane)
      values.push_back(literal(getElementTypeOrSelf(type), pieces[i * lanes + lane]));
    std::string item = (lanes == 1 ? values.front() : vector(type, values)).text;
    if (i + 1 < count)
      item += ",";
    if (column + item.size() >= kLineWidth) {
      text += "\n ";
      column = 1;
    }
    text += " " + item;
    column += item.size() + 1;
  }
  return text + "\n";
}

std::string wrapList(const std::string &head, ArrayRef<std::string> items) {
  std::string line = head + "(" + llvm::join(items, ", ") + ")";
  if (line.size() + 2 <= kLineWidth)
    return line;
  return head + "(\n    " + llvm::join(items, ",\n    ") + ")";
}

std::string paragraphs(ArrayRef<std::string> sections) {
  std::string text;
  for (const std::string &section : sections)
    if (!section.empty())
      text += (text.empty() ? "" : "\n") + section;
  return text;
}

} // namespace kernelc::shader
