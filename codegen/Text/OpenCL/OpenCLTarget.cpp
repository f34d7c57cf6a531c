// OpenCL C 1.2. Each memory is declared as an array of the largest unit that all its addresses are
// multiples of, and a wider access casts the pointer.

#include "Common/LaunchComment.h"
#include "Targets.h"
#include "Text/Language.h"
#include "kernelc/IR/Builder.h"
#include "kernelc/IR/Properties.h"

#include "llvm/ADT/StringExtras.h"

#include <numeric>

using namespace mlir;
using llvm::formatv;

namespace kernelc::shader {
namespace {

using Kind = kc::MathKind;

// Division by zero is unspecified, and fmin and fmax may give either of two zeros.
constexpr Instruction kInstructions[] = {
    {{Kind::shl, Ints}, "<<"},
    {{Kind::shr_s, Ints}, ">>"},
    {{Kind::shr_u, Ints}, ">>"},
    {{Kind::rotl, Ints}, "rotate"},
    {{Kind::min_s, Ints}, "min"},
    {{Kind::min_u, Ints}, "min"},
    {{Kind::max_s, Ints}, "max"},
    {{Kind::max_u, Ints}, "max"},
    {{Kind::clz, Ints}, "clz"},
    {{Kind::popcount, Ints}, "popcount"},
    {{Kind::mul_hi_s, Ints}, "mul_hi"},
    {{Kind::mul_hi_u, Ints}, "mul_hi"},
    {{Kind::add_sat_s, I32}, "add_sat"},
    {{Kind::add_sat_u, I32}, "add_sat"},
    {{Kind::sub_sat_s, I32}, "sub_sat"},
    {{Kind::sub_sat_u, I32}, "sub_sat"},
    // NVIDIA's gives one fixed NaN, whatever the payload was.
    {{Kind::abs, Floats, Promise::Raw}, "fabs"},
    {{Kind::floor, Floats, Promise::Ieee}, "floor"},
    {{Kind::ceil, Floats, Promise::Ieee}, "ceil"},
    {{Kind::trunc, Floats, Promise::Ieee}, "trunc"},
    {{Kind::round, Floats, Promise::Ieee}, "rint"},
    {{Kind::fma, Floats, Promise::Ieee, Feature::Fma}, "fma"},
    {{Kind::min, Floats, Promise::Raw}, "fmin"},
    {{Kind::max, Floats, Promise::Raw}, "fmax"},
    {{Kind::mul_add, Floats, Promise::Raw}, "mad"},
    {{Kind::rsqrt, F32, Promise::Raw}, "native_rsqrt"},
    {{Kind::exp2, F32, Promise::Raw}, "native_exp2"},
    {{Kind::log2, F32, Promise::Raw}, "native_log2"},
    {{Kind::sin, F32, Promise::Raw}, "native_sin"},
    {{Kind::cos, F32, Promise::Raw}, "native_cos"},
    {{Kind::tanh, F32, Promise::Raw}, "tanh"},
};

constexpr Helper kHelpers[] = {
    {"f16_to_f32", R"(
float f16_to_f32(uint bits) {
  ushort stored = (ushort)bits;
  return vload_half(0, (const half *)&stored);
})"},
    {"f32_to_f16", R"(
uint f32_to_f16(float value) {
  ushort stored;
  vstore_half_rte(value, 0, (half *)&stored);
  return stored;
})"},
    // Only NVIDIA's driver reports `subgroups`. It has no built-ins for them, but takes inline PTX.
    {"warp_shuffle", R"(
uint warp_shuffle(uint value, uint lane) {
  __asm__ volatile("shfl.sync.idx.b32 %0, %0, %1, 31, -1;" : "+r"(value) : "r"(lane));
  return value;
})"},
    {"warp_shuffle_xor", R"(
uint warp_shuffle_xor(uint value, uint distance) {
  __asm__ volatile("shfl.sync.bfly.b32 %0, %0, %1, 31, -1;" : "+r"(value) : "r"(distance));
  return value;
})"},
    {"warp_ballot", R"(
uint warp_ballot(bool vote) {
  uint votes = vote;
  __asm__ volatile("{ .reg .pred p; setp.ne.u32 p, %0, 0; vote.sync.ballot.b32 %0, p, -1; }"
                   : "+r"(votes));
  return votes;
})"},
    {"device_fence", R"(
// mem_fence promises nothing beyond the group.
void device_fence(void) {
#if defined(__NV_CL_C_VERSION)
  __asm__ volatile("membar.gl;" ::: "memory");
#elif defined(__ATOMIC_SEQ_CST)
  __atomic_thread_fence(__ATOMIC_SEQ_CST);
#else
#error "fence() needs a compiler that can order memory across the device"
#endif
})"},
};

const Dictionary &dictionary() {
  static const Dictionary opencl = {
      ReservedNames({
          .words =
              // Keywords, types and predefined macros.
          "asm auto break case complex const constant continue default defined do else enum "
          "event_t extern false for generic global goto if imaginary inline intptr_t kernel "
          "kernel_exec linux local main ndrange_t pipe private ptrdiff_t queue_t read_only "
          "read_write register reserve_id_t restrict return sampler_t signed size_t sizeof "
          "static struct switch true typedef typeof uintptr_t uniform union unix unsigned "
          "vec_step void volatile while write_only clk_event_t any_uchar any_ushort any_uint "
          "any_ulong any_float any_double any_uint2 any_uint4 "
          // Built-in functions, some of which are macros.
          "abs abs_diff acos acosh acospi add_sat all any asin asinh asinpi atan atan2 atan2pi "
          "atanh atanpi barrier bitselect cbrt ceil clamp clz copysign cos cosh cospi cross "
          "ctz degrees distance dot erf erfc exp exp10 exp2 expm1 fabs fast_distance "
          "fast_length fast_normalize fdim floor fma fmax fmin fmod fract frexp hadd hypot "
          "ilogb isequal isfinite isgreater isgreaterequal isinf isless islessequal "
          "islessgreater isnan isnormal isnotequal isordered isunordered ldexp length lgamma "
          "lgamma_r log log10 log1p log2 logb mad mad24 mad_hi mad_sat max maxmag mem_fence "
          "memcpy memmove memset min minmag mix modf mul24 mul_hi nan nextafter normalize "
          "popcount pow pown powr prefetch printf radians read_mem_fence remainder remquo "
          "rhadd rint rootn rotate round rsqrt select shuffle shuffle2 sign signbit sin sincos "
          "sinh sinpi smoothstep sqrt step sub_sat tan tanh tanpi tgamma to_global to_local "
          "to_private trunc upsample wait_group_events write_mem_fence",
          .prefixes = "as_ async_work atom_ atomic_ cl_ CL_ CLK_ convert_ get_ half_ image1d "
                      "image2d image3d memory_order memory_scope native_ read_image sub_group_ "
                      "vload vstore work_group_ write_image",
          .types = "bool char uchar short ushort int uint long ulong half float double quad",
          .hasMacros = true,
      }),
      kInstructions, kHelpers,
      // Clang allows 256 brackets inside one another, of any kind.
      /*deepestNesting=*/220};
  return opencl;
}

class OpenCL final : public Language {
public:
  OpenCL(ModuleOp module, bool isIeee) : Language(module, shader::dictionary()) {
    if (isIeee && resources.hasF32Math)
      resources.features.insert(Feature::Ieee);
    for (auto &[value, memory] : resources.memories)
      memory.element = unitOf(memory);
  }

