// GLSL ES 3.00 vertex shaders, for WebGL 2. Buffers are integer textures, and a write is a point;
// docs/internals/raster.md describes the scheme.

#include "Common/LaunchComment.h"
#include "GLSLFamily.h"
#include "Targets.h"
#include "kernelc/IR/Builder.h"
#include "kernelc/Transforms/Raster.h"

using namespace mlir;
using llvm::formatv;

namespace kernelc::shader {
namespace {

constexpr Instruction kInstructions[] = {{{kc::MathKind::opaque, F32}, "opaque"}};

// Our own globals start with an underscore, which the namer gives to nothing of the user's.
constexpr Helper kHelpers[] = {
    {"opaque", R"(
// Changes nothing, but the driver cannot tell, so it cannot fuse or reorder what is on either side.
uniform uint _zero;
float opaque(float value) { return uintBitsToFloat(floatBitsToUint(value) ^ _zero); })"},
    {"pick", R"(
// `c ? a : b` without a branch.
uint pick(bool c, uint a, uint b) { return b ^ ((a ^ b) & (0u - uint(c))); }
bool pick(bool c, bool a, bool b) { return pick(c, uint(a), uint(b)) != 0u; }
float pick(bool c, float a, float b) { return mix(b, a, c); })"},
    {"read_word", R"(
uint read_word(highp usampler2D memory, uint index) {
  return texelFetch(memory, ivec2(index & ((1u << _row_bits) - 1u), index >> _row_bits), 0).x;
})"},
    {"write_unit", R"(
// Instance n draws the nth write that its thread makes to the binding `_target`.
int _writes;
void write_unit(uint binding, uint index, uint value) {
  if (binding != _target) { return; }
  if (_writes == gl_InstanceID + _first_write) {
    vec2 texel = vec2(index & ((1u << _row_bits) - 1u), index >> _row_bits);
    gl_Position = vec4((texel + 0.5) / _target_size * 2.0 - 1.0, 0.0, 1.0);
    _value = value;
  }
  _writes++;
})"},
};

constexpr StringLiteral kDrawInterface = R"(uniform uint _row_bits;
uniform uvec3 _first_group;
uniform uint _groups_in_row;
uniform uint _target;
uniform vec2 _target_size;
uniform int _first_write;
flat out uint _value;
)";

const Dictionary &dictionary() {
  static const std::vector<Instruction> instructions = glslInstructions(kInstructions);
  static const Dictionary webgl = {glslReservedNames(), instructions, kHelpers,
                                   // ANGLE allows 256 levels, and counts a statement and its block.
                                   /*deepestNesting=*/100};
  return webgl;
}

StringRef spellingOf(RasterOutput::Kind kind) {
  switch (kind) {
  case RasterOutput::Kind::Store:
    return "store";
  case RasterOutput::Kind::Add:
    return "add";
  case RasterOutput::Kind::AddFloat:
    return "add_float";
  case RasterOutput::Kind::AddExact:
    return "add_exact";
  }
  llvm_unreachable("not a kind of output");
}

class WebGL final : public GLSLFamily {
public:
  explicit WebGL(ModuleOp module) : GLSLFamily(module, shader::dictionary()) {}

  Expr branchlessSelect(const Expr &condition, const Expr &ifTrue, const Expr &ifFalse) override {
    return invoke("pick", {condition, ifTrue, ifFalse});
  }

  Expr opaque(const Expr &value) override { return invoke("opaque", value); }

  // The compiler folds a constant through its own floats, which need not keep every bit.
  Expr floatFromBits(uint64_t bits, Type type) override {
    return opaque(Language::floatFromBits(bits, type));
  }

  Expr id(kc::IdKind kind, unsigned dim) override {
    if (kind == kc::IdKind::hw_group)
      return member({"_group"}, StringRef("xyz").substr(dim, 1));
    return {"_thread"};
  }

  bool canRetype(const Memory &) const override { return false; }

  Expr load(kc::LoadOp op, Type type, ArrayRef<Expr> indices) override {
    const Memory &memory = resources.memoryOf(op);
    const Expr &index = indices.front();
    if (!memory.isBuffer())
      return partOf(elementOf(memory, type, index), memory, type, index);
    Expr start = element({"_starts"}, std::to_string(memory.binding));
    return invoke("read_word", {memory.name, binary(index, "+", start)});
  }

  std::string store(kc::StoreOp op, Type type, ArrayRef<Expr> indices, const Expr &value) override {
    const Memory &memory = resources.memoryOf(op);
    const Expr &index = indices.front();
    return partOf(elementOf(memory, type, index), memory, type, index).text + " = " + value.text;
  }

