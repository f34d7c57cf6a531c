#include "kernelc/IR/ModuleInfo.h"

#include "llvm/Support/JSON.h"

using namespace mlir;

namespace kernelc {

std::unique_ptr<MLIRContext> createContext() {
  auto context = std::make_unique<MLIRContext>(MLIRContext::Threading::DISABLED);
  context->loadDialect<kc::KCDialect>();
  context->printOpOnDiagnostic(false);
  return context;
}

kc::KernelOp kernelOf(ModuleOp module) {
  auto kernels = module.getOps<kc::KernelOp>();
  return kernels.empty() ? kc::KernelOp() : *kernels.begin();
}

const Signature &signatureOf(kc::KernelOp kernel) { return kernel.getSignature().getValue(); }

const Layout &layoutOf(kc::KernelOp kernel) {
  static const Layout kDefault;
  kc::LayoutAttr layout = kernel.getLayoutAttr();
  return layout ? layout.getValue() : kDefault;
}

void setLayout(kc::KernelOp kernel, Layout layout) {
  kernel.setLayoutAttr(kc::LayoutAttr::get(kernel.getContext(), std::move(layout)));
}

const Capabilities &capabilitiesOf(ModuleOp module) {
  static const Capabilities kNone;
  auto target = module->getAttrOfType<kc::TargetAttr>(kTargetAttr);
  return target ? target.getValue() : kNone;
}

void setCapabilities(ModuleOp module, Capabilities capabilities) {
  capabilities.target.clear();
  capabilities.arch.clear();
  module->setAttr(kTargetAttr, kc::TargetAttr::get(module.getContext(), std::move(capabilities)));
}

LogicalResult addFeatures(Capabilities &capabilities, StringRef names,
                          function_ref<InFlightDiagnostic()> emitError) {
  for (StringRef name : llvm::split(names, ' ')) {
    if (std::optional<Capability> known = findCapability(name))
      capabilities.features.insert(*known);
    else if (!name.empty())
      return emitError() << "there is no capability '" << name << "'";
  }
  return success();
}

Specialization specializationOf(ModuleOp module) {
  Specialization specialization;
  specialization.aligned = module->hasAttr("kc.aligned");
  specialization.isSmall = module->hasAttr("kc.small");
  specialization.hasShortRows = module->hasAttr("kc.short_rows");
  if (auto forms = module->getAttrOfType<DenseI8ArrayAttr>("kc.forms"))
    for (int8_t form : forms.asArrayRef())
      specialization.forms.push_back(TensorForm(form));
  if (auto aliases = module->getAttrOfType<ArrayAttr>("kc.aliases"))
    for (ArrayAttr pair : aliases.getAsRange<ArrayAttr>())
      specialization.aliases.push_back({uint32_t(cast<IntegerAttr>(pair[0]).getInt()),
                                        uint32_t(cast<IntegerAttr>(pair[1]).getInt())});
  return specialization;
}

void setSpecialization(ModuleOp module, const Specialization &specialization) {
  mlir::Builder builder(module);
  auto setIf = [&](bool holds, StringRef name, Attribute value) {
    module->removeAttr(name);
    if (holds)
      module->setAttr(name, value);
  };
  setIf(specialization.aligned, "kc.aligned", builder.getUnitAttr());
  setIf(specialization.isSmall, "kc.small", builder.getUnitAttr());
  setIf(specialization.hasShortRows, "kc.short_rows", builder.getUnitAttr());
  setIf(!specialization.forms.empty(), "kc.forms",
        builder.getDenseI8ArrayAttr(llvm::map_to_vector(
            specialization.forms, [](TensorForm form) { return int8_t(form); })));
  SmallVector<Attribute> aliases;
  for (auto [reader, writer] : specialization.aliases)
    aliases.push_back(builder.getI64ArrayAttr({reader, writer}));
  module->setAttr("kc.aliases", builder.getArrayAttr(aliases));
}

StringRef nameOf(Value value) {
  auto named = dyn_cast<NameLoc>(value.getLoc());
  return named ? named.getName().getValue() : StringRef();
}

void setName(Value value, StringRef name) {
  Location place = value.getLoc();
  if (auto named = dyn_cast<NameLoc>(place))
    place = named.getChildLoc();
  value.setLoc(name.empty() ? place
                            : NameLoc::get(StringAttr::get(value.getContext(), name), place));
}

std::string withValidUTF8(StringRef text) {
  return llvm::json::isUTF8(text) ? text.str() : llvm::json::fixUTF8(text);
}

Type typeOf(MLIRContext *context, Scalar scalar) {
  switch (scalar) {
  case Scalar::Bool:
    return IntegerType::get(context, 1);
  case Scalar::F4E2M1:
    return Float4E2M1FNType::get(context);
  case Scalar::F8E8M0:
    return Float8E8M0FNUType::get(context);
  case Scalar::F8E4M3:
    return Float8E4M3FNType::get(context);
  case Scalar::F8E5M2:
    return Float8E5M2Type::get(context);
  case Scalar::F16:
    return Float16Type::get(context);
  case Scalar::BF16:
    return BFloat16Type::get(context);
  case Scalar::F32:
    return Float32Type::get(context);
  case Scalar::F64:
    return Float64Type::get(context);
  default:
    return IntegerType::get(context, infoOf(scalar).bits);
  }
}

Scalar scalarOf(Type type, bool isSigned) {
  type = getElementTypeOrSelf(type);
  for (const ScalarInfo &info : allScalars())
    if (typeOf(type.getContext(), info.scalar) == type &&
        (info.isFloat() || info.scalar == Scalar::Bool || info.isSigned == isSigned))
      return info.scalar;
  llvm_unreachable("the verifier admits no other type");
}

} // namespace kernelc