  std::string typeName(Type type, bool isSigned = false) override {
    if (isa<VectorType>(type))
      return formatv("uint{0}", laneCount(type));
    if (type.isInteger(1))
      return "bool";
    if (type.isF32() || type.isF64())
      return type.isF32() ? "float" : "double";
    return std::string(isSigned ? "" : "u") + (type.isInteger(64) ? "long" : "int");
  }

  Expr integerLiteral(uint64_t value, bool isWide) override {
    return integerDigits(value) + (isWide ? "ul" : "u");
  }
  Expr floatLiteral(const std::string &digits, bool isDouble) override {
    return digits + (isDouble ? "" : "f");
  }
  Expr cast(const Expr &value, Type to, bool isSigned = false) override {
    return unary("(" + typeName(to, isSigned) + ")", value);
  }
  Expr bitcast(const Expr &value, Type, Type to) override {
    return call("as_" + typeName(to), value);
  }
  Expr convertHalf(const Expr &value, bool toHalf) override {
    return invoke(toHalf ? "f32_to_f16" : "f16_to_f32", value);
  }
  Expr vector(Type type, ArrayRef<Expr> lanes) override {
    return {call("(" + typeName(type) + ")", lanes).text, Expr::Rank::Unary};
  }

  Expr word(unsigned index) override { return words[index]; }
  Expr id(kc::IdKind kind, unsigned dim) override {
    bool isGroup = kind == kc::IdKind::hw_group;
    Expr id = cast(call(isGroup ? "get_group_id" : "get_local_id", {std::to_string(dim)}), i32);
    if (kind == kc::IdKind::hw_lane || kind == kc::IdKind::hw_subgroup)
      return binary(id, kind == kc::IdKind::hw_lane ? "%" : "/", literal(i32, 32));
    return id;
  }

