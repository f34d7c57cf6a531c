// A module of .kc source.

#include "CompiledInstance.h"
#include "Modules.h"
#include "SourceInstances.h"
#include "TuningFolder.h"

namespace kernelc {

/// The build makes this from lib/Std.
std::span<const EmbeddedFile> stdFiles();

namespace driver {
namespace {

class SourceModule final : public Module {
public:
  SourceModule(std::shared_ptr<const Source> parsed, const Options &options)
      : source(std::move(parsed)), cache(options),
        tuningFolder(cache.folder(), source->files(), stdFiles()) {
    // Names count too: they end up in the messages of `assert`.
    key.add("source").add(source->files().size());
    for (const SourceFile &file : source->files())
      key.add(file.name).add(file.text);
    for (const SourceFile &file : source->files().subspan(1))
      if (!isStandard(file, stdFiles()))
        importPaths.push_back(file.name);

    const CacheKey listKey = CacheKey(key).add("kernels").add(options.definitions);
    // A file that could not be read, or was too large, leaves no mark on the key.
    std::shared_ptr<const Bundle> list = source->errors().empty() ? cache.find(listKey) : nullptr;
    if (!list)
      list = cache.insert(listKey, checkAndList(options));
    for (const Bundle::Kernel &kernel : list->kernels)
      kernels.push_back(kernel.info);
  }

  std::shared_ptr<const Instance>
  instantiate(const KernelInfo &kernel, const Options &options,
              std::span<const DataType *const> types) const override {
    checkDefinitions(options);
    KernelRequest request{.kernel = kernel.name, .definitions = options.definitions};
    for (auto [parameter, type] : llvm::zip(kernel.parameters, types))
      request.argumentTypes.push_back(type && !parameter.type ? std::optional(*type)
                                                              : std::nullopt);
    auto declaration = std::ranges::find(source->kernels(), kernel.name, &KernelDeclaration::name);
    const SourceContext context{source, key, cache, options};
    return declaration->isRecipe ? createRecipe(context, request) : createKernel(context, request);
  }

  bool hasConstant(std::string_view name) const override { return source->hasConstant(name); }
  const TuningStore *tunings() const override { return &tuningFolder; }

private:
  /// A definition may be meant for another kernel of the module, but not for none.
  void checkDefinitions(const Options &options) const {
    llvm::StringSet<> generics;
    for (const KernelInfo &kernel : kernels)
      for (const KernelInfo::Generic &generic : kernel.generics)
        generics.insert(generic.name);
    for (const auto &[name, value] : options.definitions)
      if (!generics.contains(name) && !source->hasConstant(name))
        throw Error(KC_ERROR_ARGUMENT,
                    llvm::formatv("cannot define '{0}': '{1}' has no generic parameter or constant "
                                  "of that name",
                                  name, source->files().front().name));
  }

  Bundle checkAndList(const Options &options) const {
    Session session(source->files());
    // One that names a generic parameter may not suit the constant of the same name.
    std::map<std::string, std::string> definitions = options.definitions;
    for (const KernelDeclaration &declaration : source->kernels())
      for (const KernelDeclaration::Generic &generic : declaration.generics)
        definitions.erase(generic.name);
    if (!checkSource(session.log(), *source, definitions, neutralCapabilities()))
      session.fail(KC_ERROR_SOURCE);

    // A file with no kernels of its own offers those that it imports.
    const bool hasOwn = !source->kernels().empty() && !source->kernels().front().isImported;
    Bundle list;
    for (const KernelDeclaration &declaration : source->kernels())
      if (!hasOwn || !declaration.isImported)
        list.kernels.push_back({.info = describe(session, declaration, options)});
    return list;
  }

  KernelInfo describe(Session &session, const KernelDeclaration &declaration,
                      const Options &options) const {
    KernelInfo info{.name = declaration.name};
    KernelRequest request{.kernel = declaration.name, .definitions = options.definitions};
    for (const KernelDeclaration::Generic &generic : declaration.generics) {
      info.generics.push_back({generic.name, generic.defaultValue});
      // A kernel's own options may give it another value.
      request.definitions.erase(generic.name);
    }
    // A fault in a generic kernel is reported when it is instantiated.
    const auto types = parameterTypes(session.log(), *source, request, /*useDefaults=*/false);
    for (auto [index, parameter] : llvm::enumerate(declaration.parameters))
      info.parameters.push_back({parameter.name, parameter.kind, parameter.type,
                                 types ? (*types)[index] : std::nullopt, parameter.lanes,
                                 parameter.shape, parameter.defaultValue});
    return info;
  }

  std::shared_ptr<const Source> source;
  Cache cache;
  TuningFolder tuningFolder;
  CacheKey key;
};

} // namespace

std::shared_ptr<const Module> loadSource(std::string_view text, const std::string &name,
                                         const Options &options) {
  Imports imports;
  imports.standardFiles = stdFiles();
  imports.folders = options.includeFolders;
  if (!options.fileImports)
    imports.read = [](const std::string &) { return std::optional<std::string>(); };
  std::shared_ptr<const Source> source = Source::parse({name, std::string(text)}, imports);
  return std::make_shared<SourceModule>(std::move(source), options);
}

} // namespace driver
} // namespace kernelc
