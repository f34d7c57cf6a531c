// The dialect's attributes, and their text. Only printing and parsing IR come here: passes read
// the structs that the attributes hold.
//
// A signature or a layout is written as builtin attributes, in the shape that it has in a bundle's
// index. As there, a missing key keeps the field's default and an unknown one is ignored.

#include "Attributes.h"

#include "kernelc/ABI/Fields.h"
#include "kernelc/IR/ModuleInfo.h"

#include "mlir/IR/DialectImplementation.h"

using namespace mlir;

namespace kernelc {

// A context holds only a few of each, so these need not look at every field.
static llvm::hash_code hash_value(const Signature &signature) {
  return llvm::hash_value(signature.instance);
}
static llvm::hash_code hash_value(const Layout &layout) {
  return llvm::hash_combine(layout.words.size(), layout.tensors.size(), layout.threads);
}
static llvm::hash_code hash_value(const Capabilities &capabilities) {
  return llvm::hash_combine(capabilities.limits.sharedBytes, capabilities.limits.simdBytes);
}

} // namespace kernelc

#define GET_ATTRDEF_CLASSES
#include "kernelc/IR/Attributes.cpp.inc"

namespace kernelc::kc {
namespace {

using namespace fields;

/// Null for an empty optional.
template <class T>
Attribute write(mlir::Builder &b, const T &value) {
  if constexpr (std::is_same_v<T, bool>) {
    return b.getBoolAttr(value);
  } else if constexpr (std::is_integral_v<T>) {
    return b.getI64IntegerAttr(value);
  } else if constexpr (std::is_same_v<T, std::string>) {
    return b.getStringAttr(value);
  } else if constexpr (std::is_same_v<T, DataType>) {
    return b.getStringAttr(value.str());
  } else if constexpr (std::is_enum_v<T>) {
    return b.getStringAttr(namesOf(value)[static_cast<size_t>(value)]);
  } else if constexpr (std::is_same_v<T, LaunchExpr>) {
    if (value.op == LaunchOp::Const)
      return isExactInJavaScript(value.value) ? write(b, value.value)
                                              : write(b, std::to_string(value.value));
    SmallVector<Attribute> parts = {write(b, value.op)};
    if (storesValue(value.op))
      parts.push_back(write(b, value.value));
    for (const LaunchExpr &operand : value.operands)
      parts.push_back(write(b, operand));
    return b.getArrayAttr(parts);
  } else if constexpr (Optional<T>) {
    return value ? write(b, *value) : Attribute();
  } else if constexpr (List<T>) {
    SmallVector<Attribute> elements;
    for (const auto &element : value)
      elements.push_back(write(b, element));
    return b.getArrayAttr(elements);
  } else {
    SmallVector<NamedAttribute> entries;
    visitFields(value, [&](const char *name, const auto &field) {
      if (Attribute written = write(b, field))
        entries.emplace_back(name, written);
    });
    return b.getDictionaryAttr(entries);
  }
}

/// Each `read` returns false if the attribute is not a value of that type.
class Reader {
public:
  template <class T>
  bool read(Attribute attribute, T &value) {
    if constexpr (std::is_enum_v<T>) {
      std::string word;
      std::vector<std::string_view> names = namesOf(value);
      size_t index = read(attribute, word) ? llvm::find(names, word) - names.begin() : names.size();
      value = static_cast<T>(index);
      return index < names.size();
    } else if constexpr (Optional<T>) {
      return read(attribute, value.emplace());
    } else if constexpr (List<T>) {
      auto list = dyn_cast<ArrayAttr>(attribute);
      if constexpr (requires { value.resize(0); })
        value.resize(list ? list.size() : 0);
      bool isValid = list && list.size() == value.size();
      for (size_t index = 0; isValid && index < value.size(); ++index)
        isValid = read(list[index], value[index]);
      return isValid;
    } else {
      auto dictionary = dyn_cast<DictionaryAttr>(attribute);
      bool isValid = dictionary != nullptr;
      visitFields(value, [&](const char *name, auto &field) {
        Attribute entry = isValid ? dictionary.get(name) : nullptr;
        if (!entry || isa<UnitAttr>(entry) || read(entry, field))
          return;
        isValid = false;
        badKey = badKey.empty() ? name : badKey;
      });
      return isValid;
    }
  }

  bool read(Attribute attribute, bool &value) {
    auto flag = dyn_cast<BoolAttr>(attribute);
    value = flag && flag.getValue();
    return flag != nullptr;
  }

  bool read(Attribute attribute, int64_t &value) {
    auto integer = dyn_cast<IntegerAttr>(attribute);
    if (!integer || isa<BoolAttr>(attribute) || !integer.getValue().isSignedIntN(64))
      return false;
    value = integer.getValue().getSExtValue();
    return true;
  }

  bool read(Attribute attribute, uint32_t &value) {
    int64_t wide = 0;
    bool isValid = read(attribute, wide) && llvm::isUInt<32>(wide);
    value = uint32_t(wide);
    return isValid;
  }

  bool read(Attribute attribute, std::string &value) {
    auto text = dyn_cast<StringAttr>(attribute);
    value = text ? withValidUTF8(text) : "";
    return text != nullptr;
  }

  bool read(Attribute attribute, DataType &type) {
    std::string text;
    std::optional<DataType> parsed = read(attribute, text) ? DataType::parse(text) : std::nullopt;
    type = parsed.value_or(DataType());
    return parsed.has_value();
  }

