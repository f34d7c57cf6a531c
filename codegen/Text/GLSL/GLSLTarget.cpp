// GLSL 4.50 compute shaders, in Vulkan's dialect. A buffer is declared once for each type that it
// is accessed as.

#include "Common/Vulkan.h"
#include "GLSLFamily.h"
#include "Targets.h"
#include "kernelc/IR/Builder.h"

using namespace mlir;
using llvm::formatv;

namespace kernelc::shader {
namespace {

using Kind = kc::MathKind;

constexpr Instruction kInstructions[] = {
    {{Kind::clz, I32}, "clz"},           {{Kind::ctz, I32}, "ctz"},
    {{Kind::popcount, I32}, "popcount"}, {{Kind::mul_hi_s, I32}, "mul_hi_signed"},
    {{Kind::mul_hi_u, I32}, "mul_hi"},   {{Kind::mul_add, Floats, Promise::Raw}, "fma"},
};

constexpr Helper kHelpers[] = {
    {"clz", "uint clz(uint x) { return uint(31 - findMSB(x)); }"},
    {"ctz", "uint ctz(uint x) { return min(uint(findLSB(x)), 32u); }"},
    {"popcount", "uint popcount(uint x) { return uint(bitCount(x)); }"},
    {"mul_hi", R"(
uint mul_hi(uint a, uint b) {
  uint high, low;
  umulExtended(a, b, high, low);
  return high;
})"},
    {"mul_hi_signed", R"(
int mul_hi_signed(int a, int b) {
  int high, low;
  imulExtended(a, b, high, low);
  return high;
})"},
    {"double_from_bits", R"(
// The compiler would fold a constant NaN or subnormal into some other value.
double double_from_bits(uint high, uint low) { return packDouble2x32(uvec2(low, high)); })"},
};

constexpr std::pair<Feature, StringLiteral> kExtensions[] = {
    {Feature::Int8, "GL_EXT_shader_8bit_storage"},
    {Feature::Int16, "GL_EXT_shader_16bit_storage"},
    {Feature::Int64, "GL_EXT_shader_explicit_arithmetic_types_int64"},
    {Feature::AtomicI64, "GL_EXT_shader_atomic_int64"},
    {Feature::SharedAtomicI64, "GL_EXT_shader_atomic_int64"},
    {Feature::AtomicAddF32, "GL_EXT_shader_atomic_float"},
    {Feature::AtomicAddF64, "GL_EXT_shader_atomic_float"},
    {Feature::Subgroups, "GL_KHR_shader_subgroup_ballot"},
    {Feature::Subgroups, "GL_KHR_shader_subgroup_shuffle"},
};

const Dictionary &dictionary() {
  static const std::vector<Instruction> instructions = glslInstructions(kInstructions);
  static const Dictionary glsl = {glslReservedNames(), instructions, kHelpers,
                                  // SPIR-V's limit is 1,023.
                                  /*deepestNesting=*/1000};
  return glsl;
}

class GLSL final : public GLSLFamily {
public:
  explicit GLSL(ModuleOp module) : GLSLFamily(module, shader::dictionary()) {
    for (auto &[value, memory] : resources.memories) {
      if (!memory.isBuffer())
        continue;
      if (memory.types.empty())
        memory.types.push_back(i32);
      for (Type type : memory.types) {
        View &view = views[{value, type}];
        view.name = type == memory.element
                        ? memory.name
                        : globals.claim(memory.name + "_" + storedType(memory, type));
        view.block = globals.claim(view.name + "_buffer");
      }
    }
  }

  Expr floatFromBits(uint64_t bits, Type type) override {
    if (type.isF32())
      return Language::floatFromBits(bits, type);
    return invoke("double_from_bits", {literal(i32, bits >> 32), literal(i32, uint32_t(bits))});
  }

  Expr id(kc::IdKind kind, unsigned dim) override {
    switch (kind) {
    case kc::IdKind::hw_group:
      return member({"gl_WorkGroupID"}, StringRef("xyz").substr(dim, 1));
    case kc::IdKind::hw_lane:
      return {"gl_SubgroupInvocationID"};
    case kc::IdKind::hw_subgroup:
      return {"gl_SubgroupID"};
    default:
      return {"gl_LocalInvocationID.x"};
    }
  }