  Expr collective(kc::CollectiveKind kind, ArrayRef<Expr> inputs) override {
    using enum kc::CollectiveKind;
    return invoke(kind == ballot    ? "warp_ballot"
                  : kind == shuffle ? "warp_shuffle"
                                    : "warp_shuffle_xor",
                  inputs);
  }

  bool canRetype(const Memory &) const override { return true; }

  Expr load(kc::LoadOp op, Type type, ArrayRef<Expr> indices) override {
    Expr value = place(op, indices);
    return bitWidth(type) < 32 ? cast(value, i32) : value;
  }

  std::string store(kc::StoreOp op, Type type, ArrayRef<Expr> indices, const Expr &value) override {
    Expr stored = bitWidth(type) < 32 ? unary("(" + storedType(type) + ")", value) : value;
    return place(op, indices).text + " = " + stored.text;
  }

  /// OpenCL 1.2 has no atomic load or store.
  static StringRef atomicName(kc::AtomicKind kind) {
    switch (kind) {
    case kc::AtomicKind::load:
      return "add";
    case kc::AtomicKind::store:
    case kc::AtomicKind::exchange:
      return "xchg";
    case kc::AtomicKind::cas:
      return "cmpxchg";
    default:
      return kc::infoOf(kind).name;
    }
  }

  Expr atomic(kc::AtomicOp op, ArrayRef<Expr> indices, ArrayRef<Expr> inputs) override {
    const Memory &memory = resources.memoryOf(op);
    Type type = op.getType();
    kc::AtomicKind kind = op.getKind();
    bool isSigned = kind == kc::AtomicKind::min_s || kind == kc::AtomicKind::max_s;
    Expr pointer = binary(memory.name, "+",
                          {offsetOf(op, indices).within(Expr::Rank::Sum), Expr::Rank::Product});
    if (isSigned || type != memory.element || kind == kc::AtomicKind::load)
      pointer = unary(formatv("(volatile {0} {1} *)", spaceOf(memory), typeName(type, isSigned)),
                      pointer);
    if (kind == kc::AtomicKind::load && type == i32)
      return unary("*", pointer);

    SmallVector<Expr, 3> arguments = {pointer};
    for (const Expr &input : inputs)
      arguments.push_back(isSigned ? cast(input, type, true) : input);
    if (kind == kc::AtomicKind::load)
      arguments.push_back(literal(type, 0));
    Expr old = call((type == i32 ? "atomic_" : "atom_") + atomicName(kind), arguments);
    return isSigned && !op->use_empty() ? cast(old, type) : old;
  }

  std::vector<std::string> barrier(bool sharedOnly) override {
    return {sharedOnly ? "barrier(CLK_LOCAL_MEM_FENCE)"
                       : "barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)"};
  }
  std::string fence() override { return invoke("device_fence", {}).text; }

