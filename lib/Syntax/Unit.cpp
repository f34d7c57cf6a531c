// Parses a file and, breadth first, everything that it imports.

#include "kernelc/Syntax/Unit.h"

#include "Parser.h"

#include "llvm/ADT/StringMap.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"

namespace kernelc::syntax {

namespace path = llvm::sys::path;

namespace {

std::string joined(StringRef folder, StringRef name) {
  llvm::SmallString<128> result;
  path::append(result, folder, name);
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
      isTooLarge[index] = true;
    }
    unit->files.push_back(std::move(file));
    unit->visible.emplace_back();
    standard[index] = isStandard;
    indices[key] = index;
  }

  std::unique_ptr<Unit> finish() {
    for (unsigned file = 0; file < unit->files.size(); ++file) {
      Parser parser(unit->files[file].text, file, unit->arena, errors);
      unit->syntax.push_back(parser.parseFile(unit->isLibrary));
      for (Import &import : unit->syntax[file].imports)
        if (!unit->isLibrary && (errors.size() >= kMaxErrors || !resolve(import)))
          unit->syntax[file].isIncomplete = true;
      unit->syntax[file].isIncomplete |= isTooLarge[file];
    }
    // Warshall's transitive closure.
    for (unsigned middle = 0; middle < unit->files.size(); ++middle)
      for (std::bitset<kMaxFiles> &seen : unit->visible)
        if (seen[middle])
          seen |= unit->visible[middle];

    errors.resize(std::min<size_t>(errors.size(), kMaxErrors));
    unit->errors = std::move(errors);
    return std::move(unit);
  }

private:
  /// Whether the file is now in the unit.
  bool resolve(Import &import) {
    unsigned importer = import.range.file;
    bool namesStandard = import.path.starts_with("std/");
    bool isStandard = namesStandard || standard[importer];
    SmallVector<StringRef> folders{""};
    if (!namesStandard && !path::is_absolute(import.path)) {
      folders.front() = path::parent_path(unit->files[importer].name);
      if (!isStandard)
        folders.append(imports.folders.begin(), imports.folders.end());
    }
    size_t errorCount = errors.size();
    for (StringRef folder : folders)
      if (load(import, joined(folder, import.path), isStandard))
        return errors.size() == errorCount;
    std::string name = joined(folders.front(), import.path);
    errors.push_back(
        {import.range, isStandard ? missingStandard(name) : "cannot read '" + name + "'"});
    return false;
  }

  /// Whether there is such a file.
  bool load(Import &import, const std::string &name, bool isStandard) {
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
            {import.range, "more files than the limit of " + std::to_string(kMaxFiles)});
        return true;
      }
      add({name, std::move(*text)}, key, isStandard);
    }
    import.file = indices[key];
    if (import.name.empty())
      unit->visible[import.range.file].set(import.file);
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

  const Imports &imports;
  std::unique_ptr<Unit> unit = std::make_unique<Unit>();
  std::vector<Diagnostic> errors;
  llvm::StringMap<unsigned> indices;
  std::bitset<kMaxFiles> standard;
  std::bitset<kMaxFiles> isTooLarge;
  std::uint64_t totalBytes = 0;
};

} // namespace

std::unique_ptr<Unit> parse(SourceFile file, const Imports &imports) {
  Loader loader(imports, /*isLibrary=*/false);
  std::string key = joined("", file.name);
  loader.add(std::move(file), key, /*isStandard=*/false);
  return loader.finish();
}

std::unique_ptr<Unit> parseLibrary(std::span<const EmbeddedFile> files) {
  assert(files.size() <= kMaxFiles);
  Imports none;
  Loader loader(none, /*isLibrary=*/true);
  for (const EmbeddedFile &file : files)
    loader.add({std::string(file.name), std::string(file.contents)}, std::string(file.name), false);
  return loader.finish();
}

const Expr *parseArgument(StringRef text, ArrayRef<Import> imports, Arena &arena,
                          std::vector<Diagnostic> &errors) {
  const Expr *argument = Parser(text, Range::kNoFile, arena, errors).parseArgument(imports);
  return errors.empty() ? argument : nullptr;
}

} // namespace kernelc::syntax
