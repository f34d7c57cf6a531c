#include "kernelc/Sema/Source.h"

namespace kernelc {

using namespace syntax;

static std::uint32_t literalLanesOf(const Expr &type) {
  bool isVector = type.kind == Expr::Kind::Name && type.name == "vec" && type.operands.size() == 2;
  std::uint32_t lanes = 0;
  if (!isVector || type[1].kind != Expr::Kind::Integer || type[1].name.getAsInteger(10, lanes))
    return 0;
  return lanes;
}

static KernelDeclaration describe(const Decl &kernel, const sema::Names &names) {
  using Generic = KernelDeclaration::Generic;
  KernelDeclaration info{.name = kernel.name.str(), .isImported = kernel.range.file != 0};
  info.isRecipe = kernel.isRecipe;
  for (const Binding &generic : kernel.generics) {
    Generic::Kind kind = Generic::Kind::Type;
    if (generic.type)
      kind = generic.type->kind == Expr::Kind::FunctionType ? Generic::Kind::Function
                                                            : Generic::Kind::Constant;
    info.generics.push_back(
        {generic.name.str(), kind, generic.defaultValue ? oneLine(*generic.defaultValue) : ""});
  }
  for (const Binding &parameter : kernel.parameters) {
    const Expr &type = *parameter.type;
    Parameter::Kind kind = Parameter::Kind::Value;
    if (type.kind == Expr::Kind::MutableBufferType || type.kind == Expr::Kind::MutableTensorType)
      kind = Parameter::Kind::MutableBuffer;
    else if (type.kind == Expr::Kind::BufferType || names.isTensorType(type))
      kind = Parameter::Kind::Buffer;
    const Expr &element = kind == Parameter::Kind::Value ? type : *type.operands.back();
    info.parameters.push_back(
        {parameter.name.str(), kind, element.text.str(), literalLanesOf(element)});
    KernelDeclaration::Pattern &pattern = info.parameters.back();
    if (names.isTensorType(type))
      for (const Expr *size : type.operands.drop_back())
        pattern.shape.push_back(oneLine(*size));
    if (parameter.defaultValue)
      pattern.defaultValue = oneLine(*parameter.defaultValue);
  }
  return info;
}

std::shared_ptr<const Source> Source::parse(SourceFile file, const Imports &imports) {
  return std::make_shared<const Source>(syntax::parse(std::move(file), imports));
}

std::shared_ptr<const Source> Source::parseLibrary(std::span<const EmbeddedFile> files) {
  return std::make_shared<const Source>(syntax::parseLibrary(files));
}

Source::Source(std::unique_ptr<Unit> parsed)
    : tree(std::move(parsed)), topLevel(*tree, tree->errors), meanings(resolveNames(topLevel)) {
  for (const FileSyntax &file : tree->syntax)
    for (const Decl *decl : file.declarations)
      if (!decl->isBroken && !decl->isInternal &&
          topLevel.find(decl->name, Decl::Kind::Kernel) == decl)
        launchable.push_back(describe(*decl, meanings));
}

bool Source::hasFunction(std::string_view name) const {
  return topLevel.find(name, Decl::Kind::Function) != nullptr;
}

bool Source::hasConstant(std::string_view name) const {
  return llvm::any_of(topLevel.lookup(name, /*file=*/0), [](const Decl *decl) {
    return decl->kind == Decl::Kind::Const || decl->kind == Decl::Kind::Alias;
  });
}

} // namespace kernelc