  std::string declareInFunction(const Memory &memory) override {
    if (memory.space == kc::Space::shared)
      return "local " + declareArray(memory);
    return memory.space == kc::Space::local ? declareArray(memory) : "";
  }

  std::string defineStruct(StringRef name, ArrayRef<Variable> fields) override {
    std::string text = "typedef struct {\n";
    for (const Variable &field : fields)
      text += "  " + field.type + " " + field.name + ";\n";
    return text + "} " + name.str() + ";\n";
  }

  Expr makeStruct(StringRef name, ArrayRef<Expr> fields) override {
    auto texts = llvm::map_range(fields, [](const Expr &field) { return field.text; });
    return {"(" + name.str() + "){" + llvm::join(texts, ", ") + "}", Expr::Rank::Primary};
  }

private:
  static StringRef spaceOf(const Memory &memory) {
    if (memory.isBuffer())
      return "global";
    if (memory.space == kc::Space::shared)
      return "local";
    return memory.space == kc::Space::table ? "constant" : "private";
  }

  Type unitOf(const Memory &memory) const {
    uint64_t bits = memory.space == kc::Space::table || memory.accesses.empty() ? 32 : 0;
    for (kc::AccessOpInterface access : memory.accesses) {
      bits = std::gcd(std::gcd(bits, bitWidth(access.getAccessType())), access.getOffset());
      for (int64_t stride : access.getStrides())
        bits = std::gcd(bits, uint64_t(std::abs(stride)));
    }
    if (!memory.types.empty() && bitWidth(memory.types.front()) == bits)
      return memory.types.front();
    return bits <= 32 ? IntegerType::get(i32.getContext(), bits) : vectorOf(i32, bits / 32);
  }

  std::string storedType(Type type) {
    if (bitWidth(type) < 32)
      return bitWidth(type) == 8 ? "uchar" : "ushort";
    return typeName(type);
  }

  /// An access's distance from the start of its memory, in the memory's elements.
  Expr offsetOf(kc::AccessOpInterface access, ArrayRef<Expr> indices) const {
    const Memory &memory = resources.memoryOf(access);
    int64_t unit = bitWidth(memory.element);
    uint64_t constant = access.getOffset() / unit;
    std::optional<Expr> sum;
    for (auto [index, stride] : llvm::zip_equal(indices, access.getStrides())) {
      int64_t factor = std::abs(stride) / unit;
      bool startsSum = !sum && (indices.size() > 1 || constant != 0);
      Expr term = index;
      // The terms of a buffer's address can pass 2^32.
      if (memory.isBuffer() && (factor != 1 || startsSum))
        term = unary("(size_t)", term);
      if (factor != 1)
        term = binary(term, "*", std::to_string(factor));
      if (sum)
        sum = binary(*sum, stride < 0 ? "-" : "+", term);
      else
        sum = stride < 0 ? unary("-", term) : term;
    }
    if (!sum)
      return std::to_string(constant);
    return constant == 0 ? *sum : binary(*sum, "+", std::to_string(constant));
  }

  Expr place(kc::AccessOpInterface access, ArrayRef<Expr> indices) {
    const Memory &memory = resources.memoryOf(access);
    Type type = access.getAccessType();
    Expr plain = element(memory.name, offsetOf(access, indices));
    // Without this C could assume that accesses of two types never meet.
    bool mayAlias = memory.types.size() > 1 && memory.isWritten;
    if (type == memory.element && !mayAlias)
      return plain;
    std::string name = storedType(type);
    if (mayAlias) {
      define("any_" + name, formatv("typedef {0} __attribute__((may_alias)) any_{0};", name));
      name = "any_" + name;
    }
    return unary(formatv("*({0}{1} {2} *)&", qualifierOf(memory), spaceOf(memory), name), plain);
  }

  StringRef qualifierOf(const Memory &memory) const {
    if (!memory.isBuffer())
      return "";
    if (!memory.isWritten)
      return "const ";
    // What another group wrote before its fence must not come from this one's cache.
    return resources.hasFence ? "volatile " : "";
  }

