// WGSL, for WebGPU. It has 32-bit types only, and one type for each array.

#include "Common/LaunchComment.h"
#include "Fragments.h"
#include "Targets.h"
#include "Text/Language.h"
#include "kernelc/IR/Builder.h"

using namespace mlir;
using llvm::formatv;

namespace kernelc::shader {
namespace {

using Kind = kc::MathKind;

// WGSL defines division by zero and long shifts as the language does. A signed remainder is left
// out, because not every implementation works round the drivers that get a negative one wrong.
constexpr Instruction kInstructions[] = {
    {{Kind::div_s, I32}, "/"},
    {{Kind::div_u, I32}, "/"},
    {{Kind::rem_u, I32}, "%"},
    {{Kind::shl, I32}, "<<"},
    {{Kind::shr_s, I32}, ">>"},
    {{Kind::shr_u, I32}, ">>"},
    {{Kind::min_s, I32}, "min"},
    {{Kind::min_u, I32}, "min"},
    {{Kind::max_s, I32}, "max"},
    {{Kind::max_u, I32}, "max"},
    {{Kind::popcount, I32}, "countOneBits"},
    {{Kind::dot4_s, I32, Promise::Defined, Feature::Dot4}, "dot4I8Packed"},
    {{Kind::dot4_u, I32, Promise::Defined, Feature::Dot4}, "dot4U8Packed"},
    {{Kind::opaque, F32}, "opaque"},
    {{Kind::min, F32, Promise::Raw}, "min"},
    {{Kind::max, F32, Promise::Raw}, "max"},
    {{Kind::floor, F32, Promise::Raw}, "floor"},
    {{Kind::ceil, F32, Promise::Raw}, "ceil"},
    {{Kind::trunc, F32, Promise::Raw}, "trunc"},
    {{Kind::round, F32, Promise::Raw}, "round"},
    {{Kind::mul_add, F32, Promise::Raw}, "fma"},
    {{Kind::rsqrt, F32, Promise::Raw}, "inverseSqrt"},
    {{Kind::exp2, F32, Promise::Raw}, "exp2"},
    {{Kind::log2, F32, Promise::Raw}, "log2"},
    {{Kind::sin, F32, Promise::Raw}, "sin"},
    {{Kind::cos, F32, Promise::Raw}, "cos"},
    {{Kind::tanh, F32, Promise::Raw}, "tanh"},
};

constexpr Helper kHelpers[] = {
    {"f32_from_bits", R"(
// A constant expression may not be infinite or NaN, but a call is never constant.
fn f32_from_bits(bits: u32) -> f32 {
  return bitcast<f32>(bits);
})"},
};

const Dictionary &dictionary() {
  static const Dictionary wgsl = {
      ReservedNames({
          .words =
              // Keywords and reserved words.
          "alias break case const const_assert continue continuing default diagnostic discard "
          "else enable false fn for if let loop override requires return struct switch true "
          "var while NULL Self abstract active alignas alignof as asm asm_fragment async "
          "attribute auto await become binding_array cast catch class co_await co_return "
          "co_yield coherent column_major common compile compile_fragment concept const_cast "
          "consteval constexpr constinit crate debugger decltype delete demote "
          "demote_to_helper do dynamic_cast enum explicit export extends extern external "
          "fallthrough filter final finally friend from fxgroup get goto groupshared highp "
          "impl implements import inline instanceof interface layout lowp macro macro_rules "
          "match mediump meta mod module move mut mutable namespace new nil noexcept noinline "
          "nointerpolation non_coherent noncoherent noperspective null nullptr of operator "
          "package packoffset partition pass patch pixelfragment precise precision premerge "
          "priv protected pub public readonly ref regardless register reinterpret_cast require "
          "resource restrict self set shared sizeof smooth snorm static static_assert "
          "static_cast std subroutine super target template this thread_local throw trait try "
          "type typedef typeid typename typeof union unless unorm unsafe unsized use using "
          "varying virtual volatile wgsl where with writeonly yield "
          // Predeclared names.
          "vec3u array atomic bool f16 f32 f64 i32 i64 u32 u64 ptr sampler function private "
          "storage "
          "uniform workgroup read write read_write main abs all any arrayLength atomicAdd "
          "atomicAnd atomicCompareExchangeWeak atomicExchange atomicLoad atomicMax atomicMin "
          "atomicOr atomicStore atomicSub atomicXor bitcast ceil clamp cos countLeadingZeros "
          "countOneBits countTrailingZeros dot dot4I8Packed dot4U8Packed exp exp2 floor fma "
          "inverseSqrt log log2 max min mix pow round select sin sqrt storageBarrier "
          "subgroupBallot subgroupShuffle subgroupShuffleXor tanh trunc vec2u vec4u "
          "workgroupBarrier workgroupUniformLoad i8 row_major col_major subgroup_matrix_left "
          "subgroup_matrix_right subgroup_matrix_result subgroupMatrixLoad subgroupMatrixStore "
          "subgroupMatrixMultiplyAccumulate "
          // Ours.
          "Args opaque workgroup_id local_invocation_index subgroup_invocation_id "
          "subgroup_id",
          .types = "vec mat",
      }),
      kInstructions, kHelpers,
      // Tint allows 127 levels, and counts a statement and its block as one each.
      /*deepestNesting=*/60};
  return wgsl;
}

class WGSL final : public Language {
public:
  explicit WGSL(ModuleOp module) : Language(module, shader::dictionary()) {}

