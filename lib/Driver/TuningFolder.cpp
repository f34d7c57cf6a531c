#include "TuningFolder.h"

#include "DiskCache.h"
#include "kernelc/ABI/Error.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/SHA256.h"

#include <nlohmann/json.hpp>

#include <fcntl.h>
#include <unistd.h>

namespace fs = llvm::sys::fs;

namespace kernelc::driver {
namespace {

using Json = nlohmann::ordered_json;

constexpr uint64_t kVersion = 1;

/// SHA-256 of a list of strings, each written as its length in decimal, a colon and its bytes.
class Digest {
public:
  Digest &add(llvm::StringRef text) {
    hash.update(std::to_string(text.size()) + ":");
    hash.update(text);
    return *this;
  }
  Digest &addCount(size_t count) { return add(std::to_string(count)); }

  std::string finish() { return llvm::toHex(hash.final(), /*LowerCase=*/true); }

private:
  llvm::SHA256 hash;
};

std::string nameOf(const std::string &source, const TuningKey &key) {
  Digest digest;
  digest.add(source).add(key.kernel).addCount(key.parameters.size());
  for (const std::string &type : key.parameters)
    digest.add(type);
  digest.addCount(key.arguments.size());
  for (const auto &[name, value] : key.arguments)
    digest.add(name).add(value);
  digest.add(key.mode).add(key.target).add(key.description).add(key.arch);
  digest.addCount(key.without.size());
  for (const std::string &feature : key.without)
    digest.add(feature);
  return digest.finish();
}

/// Each shape has a file of its own, so that searches at the same time need no lock.
std::string suffixOf(const std::optional<TuningShape> &shape) {
  if (!shape)
    return "";
  Digest digest;
  for (const std::vector<int64_t> *numbers : {&shape->sizes, &shape->details}) {
    digest.addCount(numbers->size());
    for (const int64_t number : *numbers)
      digest.add(std::to_string(number));
  }
  return "-" + digest.finish();
}

/// Whether there is nothing but imports of standard files, and line comments.
bool onlyImportsStandard(llvm::StringRef text) {
  while (!(text = text.ltrim()).empty()) {
    if (text.starts_with("//")) {
      text = text.split('\n').second;
      continue;
    }
    if (!text.consume_front("import") || !(text = text.ltrim()).consume_front("\"std/"))
      return false;
    text = text.split('"').second.ltrim();
    if (!text.consume_front(";"))
      return false;
  }
  return true;
}

[[noreturn]] void refuse(const std::string &path, const std::string &problem) {
  throw Error(KC_ERROR_FILE, "'" + path + "' " + problem);
}

void checkEnabled(const std::string &folder) {
  if (folder.empty())
    throw Error(KC_ERROR_UNSUPPORTED, "the cache on disk is off");
}

void checkPrivate(const std::string &folder) {
  if (!isPrivate(folder))
    refuse(folder, "is not trusted: anyone may write to it, or it belongs to another user");
}

/// Nothing if there is no such file, and no object if it is corrupt. Refuses a file that may hold a
/// result which this release cannot read, so that it is neither misread nor replaced.
std::optional<Json> readResult(const std::string &path) {
  if (!fs::is_regular_file(path))
    return std::nullopt;
  auto file = llvm::MemoryBuffer::getFile(path, /*IsText=*/false, /*RequiresNullTerminator=*/true,
                                          /*IsVolatile=*/true);
  if (!file)
    refuse(path, "cannot be read: " + file.getError().message());
  Json json = Json::parse((*file)->getBufferStart(), (*file)->getBufferEnd(), nullptr,
                          /*allow_exceptions=*/false);
  if (auto version = json.find("version");
      version != json.end() && version->is_number_unsigned() && *version > kVersion)
    refuse(path, "has version " + version->dump() + ", and is from a newer release of kernelc");
  return json;
}

bool readIntegers(const Json &json, const char *member, std::vector<int64_t> &numbers) {
  const auto list = json.find(member);
  if (list == json.end() || !list->is_array() ||
      !llvm::all_of(*list, [](const Json &item) { return item.is_number_integer(); }))
    return false;
  list->get_to(numbers);
  return true;
}

std::optional<TuningResult> resultOf(const Json &json, const std::string &name) {
  auto has = [&](const char *member, const Json &value) {
    return json.contains(member) && json[member] == value;
  };
  // The name inside shows up a result that has been copied over another.
  if (!has("version", kVersion) || !has("key", name) || !json.contains("constants") ||
      !json["constants"].is_object())
    return std::nullopt;
  TuningResult result;
  for (const auto &[constant, value] : json["constants"].items()) {
    if (!value.is_string())
      return std::nullopt;
    result.constants[constant] = value.get<std::string>();
  }
  if (auto tolerance = json.find("tolerance"); tolerance != json.end()) {
    if (!tolerance->is_number() || *tolerance < 0)
      return std::nullopt;
    result.tolerance = tolerance->get<double>();
  }
  if (const size_t dash = name.find('-'); dash != std::string::npos) {
    TuningShape &shape = result.shape.emplace();
    if (!readIntegers(json, "sizes", shape.sizes) ||
        !readIntegers(json, "details", shape.details) || suffixOf(shape) != name.substr(dash))
      return std::nullopt;
  }
  return result;
}

/// Readers see the old file or the new one, also after a crash: a search is costly to repeat.
void replaceFile(const std::string &path, const std::string &contents) {
  std::string temporary = path + ".XXXXXX";
  const int file = mkostemp(temporary.data(), O_CLOEXEC);
  if (file < 0)
    refuse(path, "cannot be written: " + llvm::errnoAsErrorCode().message());
  std::error_code error;
  if (!writeAll(file, contents) || fsync(file) != 0)
    error = llvm::errnoAsErrorCode();
  close(file);
  if (!error)
    error = fs::rename(temporary, path);
  if (error) {
    unlink(temporary.c_str());
    refuse(path, "cannot be written: " + error.message());
  }
}

} // namespace

bool isStandard(const SourceFile &import, std::span<const EmbeddedFile> standardFiles) {
  auto isThisFile = [&](const EmbeddedFile &standard) { return standard.contents == import.text; };
  return import.name.starts_with("std/") && llvm::any_of(standardFiles, isThisFile);
}

TuningFolder::TuningFolder(const std::string &root, std::span<const SourceFile> files,
                           std::span<const EmbeddedFile> standardFiles)
    : folder(root.empty() ? "" : root + "/tuned"), files(files), standardFiles(standardFiles) {}

std::string TuningFolder::sourceName() const {
  // Every way of reaching a standard kernel shares its results.
  if (onlyImportsStandard(files.front().text))
    return "std";
  Digest digest;
  for (const SourceFile &file : files)
    if (&file == files.data() || !isStandard(file, standardFiles))
      digest.add(file.text);
  return digest.finish();
}

std::vector<std::string> TuningFolder::pathsFor(const TuningKey &key) const {
  std::vector<std::string> paths;
  if (folder.empty() || !fs::exists(folder))
    return paths;
  const std::string start = folder + "/" + nameOf(sourceName(), key);
  std::error_code error;
  for (fs::directory_iterator file(folder, error), end; !error && file != end;
       file.increment(error))
    if (file->path().starts_with(start) && file->path().ends_with(".json"))
      paths.push_back(file->path());
  if (error)
    refuse(folder, "cannot be read: " + error.message());
  if (!paths.empty())
    checkPrivate(folder);
  llvm::sort(paths);
  return paths;
}

TuningStore::Found TuningFolder::find(const TuningKey &key) const {
  Found found;
  for (const std::string &path : pathsFor(key)) {
    try {
      const std::optional<Json> json = readResult(path);
      std::optional<TuningResult> result =
          json ? resultOf(*json, llvm::sys::path::stem(path).str()) : std::nullopt;
      if (!result)
        refuse(path, "is corrupt");
      found.results.push_back(std::move(*result));
    } catch (const Error &error) {
      found.faults.emplace_back(error.what());
    }
  }
  return found;
}

void TuningFolder::forget(const TuningKey &key) const {
  checkEnabled(folder);
  const std::vector<std::string> paths = pathsFor(key);
  // What a newer release has stored stops us here.
  for (const std::string &path : paths)
    readResult(path);
  for (const std::string &path : paths)
    if (const std::error_code error = fs::remove(path))
      refuse(path, "cannot be removed: " + error.message());
}

void TuningFolder::store(const TuningKey &key, const TuningResult &result) const {
  checkEnabled(folder);
  const std::string source = sourceName();
  const std::string name = nameOf(source, key) + suffixOf(result.shape);
  const std::string path = folder + "/" + name + ".json";
  if (const auto error = fs::create_directories(folder, /*IgnoreExisting=*/true, fs::owner_all))
    refuse(folder, "cannot be created: " + error.message());
  checkPrivate(folder);
  // What a newer release has stored stops us here.
  readResult(path);

  Json json = {{"version", kVersion},
               {"key", name},
               {"source", source},
               {"kernel", key.kernel},
               {"parameters", key.parameters},
               {"arguments", key.arguments},
               {"mode", key.mode},
               {"target", key.target},
               {"description", key.description},
               {"arch", key.arch},
               {"without", key.without},
               {"constants", result.constants}};
  if (result.tolerance)
    json["tolerance"] = *result.tolerance;
  if (result.shape) {
    json["sizes"] = result.shape->sizes;
    json["details"] = result.shape->details;
  }
  replaceFile(path, json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n");
}

} // namespace kernelc::driver
