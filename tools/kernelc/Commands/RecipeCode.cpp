#include "RecipeCode.h"

#include "Data/Files.h"

#include <algorithm>
#include <cctype>
#include <filesystem>
#include <set>

namespace fs = std::filesystem;

namespace kernelc::cli {
namespace {

std::string extensionFor(const std::string &target, kc_output output) {
  struct Extensions {
    std::string_view target, code, assembly;
  };
  // Those of the others are their names.
  constexpr Extensions kExtensions[] = {
      {"opencl", "cl", "cl"},    {"spirv", "spv", "spvasm"}, {"glsl", "comp", "comp"},
      {"webgl", "vert", "vert"}, {"wasm", "wasm", "s"},      {"cpu", "o", "s"},
  };
  if (output == KC_OUTPUT_IR || output == KC_OUTPUT_LLVM)
    return output == KC_OUTPUT_IR ? "mlir" : "ll";
  const auto *known = std::ranges::find(kExtensions, target, &Extensions::target);
  if (known == std::end(kExtensions))
    return target;
  return std::string(output == KC_OUTPUT_ASSEMBLY ? known->assembly : known->code);
}

/// "scan_f32_256" for "scan<f32,256>": a name that any shell and file system takes.
std::string stemFor(std::string_view kernel) {
  constexpr std::size_t kMaxLength = 100;
  std::string stem;
  for (unsigned char letter : kernel.substr(0, kMaxLength)) {
    if (std::isalnum(letter))
      stem += static_cast<char>(std::tolower(letter));
    else if (!stem.ends_with('_'))
      stem += '_';
  }
  if (stem.size() > 1 && stem.ends_with('_'))
    stem.pop_back();
  return stem;
}

} // namespace

RecipeCode::RecipeCode(const Session &session, const RecipePlan &plan, const std::string &target,
                       kc_output output)
    : session(session), plan(plan.text) {
  std::set<std::string> stems;
  for (const auto &[name, kernel] : plan.kernels) {
    std::string stem = stemFor(name);
    for (int number = 2; !stems.insert(stem).second; ++number)
      stem = stemFor(name) + "_" + std::to_string(number);
    parts.push_back({name, stem + "." + extensionFor(target, output),
                     kernel.compile(target, output, session.options())});
  }
}

std::string RecipeCode::text() const {
  std::string text = plan;
  for (const Part &part : parts) {
    if (part.code.find('\0') != std::string::npos)
      throw Failure("this target's code is binary: add -o FOLDER, or --emit asm", kBadUsage);
    text += "\n// ==== " + part.name + " ====\n" + part.code;
  }
  return text;
}

void RecipeCode::writeTo(const std::string &folder) const {
  std::error_code error;
  if (pathExists(folder) && !fs::is_directory(folder, error))
    throw Failure("a recipe's kernels need a folder, and " + quote(folder) + " is not one",
                  kBadUsage);
  bool isNew = fs::create_directory(folder, error);
  if (error)
    throw Failure("cannot write " + quote(folder) + ": " + error.message());
  try {
    writeFiles(folder);
  } catch (...) {
    if (isNew)
      fs::remove(folder, error);
    throw;
  }
}

void RecipeCode::writeFiles(const std::string &folder) const {
  OutputFiles files;
  auto add = [&](const std::string &name, std::string_view contents) {
    std::string path = fs::path(folder) / name;
    session.checkOutput(path);
    files.add(path, contents);
  };
  std::string index;
  for (const Part &part : parts) {
    add(part.fileName, part.code);
    index += "// " + part.name + " is in " + part.fileName + "\n";
  }
  add("plan.txt", index + (index.empty() ? "" : "\n") + plan);
  files.commit();
}

} // namespace kernelc::cli