  std::string typeName(Type type, bool isSigned = false) override {
    if (auto fragment = dyn_cast<kc::FragmentType>(type))
      return wgsl::fragmentType(fragment);
    if (isa<VectorType>(type))
      return formatv("vec{0}u", laneCount(type));
    if (type.isInteger(1))
      return "bool";
    if (type.isF32())
      return "f32";
    return isSigned ? "i32" : "u32";
  }

  Expr integerLiteral(uint64_t value, bool) override { return integerDigits(value) + "u"; }
  Expr floatLiteral(const std::string &digits, bool) override { return digits + "f"; }
  Expr floatFromBits(uint64_t bits, Type) override {
    return invoke("f32_from_bits", literal(i32, bits));
  }

  Expr bitcast(const Expr &value, Type, Type to) override {
    return call("bitcast<" + typeName(to) + ">", value);
  }

  Expr select(const Expr &condition, const Expr &ifTrue, const Expr &ifFalse) override {
    return call("select", {ifFalse, ifTrue, condition});
  }

  // `&&` and `||` are control flow, which the uniformity analysis would hold against us.
  Expr logical(const Expr &left, bool isAnd, const Expr &right) override {
    return binary(left, isAnd ? "&" : "|", right);
  }

  Expr word(unsigned index) override {
    readsWords = true;
    return Language::word(index);
  }

  Expr id(kc::IdKind kind, unsigned dim) override {
    resources.ids.insert(kind);
    if (kind == kc::IdKind::hw_group)
      return member(builtinName(kind), StringRef("xyz").substr(dim, 1));
    return builtinName(kind);
  }

  // The layout has a word whose top bit is 0. It can be read in any function, and unlike a private
  // variable it counts as uniform. An array's length would not do: Metal's compiler can tell from
  // naga's formula for it that it is neither 0 nor huge.
  Expr opaque(const Expr &value) override {
    const std::vector<Word> &layout = resources.layout.words;
    auto offset =
        llvm::find_if(layout, [](Word word) { return word.source == Word::Source::Offset; });
    const std::string &word =
        offset != layout.end() ? words[offset - layout.begin()] : words.back();
    Namer locals = globals;
    define("opaque", formatv(R"(
// Changes nothing, but the driver cannot tell, so it cannot fuse or reorder what is on either side.
fn opaque({0}: f32) -> f32 {{
  return bitcast<f32>(bitcast<u32>({0}) ^ ({1}.{2} >> 31u));
})",
                             locals.claim("value"), wordBlock, word));
    return call("opaque", value);
  }