  Expr atomic(kc::AtomicOp op, ArrayRef<Expr> indices, ArrayRef<Expr> inputs) override {
    return invoke("write_unit",
                  {literal(i32, resources.memoryOf(op).binding), indices.front(), inputs.front()});
  }

  std::vector<std::string> barrier(bool) override { llvm_unreachable("checkRaster refuses it"); }

  std::string declareInFunction(const Memory &memory) override {
    return memory.space == kc::Space::local ? declareArray(memory) : "";
  }

private:
  std::string declareArray(const Memory &memory) {
    return formatv("{0} {1}[{2}]", typeName(memory.element), memory.name, memory.length());
  }

  /// For the runtime, which needs to know what to draw. Drivers ignore a pragma that is not theirs.
  std::string describeBindings() {
    std::string text;
    for (auto [binding, parameter] : llvm::enumerate(resources.layout.bindings)) {
      const Memory &memory = resources.memories.begin()[binding].second;
      RasterOutput output = rasterOutputOf(resources.kernel, parameter);
      text += formatv("#pragma kernelc_binding({0}, {1}, {2}, {3})\n", memory.name,
                      spellingOf(output.kind), output.unitBits, output.writes);
    }
    return text + formatv("#pragma kernelc_threads({0})\n", resources.layout.threads).str();
  }

  std::string declareGlobals() {
    std::string text;
    for (const auto &[value, memory] : resources.memories) {
      if (memory.isBuffer())
        text += "uniform highp usampler2D " + memory.name + ";\n";
      if (memory.space == kc::Space::table)
        text += formatv("const {0} = {1}[]({2});\n", declareArray(memory), typeName(memory.element),
                        tableElements(memory, memory.element));
    }
    if (!words.empty()) {
      text += "layout(std140) uniform Args {\n";
      for (const std::string &name : words)
        text += "  uint " + name + ";\n";
      text += "} " + wordBlock + ";\n";
    }
    if (!resources.layout.bindings.empty())
      text += formatv("uniform uint _starts[{0}];\n", resources.layout.bindings.size());
    return text;
  }

  std::string assemble(const std::string &functions, const std::string &body) override {
    std::string prologue = formatv(R"(  uint _thread = uint(gl_VertexID) % {0}u;
  uint _nth = uint(gl_VertexID) / {0}u;
  uvec3 _group = _first_group + uvec3(_nth % _groups_in_row, _nth / _groups_in_row, 0u);
  gl_Position = vec4(2.0, 2.0, 2.0, 1.0);
  gl_PointSize = 1.0;
  _value = 0u;
)",
                                   resources.layout.threads);
    if (isDefined("write_unit"))
      prologue += "  _writes = 0;\n";
    LaunchStyle style{"R32UI textures",
                      "the uniform block Args",
                      {"Each thread is a vertex; docs/internals/raster.md says how to draw them."}};
    return "#version 300 es\n" +
           paragraphs({launchComment(resources.kernel, style), describeBindings(), declareGlobals(),
                       kDrawInterface.str(), helpers, functions,
                       "void main() {\n" + prologue + "\n" + body + "}\n"});
  }
};

class WebGLTarget final : public Target {
public:
  StringRef name() const override { return "webgl"; }
  bool isText() const override { return true; }

  std::vector<Capabilities> profiles(StringRef arch) const override {
    if (!arch.empty())
      return {};
    return {
        {.target = "webgl",
         .limits = {.groupSize = 1024, .sharedBytes = 0, .buffers = 16, .bindingAlignment = 16}}};
  }

  void complete(Capabilities &capabilities) const override {
    capabilities.features = {Feature::Raster, Feature::LooseFloats, Feature::Contracts,
                             Feature::CostlyElse, Feature::BranchingSelect};
    dictionary().addTo(capabilities);
  }

  FailureOr<GeneratedCode> generate(ModuleOp module, const Capabilities &,
                                    OutputForm) const override {
    // ANGLE's limit on a private variable.
    if (failed(Resources(module).limitLocalArrays(16383, "WebGL")))
      return failure();
    FailureOr<GeneratedCode> result = WebGL(module).generate();
    auto adds = [](kc::AtomicOp op) {
      return op.getKind() == kc::AtomicKind::add ? WalkResult::interrupt() : WalkResult::advance();
    };
    if (succeeded(result) && module.walk(adds).wasInterrupted())
      result->features.emplace_back(Feature::FloatBlend);
    return result;
  }
};

} // namespace
} // namespace kernelc::shader

const kernelc::Target &kernelc::webglTarget() {
  static const shader::WebGLTarget target;
  return target;
}
