#include "Instructions.h"

namespace kernelc::shader {

bool InstructionKey::matches(kc::MathOp op) const {
  mlir::Type type = op.getInputs().front().getType();
  bool found = (type.isInteger(32) && (types & I32)) || (type.isInteger(64) && (types & I64)) ||
               (type.isF32() && (types & F32)) || (type.isF64() && (types & F64));
  return found && op.getKind() == kind;
}

void InstructionKey::addTo(Capabilities &capabilities) const {
  struct TypeName {
    TypeSet type;
    std::string_view name, feature;
  };
  static constexpr TypeName kTypes[] = {
      {I32, "i32", ""}, {I64, "i64", "int64"}, {F32, "f32", ""}, {F64, "f64", "f64"}};

  auto has = [&](std::string_view needed) { return needed.empty() || capabilities.has(needed); };
  bool isDefined = promise == Promise::Defined ||
                   (promise == Promise::Ieee && !capabilities.has("loose-floats"));
  for (const TypeName &candidate : kTypes) {
    if (!(types & candidate.type) || !has(candidate.feature) || !has(feature))
      continue;
    std::string name = (kc::stringifyMathKind(kind) + "." + candidate.name).str();
    capabilities.features.insert("raw." + name);
    if (isDefined)
      capabilities.features.insert(name);
  }
}

bool isSigned(kc::MathKind kind) { return kc::stringifyMathKind(kind).ends_with("_s"); }

void addExactConversions(Capabilities &capabilities) {
  if (capabilities.has("f64"))
    capabilities.features.insert({"convert.i32.f64", "convert.u32.f64"});
}

void loosenFloats(Capabilities &capabilities) {
  capabilities.remove("ieee");
  capabilities.features.insert("loose-floats");
}

} // namespace kernelc::shader