  std::string declareArray(const Memory &memory) {
    return formatv("{0} {1}[{2}] __attribute__((aligned(16)))", storedType(memory.element),
                   memory.name, memory.length());
  }

  std::string directives() const {
    std::string text;
    if (resources.needs(Feature::F64))
      text += "#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n";
    if (resources.needs(Feature::AtomicI64) || resources.needs(Feature::SharedAtomicI64))
      text += "#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable\n"
              "#pragma OPENCL EXTENSION cl_khr_int64_extended_atomics : enable\n";
    if (resources.hasStrictMath)
      text += "#pragma OPENCL FP_CONTRACT OFF\n";
    return text;
  }

  std::string assemble(const std::string &functions, const std::string &body) override {
    std::string tables;
    std::vector<std::string> parameters;
    for (const auto &[value, memory] : resources.memories) {
      if (memory.space == kc::Space::table)
        tables += "constant " + declareArray(memory) + " = {" +
                  tableElements(memory, memory.element) + "};\n";
      // `restrict` would let the compiler move an access across a barrier or fence.
      bool isRestricted = !memory.isWritten || !resources.ordersBuffers;
      if (memory.isBuffer())
        parameters.push_back(formatv("{0}global {1} *{2}{3}", qualifierOf(memory),
                                     storedType(memory.element), isRestricted ? "restrict " : "",
                                     memory.name));
    }
    for (const std::string &name : words)
      parameters.push_back("uint " + name);
    std::string main =
        formatv("__attribute__((reqd_work_group_size({0}, 1, 1)))\n{1} {{\n{2}}\n",
                resources.layout.threads, wrapList("kernel void " + entry, parameters), body);

    LaunchStyle style{"the first arguments", "the arguments after the buffers"};
    if (resources.needs(Feature::Ieee))
      style.notes.emplace_back(
          "Build with -cl-fp32-correctly-rounded-divide-sqrt, on a device that keeps subnormals.");
    return paragraphs(
        {launchComment(resources.kernel, style), directives(), tables, helpers, functions, main});
  }
};

class OpenCLTarget final : public Target {
public:
  StringRef name() const override { return "opencl"; }
  bool isText() const override { return true; }

  std::vector<Capabilities> profiles(StringRef arch) const override {
    Capabilities portable{
        .target = "opencl",
        .features = {Feature::Int8, Feature::Int16, Feature::Int64},
        .limits = {
            .groupSize = 1024, .sharedBytes = 49152, .buffers = 64, .bindingAlignment = 512}};
    Capabilities rich = portable;
    rich.features.insert({Feature::F64, Feature::Ieee, Feature::Fma, Feature::NativeConvert,
                          Feature::AtomicI64, Feature::SharedAtomicI64});
    portable.arch = "portable";
    return selectProfiles({rich, portable}, arch);
  }

  std::optional<Feature> driverFault() const override { return Feature::StraightBarriers; }

  void complete(Capabilities &capabilities) const override {
    for (const Feature feature : {Feature::AtomicAddF32, Feature::AtomicAddF64})
      capabilities.remove(feature);
    capabilities.features.insert({Feature::Pointers, Feature::Fence, Feature::ClosedArms});
    if (!capabilities.has(Feature::Ieee))
      loosenFloats(capabilities);
    // Every device has vload_half and vstore_half, but one that flushes may do so here too.
    if (capabilities.has(Feature::NativeConvert) && capabilities.has(Feature::Ieee))
      capabilities.features.insert({Conversion{Scalar::F16, Scalar::F32, Conversion::Form::Raw},
                                    Conversion{Scalar::F32, Scalar::F16, Conversion::Form::Raw}});
    dictionary().addTo(capabilities);
  }

  FailureOr<GeneratedCode> generate(ModuleOp module, const Capabilities &capabilities,
                                    OutputForm) const override {
    return OpenCL(module, capabilities.has(Feature::Ieee)).generate();
  }
};

} // namespace
} // namespace kernelc::shader

const kernelc::Target &kernelc::openclTarget() {
  static const shader::OpenCLTarget target;
  return target;
}