  bool canRetype(const Memory &memory) const override { return memory.isBuffer(); }

  Expr load(kc::LoadOp op, Type type, ArrayRef<Expr> indices) override {
    return fromStored(resources.memoryOf(op), type, place(op, type, indices.front()));
  }

  std::string store(kc::StoreOp op, Type type, ArrayRef<Expr> indices, const Expr &value) override {
    return place(op, type, indices.front()).text + " = " +
           toStored(resources.memoryOf(op), type, value).text;
  }

  Expr atomic(kc::AtomicOp op, ArrayRef<Expr> indices, ArrayRef<Expr> inputs) override {
    const Memory &memory = resources.memoryOf(op);
    Type type = op.getType();
    if (std::string helper = atomicHelper(op); !helper.empty()) {
      defineAtomicHelper(helper, op);
      return call(helper, {indices.front(), inputs.front()});
    }

    // Core GLSL has no atomic load, store or subtraction.
    kc::AtomicKind kind = op.getKind();
    SmallVector<Expr, 3> values(inputs);
    if (kind == kc::AtomicKind::load) {
      kind = kc::AtomicKind::bit_or;
      values = {literal(type, 0)};
    } else if (kind == kc::AtomicKind::store) {
      kind = kc::AtomicKind::exchange;
    } else if (kind == kc::AtomicKind::sub) {
      kind = kc::AtomicKind::add;
      values = {unary("-", inputs.front())};
    }
    SmallVector<Expr, 3> arguments = {place(op, type, indices.front())};
    for (const Expr &value : values)
      arguments.push_back(toStored(memory, type, value));
    Expr old = call(atomicFunction(kind), arguments);
    return op->use_empty() ? old : fromStored(memory, type, old);
  }

  std::vector<std::string> barrier(bool sharedOnly) override {
    if (sharedOnly)
      return {"barrier()"};
    return {"groupMemoryBarrier()", "barrier()"};
  }
  std::string fence() override { return "memoryBarrier()"; }

  bool marksStrictArithmetic() const override { return true; }
  std::string declare(const Variable &variable, Declaration kind, bool hasValue) override {
    return (kind == Declaration::Strict ? "precise " : "") +
           Language::declare(variable, kind, hasValue);
  }

  std::string declareInFunction(const Memory &memory) override {
    return memory.space == kc::Space::local ? declareArray(memory) : "";
  }

private:
  struct View {
    std::string name;
    std::string block;
  };

  static bool isSignedIn(const Memory &memory, Type type) {
    return memory.hasSignedAtomics() && type == memory.element;
  }

  std::string storedType(const Memory &memory, Type type) {
    if (bitWidth(type) < 32)
      return formatv("uint{0}_t", bitWidth(type));
    return typeName(type, isSignedIn(memory, type));
  }

  /// Shared memory with a float atomic is declared as floats, whatever else accesses it.
  static bool needsBitcast(const Memory &memory, Type type) {
    return !memory.isBuffer() && type != memory.element &&
           bitWidth(type) == bitWidth(memory.element);
  }

  Expr toStored(const Memory &memory, Type type, const Expr &value) {
    if (needsBitcast(memory, type))
      return toStored(memory, memory.element, bitcast(value, type, memory.element));
    bool differs = bitWidth(type) < 32 || isSignedIn(memory, type);
    return differs ? call(storedType(memory, type), value) : value;
  }

  Expr fromStored(const Memory &memory, Type type, const Expr &value) {
    if (needsBitcast(memory, type))
      return bitcast(fromStored(memory, memory.element, value), memory.element, type);
    return bitWidth(type) < 32 || isSignedIn(memory, type) ? cast(value, type) : value;
  }

  Expr place(kc::AccessOpInterface access, Type type, const Expr &index) {
    const Memory &memory = resources.memoryOf(access);
    if (memory.isBuffer())
      return element(views.at({access.getMemory(), type}).name, index);
    return partOf(elementOf(memory, type, index), memory, type, index);
  }

  bool needsAtomicHelper(const Memory &memory, kc::AtomicKind kind) const override {
    return memory.comparesWithWrongSign(kind);
  }

