// Parses a file and, breadth first, everything that it imports.

#include "Parser.h"

#include "llvm/ADT/StringMap.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"

namespace kernelc {

using namespace frontend;
namespace path = llvm::sys::path;

namespace {

std::string joined(StringRef folder, StringRef name) {
  llvm::SmallString<128> result(folder);
  path::append(result, name);
  path::remove_dots(result, /*remove_dot_dot=*/true);
  return result.str().str();
}

/// Reads at most one byte past the limit, which is enough to refuse the file.
std::optional<std::string> readFromDisk(const std::string &name) {
  std::uint64_t size = 0;
  if (!llvm::sys::fs::is_regular_file(name) || llvm::sys::fs::file_size(name, size))
    return std::nullopt;
  auto buffer = llvm::MemoryBuffer::getFileSlice(name, std::min(size, kMaxSourceBytes + 1), 0,
                                                 /*IsVolatile=*/true);
  if (!buffer)
    return std::nullopt;
  return (*buffer)->getBuffer().str();
}

KernelDeclaration describe(const Decl &kernel) {
  using Generic = KernelDeclaration::Generic;
  KernelDeclaration info{.name = kernel.name.str(), .isImported = kernel.position.file != 0};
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
    if (type.kind == Expr::Kind::BufferType)
      kind = Parameter::Kind::Buffer;
    else if (type.kind == Expr::Kind::MutableBufferType)
      kind = Parameter::Kind::MutableBuffer;
    StringRef text = kind == Parameter::Kind::Value ? type.text : type[0].text;
    info.parameters.push_back({parameter.name.str(), kind, text.str()});
  }
  return info;
}

class Loader {
public:
  Loader(const Imports &imports, bool isLibrary) : imports(imports) {
    unit->isLibrary = isLibrary;
    unit->files.reserve(kMaxFiles);
  }

  void add(SourceFile file, const std::string &key, bool isStandard) {
    unsigned index = unit->files.size();
    totalBytes += file.text.size();
    if (totalBytes > kMaxSourceBytes) {
      errors.push_back({{index, 1, 1},
                        "the source and its imports are larger than the limit of " +
                            std::to_string(kMaxSourceBytes >> 20) + " MiB"});
      file.text.clear();
    }
    unit->files.push_back(std::move(file));
    unit->visible.emplace_back();
    standard[index] = isStandard;
    indices[key] = index;
  }

  std::shared_ptr<const Source> finish() {
    for (unsigned file = 0; file < unit->files.size(); ++file) {
      Parser parser(unit->files[file].text, file, unit->arena, errors);
      unit->syntax.push_back(parser.parseFile(unit->isLibrary));
      for (const Import &import : unit->syntax[file].imports)
        if (!unit->isLibrary && errors.size() < kMaxErrors)
          resolve(import);
      for (const Decl *decl : unit->syntax[file].declarations)
        declare(*decl);
    }
    // Warshall's transitive closure.
    for (unsigned middle = 0; middle < unit->files.size(); ++middle)
      for (std::bitset<kMaxFiles> &seen : unit->visible)
        if (seen[middle])
          seen |= unit->visible[middle];

    errors.resize(std::min<size_t>(errors.size(), kMaxErrors));
    llvm::sort(errors, [](const SyntaxError &a, const SyntaxError &b) {
      return std::tie(a.position, a.message) < std::tie(b.position, b.message);
    });
    for (const auto &[position, message] : errors)
      unit->errors += formatMessage(unit->files[position.file].name, position.line, position.column,
                                    "error", message, unit->files);
    return std::make_shared<const Source>(std::move(unit));
  }

private:
  void resolve(const Import &import) {
    unsigned importer = import.position.file;
    bool namesStandard = import.path.starts_with("std/");
    bool isStandard = namesStandard || standard[importer];
    SmallVector<StringRef> folders{""};
    if (!namesStandard && !path::is_absolute(import.path)) {
      folders.front() = path::parent_path(unit->files[importer].name);
      if (!isStandard)
        folders.append(imports.folders.begin(), imports.folders.end());
    }
    for (StringRef folder : folders)
      if (load(import, joined(folder, import.path), isStandard))
        return;
    std::string name = joined(folders.front(), import.path);
    errors.push_back(
        {import.position, isStandard ? missingStandard(name) : "cannot read '" + name + "'"});
  }