  bool canRetype(const Memory &) const override { return false; }
  bool hasUniformLoad() const override { return true; }

  Expr load(kc::LoadOp op, Type type, ArrayRef<Expr> indices) override {
    const Memory &memory = resources.memoryOf(op);
    Expr value = elementOf(memory, type, indices.front());
    if (op.getUniform())
      value = call("workgroupUniformLoad", unary("&", value));
    else if (!memory.atomics.empty())
      value = call("atomicLoad", unary("&", value));
    return fromElement(memory, partOf(value, memory, type, indices.front()));
  }

  std::string store(kc::StoreOp op, Type type, ArrayRef<Expr> indices, const Expr &value) override {
    const Memory &memory = resources.memoryOf(op);
    Expr place = partOf(elementOf(memory, type, indices.front()), memory, type, indices.front());
    if (memory.atomics.empty())
      return place.text + " = " + value.text;
    return call("atomicStore", {unary("&", place), toElement(memory, value)}).text;
  }

  Expr atomic(kc::AtomicOp op, ArrayRef<Expr> indices, ArrayRef<Expr> inputs) override {
    const Memory &memory = resources.memoryOf(op);
    SmallVector<Expr, 3> arguments = {indices.front()};
    if (std::string helper = atomicHelper(op); !helper.empty()) {
      defineAtomicHelper(helper, memory, op.getKind());
      llvm::append_range(arguments, inputs);
      return call(helper, arguments);
    }
    arguments = {unary("&", element(memory.name, indices.front()))};
    for (const Expr &input : inputs)
      arguments.push_back(toElement(memory, input));
    Expr old = call(atomicFunction(op.getKind()), arguments);
    return op->use_empty() || op.getKind() == kc::AtomicKind::store ? old
                                                                    : fromElement(memory, old);
  }

  std::vector<std::string> barrier(bool sharedOnly) override {
    if (sharedOnly)
      return {"workgroupBarrier()"};
    return {"storageBarrier()", "workgroupBarrier()"};
  }

  std::string fragmentStatement(Operation *op, ArrayRef<Expr> operands) override {
    return wgsl::fragmentStatement(resources, op, operands);
  }

  std::string declare(const Variable &variable, Declaration kind, bool hasValue) override {
    return (kind == Declaration::Mutable ? "var " : "let ") + variable.name +
           (hasValue ? "" : ": " + variable.type);
  }

  std::string declareInFunction(const Memory &memory) override {
    return memory.space == kc::Space::local ? "var " + memory.name + ": " + arrayType(memory) : "";
  }

  std::string discard(const Expr &value) override { return "_ = " + value.text; }
  std::string endlessLoop() override { return "loop"; }

  std::string defineStruct(StringRef name, ArrayRef<Variable> fields) override {
    std::string text = "struct " + name.str() + " {\n";
    for (const Variable &field : fields)
      text += "  " + field.name + ": " + field.type + ",\n";
    return text + "}\n";
  }

  std::string functionHeader(StringRef name, ArrayRef<Variable> parameters,
                             StringRef result) override {
    std::vector<std::string> items;
    for (const Variable &parameter : parameters)
      items.push_back(parameter.name + ": " + parameter.type);
    return wrapList("fn " + name.str(), items) + (result.empty() ? "" : " -> " + result.str());
  }

private:
  static std::string builtinName(kc::IdKind kind) {
    switch (kind) {
    case kc::IdKind::hw_group:
      return "workgroup_id";
    case kc::IdKind::hw_lane:
      return "subgroup_invocation_id";
    case kc::IdKind::hw_subgroup:
      return "subgroup_id";
    default:
      return "local_invocation_index";
    }
  }