  void defineAtomicHelper(StringRef name, kc::AtomicOp op) {
    // The parameters must not hide the memory.
    Namer locals = globals;
    std::string index = locals.claim("index");
    std::string value = locals.claim("value");
    std::string expected = locals.claim("expected");
    std::string old = locals.claim("old");
    define(name, formatv(R"(
{1} {0}(uint {3}, {1} {4}) {{
  {2} {5} = {7};
  while (true) {{
    {2} {6} = atomicCompSwap({7}, {5}, {2}({8}({1}({5}), {4})));
    if ({6} == {5}) {{ return {1}({6}); }
    {5} = {6};
  }
})",
                         name, typeName(op.getType()), typeName(op.getType(), true), index, value,
                         expected, old, place(op, op.getType(), index).text,
                         op.getKind() == kc::AtomicKind::min_u ? "min" : "max"));
  }

  std::string declareArray(const Memory &memory) {
    return formatv("{0} {1}[{2}]", storedType(memory, memory.element), memory.name,
                   memory.length());
  }

  std::string declareBuffers() {
    std::string text;
    for (const auto &[value, memory] : resources.memories) {
      if (!memory.isBuffer())
        continue;
      std::string qualifiers = memory.isWritten ? "" : "readonly ";
      if (memory.isWritten && resources.ordersBuffers)
        qualifiers += "coherent ";
      if (!memory.isWritten || memory.types.size() == 1)
        qualifiers += "restrict ";
      for (Type type : memory.types) {
        const View &view = views.at({value, type});
        text +=
            formatv("layout(std430, binding = {0}) {1}buffer {2} {{ {3} {4}[]; };\n",
                    memory.binding, qualifiers, view.block, storedType(memory, type), view.name);
      }
    }
    return text;
  }

  std::string declareWords() const {
    if (words.empty())
      return "";
    std::string text = "layout(push_constant) uniform Args {\n";
    if (words.size() > kMostPushedWords)
      text = formatv("layout(std430, binding = {0}) readonly buffer Args {{\n",
                     resources.layout.bindings.size());
    for (const std::string &name : words)
      text += "  uint " + name + ";\n";
    return text + "} " + wordBlock + ";\n";
  }

  std::string declareArrays() {
    std::string text;
    for (const auto &[value, memory] : resources.memories) {
      if (memory.space == kc::Space::shared)
        text += "shared " + declareArray(memory) + ";\n";
      if (memory.space == kc::Space::table)
        text += "const " + declareArray(memory) + " = {" + tableElements(memory, memory.element) +
                "};\n";
    }
    return text;
  }

  std::string assemble(const std::string &functions, const std::string &body) override {
    std::string directives = "#version 450\n";
    llvm::StringSet<> required;
    for (auto [feature, extension] : kExtensions)
      if (resources.needs(feature) && required.insert(extension).second)
        directives += formatv("#extension {0} : require\n", extension);
    // GLSL has no word for a rounding mode. These are SPIR-V's numbers for RoundingModeRTE.
    if (resources.needs(Feature::NearestEven))
      directives += "#extension GL_EXT_spirv_intrinsics : require\n"
                    "spirv_execution_mode(extensions = [\"SPV_KHR_float_controls\"], "
                    "capabilities = [4467], 4462, 32);\n";

    return paragraphs({launchComment(resources.kernel, vulkanLaunchStyle(resources)), directives,
                       formatv("layout(local_size_x = {0}) in;\n", resources.layout.threads),
                       declareBuffers(), declareWords(), declareArrays(), helpers, functions,
                       "void main() {\n" + body + "}\n"});
  }

  llvm::DenseMap<std::pair<Value, Type>, View> views;
};

class GLSLTarget final : public Target {
public:
  StringRef name() const override { return "glsl"; }
  bool isText() const override { return true; }

  std::vector<Capabilities> profiles(StringRef arch) const override {
    return vulkanProfiles(name(), arch);
  }

  void complete(Capabilities &capabilities) const override {
    addVulkanTraits(capabilities);
    // glslang keeps only one width for an execution mode.
    capabilities.features.insert(Feature::LooseRoundingF64);
    dictionary().addTo(capabilities);
  }

  FailureOr<GeneratedCode> generate(ModuleOp module, const Capabilities &,
                                    OutputForm) const override {
    return GLSL(module).generate();
  }
};

} // namespace
} // namespace kernelc::shader

const kernelc::Target &kernelc::glslTarget() {
  static const shader::GLSLTarget target;
  return target;
}
