#include "Instructions.h"

#include "kernelc/IR/Instructions.h"

namespace kernelc::shader {

bool InstructionKey::matches(kc::MathOp op) const {
  mlir::Type type = op.getInputs().front().getType();
  bool found = (type.isInteger(32) && (types & I32)) || (type.isInteger(64) && (types & I64)) ||
               (type.isF32() && (types & F32)) || (type.isF64() && (types & F64));
  return found && op.getKind() == kind;
}

void InstructionKey::addTo(Capabilities &capabilities) const {
  struct Candidate {
    TypeSet type;
    Scalar lane;
    std::optional<Feature> feature;
  };
  static constexpr Candidate kTypes[] = {{I32, Scalar::I32},
                                         {I64, Scalar::I64, Feature::Int64},
                                         {F32, Scalar::F32},
                                         {F64, Scalar::F64, Feature::F64}};

  auto has = [&](std::optional<Feature> needed) { return !needed || capabilities.has(*needed); };
  bool isDefined = promise == Promise::Defined ||
                   (promise == Promise::Ieee && !capabilities.has(Feature::LooseFloats));
  MathOperation operation = operationOf(kind);
  for (const Candidate &candidate : kTypes) {
    if (!(types & candidate.type) || !has(candidate.feature) || !has(feature))
      continue;
    capabilities.features.insert(
        MathInstruction{.operation = operation, .lane = candidate.lane, .isRaw = true});
    if (isDefined)
      capabilities.features.insert(MathInstruction{operation, candidate.lane});
  }
}

void addExactConversions(Capabilities &capabilities) {
  if (capabilities.has(Feature::F64))
    capabilities.features.insert(
        {Conversion{Scalar::I32, Scalar::F64}, Conversion{Scalar::U32, Scalar::F64}});
}

void loosenFloats(Capabilities &capabilities) {
  capabilities.remove(Feature::Ieee);
  capabilities.features.insert(Feature::LooseFloats);
}

} // namespace kernelc::shader
