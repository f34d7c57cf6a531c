// Which top-level declarations each file can see, and under which names.

#include "kernelc/Sema/Names.h"

namespace kernelc::sema {

Declarations::Declarations(const Unit &unit, std::vector<Diagnostic> &errors) : unit(unit) {
  auto refuse = [&](StringRef name, Range range, Range earlier) {
    if (errors.size() < kMaxErrors)
      errors.push_back({range, "'" + name.str() + "' is already declared at " +
                                   unit.files[earlier.file].name + ":" +
                                   std::to_string(earlier.line)});
  };
  for (const FileSyntax &file : unit.syntax) {
    for (const Import &import : file.imports) {
      if (import.name.empty())
        continue;
      auto [entry, isNew] = namedImports.try_emplace({import.name, import.range.file}, &import);
      if (!isNew)
        refuse(import.name, import.range, entry->second->range);
    }
    for (const Decl *decl : file.declarations) {
      if (const Import *import = findImport(decl->name, decl->range.file))
        refuse(decl->name, decl->range, import->range);
      SmallVector<const Decl *, 1> &namesakes = byName[decl->name];
      const Decl *earlier = namesakes.empty() ? nullptr : namesakes.back();
      if (!earlier || (earlier->range.file != decl->range.file && !unit.isLibrary))
        namesakes.push_back(decl);
      else
        refuse(decl->name, decl->range, earlier->range);
    }
  }
}

SmallVector<const Decl *, 1> Declarations::search(StringRef name, std::uint32_t file,
                                                  bool seesPrivate) const {
  std::uint32_t scope = file;
  if (auto [importName, rest] = name.split('.'); !rest.empty()) {
    const Import *import = findImport(importName, file);
    scope = import ? import->file : Range::kNoFile;
    name = rest;
  }
  SmallVector<const Decl *, 1> found;
  auto namesakes = byName.find(name);
  if (namesakes == byName.end() || scope == Range::kNoFile)
    return found;
  for (const Decl *decl : namesakes->second) {
    if (decl->isPrivate && decl->range.file != file && !seesPrivate)
      continue;
    if (decl->range.file == scope)
      return {decl};
    if (unit.isLibrary || unit.visible[scope][decl->range.file])
      found.push_back(decl);
  }
  return found;
}

SmallVector<const Decl *, 1> Declarations::lookup(StringRef name, std::uint32_t file) const {
  return search(name, file, /*seesPrivate=*/false);
}

const Decl *Declarations::lookupPrivate(StringRef name, std::uint32_t file) const {
  SmallVector<const Decl *, 1> found = search(name, file, /*seesPrivate=*/true);
  return found.empty() ? nullptr : found.front();
}

const Decl *Declarations::find(StringRef name, Decl::Kind kind) const {
  auto namesakes = byName.find(name);
  if (namesakes != byName.end())
    for (const Decl *decl : namesakes->second)
      if (decl->kind == kind && (unit.isLibrary || decl->range.file == 0 ||
                                 (!decl->isPrivate && unit.visible[0][decl->range.file])))
        return decl;
  return nullptr;
}

const Import *Declarations::findImport(StringRef name, std::uint32_t file) const {
  return namedImports.lookup({name, file});
}

std::string Declarations::nameInMainFile(const Decl &decl) const {
  auto means = [&](StringRef name) {
    SmallVector<const Decl *, 1> found = lookup(name, /*file=*/0);
    return found.size() == 1 && found.front() == &decl;
  };
  if (means(decl.name))
    return decl.name.str();
  for (const Import &import : unit.syntax.front().imports)
    if (std::string name = (import.name + "." + decl.name).str(); means(name))
      return name;
  return "";
}

} // namespace kernelc::sema