  /// Whether there is such a file.
  bool load(const Import &import, const std::string &name, bool isStandard) {
    // The main file may itself be at std/sort.kc on disk, and is not the standard file then.
    std::string key = isStandard ? "<" + name + ">" : name;
    if (!indices.contains(key)) {
      std::optional<std::string> text = isStandard     ? readStandard(name)
                                        : imports.read ? imports.read(name)
                                                       : readFromDisk(name);
      if (!text)
        return false;
      if (unit->files.size() == kMaxFiles) {
        errors.push_back(
            {import.position, "more files than the limit of " + std::to_string(kMaxFiles)});
        return true;
      }
      add({name, std::move(*text)}, key, isStandard);
    }
    unit->visible[import.position.file].set(indices[key]);
    return true;
  }

  static std::string standardName(StringRef name) {
    return name.starts_with("std/") ? name.str() : "std/" + name.str();
  }

  std::optional<std::string> readStandard(StringRef name) const {
    for (const EmbeddedFile &file : imports.standardFiles)
      if (standardName(file.name) == name)
        return std::string(file.contents);
    return std::nullopt;
  }

  std::string missingStandard(const std::string &name) const {
    std::string message = "there is no standard file '" + name + "'";
    for (const EmbeddedFile &file : imports.standardFiles)
      message +=
          (&file == imports.standardFiles.data() ? "; there are " : ", ") + standardName(file.name);
    return message;
  }

  void declare(const Decl &decl) {
    SmallVector<const Decl *, 1> &namesakes = unit->declarations[decl.name];
    const Decl *earlier = namesakes.empty() ? nullptr : namesakes.back();
    if (earlier && (earlier->position.file == decl.position.file || unit->isLibrary))
      return errors.push_back({decl.position, "'" + decl.name.str() + "' is already declared at " +
                                                  unit->files[earlier->position.file].name + ":" +
                                                  std::to_string(earlier->position.line)});
    namesakes.push_back(&decl);
    if (decl.kind == Decl::Kind::Kernel && !decl.isInternal && unit->findKernel(decl.name) == &decl)
      unit->kernels.push_back(describe(decl));
  }

  const Imports &imports;
  std::unique_ptr<Unit> unit = std::make_unique<Unit>();
  std::vector<SyntaxError> errors;
  llvm::StringMap<unsigned> indices;
  std::bitset<kMaxFiles> standard;
  std::uint64_t totalBytes = 0;
};

const Decl *findDeclaration(const Unit &unit, StringRef name, Decl::Kind kind) {
  auto namesakes = unit.declarations.find(name);
  if (namesakes != unit.declarations.end())
    for (const Decl *decl : namesakes->second)
      if (decl->kind == kind)
        return decl;
  return nullptr;
}

} // namespace

SmallVector<const Decl *, 1> Unit::lookup(StringRef name, std::uint32_t file) const {
  SmallVector<const Decl *, 1> found;
  auto namesakes = declarations.find(name);
  if (namesakes == declarations.end())
    return found;
  for (const Decl *decl : namesakes->second) {
    if (decl->position.file == file)
      return {decl};
    if (isLibrary || visible[file][decl->position.file])
      found.push_back(decl);
  }
  return found;
}

const Decl *Unit::findKernel(StringRef name) const {
  return findDeclaration(*this, name, Decl::Kind::Kernel);
}

std::shared_ptr<const Source> Source::parse(SourceFile file, const Imports &imports) {
  Loader loader(imports, /*isLibrary=*/false);
  std::string key = joined("", file.name);
  loader.add(std::move(file), key, /*isStandard=*/false);
  return loader.finish();
}

std::shared_ptr<const Source> Source::parseLibrary(std::span<const EmbeddedFile> files) {
  assert(files.size() <= kMaxFiles);
  Imports none;
  Loader loader(none, /*isLibrary=*/true);
  for (const EmbeddedFile &file : files)
    loader.add({std::string(file.name), std::string(file.contents)}, std::string(file.name), false);
  return loader.finish();
}

Source::Source(std::unique_ptr<Unit> unit) : contents(std::move(unit)) {}
Source::~Source() = default;

const std::string &Source::errors() const { return contents->errors; }
std::span<const SourceFile> Source::files() const { return contents->files; }
std::span<const KernelDeclaration> Source::kernels() const { return contents->kernels; }

bool Source::hasFunction(std::string_view name) const {
  return findDeclaration(*contents, name, Decl::Kind::Function) != nullptr;
}

bool Source::hasConstant(std::string_view name) const {
  return llvm::any_of(contents->lookup(name, /*file=*/0), [](const Decl *decl) {
    return decl->kind == Decl::Kind::Const || decl->kind == Decl::Kind::Alias;
  });
}

} // namespace kernelc
