#include "kernelc/IR/ModuleInfo.h"

#include "llvm/Support/JSON.h"

using namespace mlir;
namespace json = llvm::json;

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

static json::Value toJsonValue(Attribute attribute) {
  auto text = [](StringRef bytes) {
    return json::isUTF8(bytes) ? bytes.str() : json::fixUTF8(bytes);
  };
  if (auto flag = dyn_cast<BoolAttr>(attribute))
    return flag.getValue();
  if (auto integer = dyn_cast<IntegerAttr>(attribute))
    return integer.getValue().sextOrTrunc(64).getSExtValue();
  if (auto string = dyn_cast<StringAttr>(attribute))
    return text(string);
  if (auto array = dyn_cast<ArrayAttr>(attribute))
    return json::Array(llvm::map_range(array, toJsonValue));
  if (auto dictionary = dyn_cast<DictionaryAttr>(attribute)) {
    json::Object object;
    for (NamedAttribute entry : dictionary)
      object[text(entry.getName())] = toJsonValue(entry.getValue());
    return object;
  }
  return nullptr;
}

std::string toJson(Attribute attribute) { return llvm::formatv("{0}", toJsonValue(attribute)); }

static Attribute fromJsonValue(mlir::Builder &builder, const json::Value &value) {
  if (std::optional<bool> flag = value.getAsBoolean())
    return builder.getBoolAttr(*flag);
  if (std::optional<int64_t> integer = value.getAsInteger())
    return builder.getI64IntegerAttr(*integer);
  if (std::optional<StringRef> string = value.getAsString())
    return builder.getStringAttr(*string);
  if (const json::Array *array = value.getAsArray())
    return builder.getArrayAttr(llvm::map_to_vector(
        *array, [&](const json::Value &element) { return fromJsonValue(builder, element); }));
  if (const json::Object *object = value.getAsObject()) {
    SmallVector<NamedAttribute> entries;
    for (const auto &[key, element] : *object)
      entries.push_back(builder.getNamedAttr(key, fromJsonValue(builder, element)));
    return builder.getDictionaryAttr(entries);
  }
  return builder.getUnitAttr();
}

static DictionaryAttr fromJson(MLIRContext *context, StringRef text) {
  mlir::Builder builder(context);
  return cast<DictionaryAttr>(fromJsonValue(builder, llvm::cantFail(json::parse(text))));
}

Signature signatureOf(kc::KernelOp kernel) {
  return Signature::fromJson(toJson(kernel.getSignature())).value_or(Signature());
}

DictionaryAttr toAttribute(MLIRContext *context, const Signature &signature) {
  return fromJson(context, signature.toJson());
}

Layout layoutOf(kc::KernelOp kernel) {
  if (!kernel.getLayoutAttr())
    return {};
  return Layout::fromJson(toJson(kernel.getLayoutAttr())).value_or(Layout());
}

void setLayout(kc::KernelOp kernel, const Layout &layout) {
  kernel.setLayoutAttr(fromJson(kernel.getContext(), layout.toJson()));
}

static constexpr std::pair<llvm::StringLiteral, std::uint32_t Limits::*> kLimits[] = {
    {"groupSize", &Limits::groupSize}, {"sharedBytes", &Limits::sharedBytes},
    {"buffers", &Limits::buffers},     {"bindingAlignment", &Limits::bindingAlignment},
    {"simdBytes", &Limits::simdBytes}, {"nesting", &Limits::nesting},
};

Capabilities capabilitiesOf(ModuleOp module) {
  Capabilities capabilities;
  if (auto features = module->getAttrOfType<StringAttr>("kc.features"))
    for (StringRef feature : llvm::split(features.getValue(), ' '))
      if (std::optional<Capability> known = findCapability(feature))
        capabilities.features.insert(*known);
  if (auto limits = module->getAttrOfType<DictionaryAttr>("kc.limits"))
    for (auto [name, member] : kLimits)
      if (auto limit = limits.getAs<IntegerAttr>(name))
        capabilities.limits.*member = limit.getValue().getZExtValue();
  return capabilities;
}

void setCapabilities(ModuleOp module, const Capabilities &capabilities) {
  mlir::Builder builder(module);
  std::string names;
  for (const Capability &capability : capabilities.features)
    names += (names.empty() ? "" : " ") + nameOf(capability);
  module->setAttr("kc.features", builder.getStringAttr(names));
  SmallVector<NamedAttribute> limits;
  for (auto [name, member] : kLimits)
    limits.emplace_back(name, builder.getI64IntegerAttr(capabilities.limits.*member));
  module->setAttr("kc.limits", builder.getDictionaryAttr(limits));
}

Specialization specializationOf(ModuleOp module) {
  Specialization specialization;
  specialization.aligned = module->hasAttr("kc.aligned");
  if (auto aliases = module->getAttrOfType<ArrayAttr>("kc.aliases"))
    for (ArrayAttr pair : aliases.getAsRange<ArrayAttr>())
      specialization.aliases.push_back({uint32_t(cast<IntegerAttr>(pair[0]).getInt()),
                                        uint32_t(cast<IntegerAttr>(pair[1]).getInt())});
  return specialization;
}

void setSpecialization(ModuleOp module, const Specialization &specialization) {
  mlir::Builder builder(module);
  module->removeAttr("kc.aligned");
  if (specialization.aligned)
    module->setAttr("kc.aligned", builder.getUnitAttr());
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