  Expr toElement(const Memory &memory, const Expr &value) {
    return memory.hasSignedAtomics() ? cast(value, i32, /*isSigned=*/true) : value;
  }
  Expr fromElement(const Memory &memory, const Expr &value) {
    return memory.hasSignedAtomics() ? cast(value, i32) : value;
  }

  bool needsAtomicHelper(const Memory &memory, kc::AtomicKind kind) const override {
    return kind == kc::AtomicKind::cas || memory.comparesWithWrongSign(kind);
  }

  /// A pointer to a buffer cannot be a parameter, so each memory gets helpers of its own.
  /// naga wants each to end in a `return`.
  void defineAtomicHelper(StringRef name, const Memory &memory, kc::AtomicKind kind) {
    // The parameters must not hide the memory.
    Namer locals = globals;
    std::string index = locals.claim("index");
    Expr value = locals.claim("value");
    Expr expected = locals.claim("expected");
    Expr result = locals.claim("result");
    Expr place = unary("&", element(memory.name, index));
    Expr old = fromElement(memory, member(result, "old_value"));
    auto exchange = [&](const Expr &desired) {
      return call("atomicCompareExchangeWeak",
                  {place, toElement(memory, expected), toElement(memory, desired)})
          .text;
    };
    if (kind == kc::AtomicKind::cas)
      return define(name, formatv(R"(
// The built-in may fail although the values are equal.
fn {0}({1}: u32, {2}: u32, {3}: u32) -> u32 {{
  loop {{
    let {4} = {5};
    if ({6} != {2}) {{ return {6}; }
    if ({4}.exchanged) {{ break; }
  }
  return {2};
})",
                                  name, index, expected.text, value.text, result.text,
                                  exchange(value), old.text));
    define(name,
           formatv(R"(
fn {0}({1}: u32, {3}: u32) -> u32 {{
  var {2} = {7};
  loop {{
    let {4} = {5};
    if ({4}.exchanged) {{ break; }
    {2} = {6};
  }
  return {2};
})",
                   name, index, expected.text, value.text, result.text,
                   exchange(call(kind == kc::AtomicKind::min_u ? "min" : "max", {expected, value})),
                   old.text, fromElement(memory, call("atomicLoad", place)).text));
  }

  std::string arrayType(const Memory &memory) {
    std::string type = typeName(memory.element, memory.hasSignedAtomics());
    if (!memory.atomics.empty())
      type = "atomic<" + type + ">";
    return "array<" + type + (memory.isBuffer() ? "" : ", " + std::to_string(memory.length())) +
           ">";
  }

  std::string declareGlobals() {
    std::string text;
    for (const auto &[value, memory] : resources.memories)
      if (memory.isBuffer())
        text += formatv("@group(0) @binding({0}) var<storage, {1}> {2}: {3};\n", memory.binding,
                        memory.space == kc::Space::input ? "read" : "read_write", memory.name,
                        arrayType(memory));
    if (!words.empty())
      text += formatv("@group(0) @binding({0}) var<uniform> {1}: Args;\n",
                      resources.layout.bindings.size(), wordBlock);
    for (const auto &[value, memory] : resources.memories) {
      if (memory.space == kc::Space::shared)
        text += "var<workgroup> " + memory.name + ": " + arrayType(memory) + ";\n";
      if (memory.space == kc::Space::table)
        text += "const " + memory.name + " = " + arrayType(memory) + "(" +
                tableElements(memory, memory.element) + ");\n";
    }
    return text;
  }

  /// `layout: "auto"` leaves out a binding that the code never mentions.
  std::string mentionUnusedBindings() const {
    std::string text;
    for (const auto &[value, memory] : resources.memories)
      if (memory.accesses.empty())
        text += "  _ = arrayLength(&" + memory.name + ");\n";
    if (!words.empty() && !readsWords)
      text += "  _ = " + wordBlock + ";\n";
    return text;
  }

  std::string assemble(const std::string &functions, const std::string &body) override {
    std::string directives;
    if (resources.needs(Feature::Subgroups) || resources.needs(Feature::Matrix))
      directives += "enable subgroups;\ndiagnostic(off, subgroup_uniformity);\n";
    if (resources.needs(Feature::Matrix))
      directives += wgsl::fragmentDirectives(resources);
    if (resources.needs(Feature::Dot4))
      directives += "requires packed_4x8_integer_dot_product;\n";

    std::vector<Variable> fields;
    for (const std::string &name : words)
      fields.push_back({name, "u32"});
    std::vector<Variable> parameters;
    for (kc::IdKind kind : resources.ids)
      parameters.push_back({formatv("@builtin({0}) {0}", builtinName(kind)),
                            kind == kc::IdKind::hw_group ? "vec3u" : "u32"});
    std::string main =
        formatv("@compute @workgroup_size({0})\n{1} {{\n{2}{3}}\n", resources.layout.threads,
                functionHeader(entry, parameters, ""), mentionUnusedBindings(), body);

    LaunchStyle style{"storage buffers in group 0",
                      formatv("a uniform buffer at binding {0}", resources.layout.bindings.size())};
    if (resources.needs(Feature::Subgroups))
      style.notes.emplace_back("Needs subgroups of exactly 32.");
    for (const CooperativeShape &shape : resources.features.cooperativeShapes())
      style.notes.push_back(
          formatv("Needs {0}x{1}x{2} subgroup matrices of {3}, in subgroups of exactly {4}.",
                  shape.rows, shape.columns, shape.depth, infoOf(shape.type).name, shape.lanes));
    return paragraphs({launchComment(resources.kernel, style), directives,
                       fields.empty() ? "" : defineStruct("Args", fields), declareGlobals(),
                       helpers, functions, main});
  }

  bool readsWords = false;
};

class WGSLTarget final : public Target {
public:
  StringRef name() const override { return "wgsl"; }
  bool isText() const override { return true; }

  std::vector<Capabilities> profiles(StringRef arch) const override {
    // The default limits, which every WebGPU device has.
    Capabilities portable{.target = "wgsl", .arch = "portable"};
    Capabilities rich{.target = "wgsl",
                      .arch = "subgroups",
                      .features = {Feature::Subgroups, Feature::Dot4},
                      .limits = {.groupSize = 1024, .sharedBytes = 32768, .buffers = 10}};
    if (arch != "subgroup-matrix")
      return selectProfiles({rich, portable}, arch);
    // The extension is a draft, so a bundle has such code only on request. The shapes are NVIDIA's.
    rich.arch = arch;
    rich.features.insert({Feature::Matrix, CooperativeShape{Scalar::F16, 16, 16, 16, 32},
                          CooperativeShape{Scalar::I8, 16, 16, 32, 32}});
    return {rich};
  }

  StringRef portableArch() const override { return "portable"; }

  void complete(Capabilities &capabilities) const override {
    for (const Feature feature : {Feature::Int8, Feature::Int16, Feature::Int64, Feature::F64,
                                  Feature::AtomicAddF32, Feature::Fma})
      capabilities.remove(feature);
    loosenFloats(capabilities);
    capabilities.features.insert(
        {Feature::ProvesUniformity, Feature::Contracts, Feature::CostlyElse});
    dictionary().addTo(capabilities);
  }

  FailureOr<GeneratedCode> generate(ModuleOp module, const Capabilities &,
                                    OutputForm) const override {
    // Tint's limit on the elements of an array in a function.
    if (failed(Resources(module).limitLocalArrays(65535, "WebGPU")))
      return failure();
    return WGSL(module).generate();
  }
};

} // namespace
} // namespace kernelc::shader

const kernelc::Target &kernelc::wgslTarget() {
  static const shader::WGSLTarget target;
  return target;
}