  bool read(Attribute attribute, LaunchExpr &expr, unsigned depth = 0) {
    expr.op = LaunchOp::Const;
    if (auto digits = dyn_cast<StringAttr>(attribute))
      return !digits.getValue().getAsInteger(10, expr.value);
    auto list = dyn_cast<ArrayAttr>(attribute);
    if (!list)
      return read(attribute, expr.value);
    ArrayRef<Attribute> parts = list.getValue();
    if (parts.size() < 2 || depth >= kMaxExpressionDepth || !read(parts.consume_front(), expr.op))
      return false;
    uint32_t parameter = 0;
    if (storesValue(expr.op) && !read(parts.consume_front(), parameter))
      return false;
    expr.value = parameter;
    return llvm::all_of(
        parts, [&](Attribute part) { return read(part, expr.operands.emplace_back(), depth + 1); });
  }

  /// The innermost key whose value could not be read.
  StringRef badKey;
};

/// Null after an error.
template <class Attr>
Attr fromDictionary(AsmParser &parser, DictionaryAttr dictionary) {
  std::remove_cvref_t<decltype(Attr().getValue())> value;
  if (Reader reader; !reader.read(dictionary, value)) {
    parser.emitError(parser.getNameLoc(), "malformed ")
        << Attr::getMnemonic() << ": '" << reader.badKey << "' cannot have that value";
    return {};
  }
  if constexpr (std::is_same_v<Attr, SignatureAttr>)
    if (value.instance.empty())
      value.instance = value.name;
  return Attr::get(parser.getContext(), std::move(value));
}

template <class Attr>
Attribute toDictionary(Attr attribute) {
  mlir::Builder b(attribute.getContext());
  return write(b, attribute.getValue());
}

/// `<{…}>`, which only MLIR's generic form of a kernel shows.
template <class Attr>
Attribute parseStruct(AsmParser &parser) {
  DictionaryAttr dictionary;
  if (parser.parseLess() || parser.parseAttribute(dictionary) || parser.parseGreater())
    return {};
  return fromDictionary<Attr>(parser, dictionary);
}

template <class Attr>
ParseResult convertEntry(AsmParser &parser, NamedAttrList &attributes) {
  auto dictionary = dyn_cast_if_present<DictionaryAttr>(attributes.get(Attr::getMnemonic()));
  if (!dictionary)
    return success();
  Attr attribute = fromDictionary<Attr>(parser, dictionary);
  if (attribute)
    attributes.set(Attr::getMnemonic(), attribute);
  return success(attribute != nullptr);
}

constexpr std::pair<llvm::StringLiteral, uint32_t Limits::*> kLimits[] = {
    {"groupSize", &Limits::groupSize}, {"sharedBytes", &Limits::sharedBytes},
    {"buffers", &Limits::buffers},     {"bindingAlignment", &Limits::bindingAlignment},
    {"simdBytes", &Limits::simdBytes}, {"nesting", &Limits::nesting},
};

} // namespace

void KCDialect::registerAttributes() { addAttributes<SignatureAttr, LayoutAttr, TargetAttr>(); }

SmallVector<NamedAttribute> attributesAsText(KernelOp kernel) {
  SmallVector<NamedAttribute> attributes(kernel->getAttrs());
  for (NamedAttribute &entry : attributes)
    if (auto signature = dyn_cast<SignatureAttr>(entry.getValue()))
      entry.setValue(toDictionary(signature));
    else if (auto layout = dyn_cast<LayoutAttr>(entry.getValue()))
      entry.setValue(toDictionary(layout));
  return attributes;
}

ParseResult attributesFromText(AsmParser &parser, NamedAttrList &attributes) {
  return failure(convertEntry<SignatureAttr>(parser, attributes) ||
                 convertEntry<LayoutAttr>(parser, attributes));
}

Attribute SignatureAttr::parse(AsmParser &parser, Type) {
  return parseStruct<SignatureAttr>(parser);
}

void SignatureAttr::print(AsmPrinter &printer) const {
  printer << '<' << toDictionary(*this) << '>';
}

Attribute LayoutAttr::parse(AsmParser &parser, Type) { return parseStruct<LayoutAttr>(parser); }

void LayoutAttr::print(AsmPrinter &printer) const { printer << '<' << toDictionary(*this) << '>'; }

/// `<"feature feature …" {limit = number, …}>`, where the limits are optional.
Attribute TargetAttr::parse(AsmParser &parser, Type) {
  std::string features;
  NamedAttrList limits;
  if (parser.parseLess() || parser.parseString(&features) || parser.parseOptionalAttrDict(limits) ||
      parser.parseGreater())
    return {};
  Capabilities capabilities;
  if (failed(addFeatures(capabilities, features,
                         [&] { return parser.emitError(parser.getNameLoc()); })))
    return {};
  for (NamedAttribute limit : limits) {
    const auto *known =
        llvm::find_if(kLimits, [&](const auto &row) { return limit.getName() == row.first; });
    if (known == std::end(kLimits) ||
        !Reader().read(limit.getValue(), capabilities.limits.*known->second)) {
      parser.emitError(parser.getNameLoc(), "a target cannot have the limit ")
          << limit.getName() << " = " << limit.getValue();
      return {};
    }
  }
  return get(parser.getContext(), std::move(capabilities));
}

void TargetAttr::print(AsmPrinter &printer) const {
  printer << '<';
  printer.printString(llvm::join(getValue().features.names(), " "));
  printer << " {";
  llvm::interleaveComma(kLimits, printer, [&](const auto &row) {
    printer << row.first << " = " << getValue().limits.*row.second;
  });
  printer << "}>";
}

} // namespace kernelc::kc
