// The enumerations of the kc dialect. The order of their cases means nothing: ask MathKinds.h or
// Properties.h what a case is like.

#ifndef KERNELC_ENUMS_TD
#define KERNELC_ENUMS_TD

include "mlir/IR/EnumAttr.td"

// Each case is spelled in C++ as it is in the IR's text.
class KC_Enum<string name, string summary, list<string> cases>
    : I32EnumAttr<name, summary,
                  !foreach(i, !range(cases), I32EnumAttrCase<cases[i], i>)> {
  let cppNamespace = "::kernelc::kc";
}

def KC_Space : KC_Enum<"Space", "kind of memory", [
  "input",    // A read-only buffer.
  "global",   // A mutable buffer.
  "shared",   // One copy per group.
  "local",    // One copy per work-item.
  "table",    // Constants.
  "argument"  // A struct or array that the launch passes by value.
]>;

def KC_Mode : KC_Enum<"Mode", "floating-point mode", ["fast", "precise", "exact"]>;

def KC_IdKind : KC_Enum<"IdKind", "position of a work-item", [
  // As the language defines them. local_index is local_id, flattened x first.
  "global_id", "global_size", "local_id", "group_id", "group_count", "local_index", "lane_id",
  "subgroup_id",
  // What the hardware supplies; code generators see only these. hw_group counts from the start of
  // the dispatch. The rest have one dimension.
  "hw_group", "hw_thread", "hw_lane", "hw_subgroup"
]>;

// The suffixes _s and _u give the signedness of integer operands.
def KC_MathKind : KC_Enum<"MathKind", "lane-wise operation", [
  "div_s", "div_u", "rem_s", "rem_u", "shl", "shr_s", "shr_u", "rotl", "rotr",
  "min_s", "min_u", "max_s", "max_u", "abs_s", "clz", "ctz", "popcount", "mul_hi_s", "mul_hi_u",
  "add_sat_s", "add_sat_u", "sub_sat_s", "sub_sat_u", "avg_round_s", "avg_round_u", "q15_mul",
  // These see each lane as packed parts. add_pairs extends and adds a lane's two halves; dot2 and
  // dot4 multiply the 16- or 8-bit parts of two 32-bit lanes and add the products, wrapping.
  "add_pairs_s", "add_pairs_u", "dot2_s", "dot4_s", "dot4_u",
  "add", "sub", "mul", "div", "rem", "neg", "abs", "copysign", "sqrt", "rsqrt", "fma", "mul_add",
  "min", "max", "minimum", "maximum", "pmin", "pmax", "floor", "ceil", "trunc", "round",
  "eq", "ne", "lt", "le", "isnan", "isinf",
  "ldexp", "exp", "exp2", "log", "log2", "pow", "sin", "cos", "tanh", "erf",
  "tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "log1p", "expm1", "hypot", "cbrt",
  "erfc", "sigmoid",
  // The identity, which a driver's optimiser must not see through.
  "opaque"
]>;

// min, max and addf are for floats.
def KC_AtomicKind : KC_Enum<"AtomicKind", "atomic operation", [
  "load", "store", "exchange", "cas", "add", "sub", "min_s", "min_u", "max_s", "max_u",
  "bit_and", "bit_or", "bit_xor", "addf", "min", "max"
]>;

def KC_CollectiveKind : KC_Enum<"CollectiveKind", "operation across work-items", [
  "sum", "min_s", "min_u", "max_s", "max_u", "min", "max", "scan", "any", "all", "ballot",
  "broadcast", "shuffle", "shuffle_xor", "shuffle_up", "shuffle_down"
]>;

def KC_Scope : KC_Enum<"Scope", "work-items that take part", ["subgroup", "group"]>;

def KC_FragmentRole : KC_Enum<"FragmentRole", "place in a product", ["left", "right", "sum"]>;

def KC_MaskKind : KC_Enum<"MaskKind", "reduction of a mask", ["any", "all", "bits"]>;

#endif
