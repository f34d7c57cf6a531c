// A module of IR, as `--emit ir` prints it or another compiler writes it. It holds one instance.

#include "CompiledInstance.h"
#include "Modules.h"
#include "kernelc/ABI/Spelling.h"

#include "mlir/Parser/Parser.h"

namespace kernelc::driver {
namespace {

constexpr size_t kMaxBytes = size_t{256} << 20;
/// MLIR's parser recurses, and has no limit of its own.
constexpr unsigned kMaxNesting = 600;

mlir::LogicalResult checkLimits(mlir::MLIRContext &context, const SourceFile &file) {
  unsigned line = 1;
  size_t lineStart = 0;
  auto errorAt = [&](size_t offset) {
    return mlir::emitError(
        mlir::FileLineColLoc::get(&context, file.name, line, offset - lineStart + 1));
  };
  if (file.text.size() > kMaxBytes)
    return errorAt(0) << "the IR is larger than the limit of " << (kMaxBytes >> 20) << " MiB";
  if (llvm::StringRef(file.text).starts_with("ML\xefR"))
    return errorAt(0) << "this is MLIR bytecode, and only text can be read";

  enum class In : uint8_t { Code, String, Comment } state = In::Code;
  unsigned depth = 0;
  for (size_t offset = 0; offset < file.text.size(); ++offset) {
    const char c = file.text[offset];
    if (c == '\n') {
      state = In::Code;
      ++line;
      lineStart = offset + 1;
    } else if (state == In::String) {
      offset += c == '\\' ? 1 : 0;
      state = c == '"' ? In::Code : state;
    } else if (state == In::Comment) {
      continue;
    } else if (c == '"') {
      state = In::String;
    } else if (c == '/' && file.text[offset + 1] == '/') {
      state = In::Comment;
    } else if (c == '-' && file.text[offset + 1] == '>') {
      ++offset;
    } else if (llvm::StringRef("([{<").contains(c) && ++depth > kMaxNesting) {
      return errorAt(offset) << "brackets nest deeper than the limit of " << kMaxNesting;
    } else if (llvm::StringRef(")]}>").contains(c) && depth > 0) {
      --depth;
    }
  }
  return mlir::success();
}

mlir::OwningOpRef<mlir::ModuleOp> parse(mlir::MLIRContext &context, const SourceFile &file) {
  if (mlir::failed(checkLimits(context, file)))
    return nullptr;
  auto module =
      mlir::parseSourceString<mlir::ModuleOp>(file.text, mlir::ParserConfig(&context), file.name);
  if (!module)
    return nullptr;
  if (const mlir::Attribute version = (*module)->removeAttr(kVersionAttribute)) {
    auto number = llvm::dyn_cast<mlir::IntegerAttr>(version);
    if (!number || number.getValue().getLimitedValue() > kIRVersion) {
      mlir::emitError(mlir::FileLineColLoc::get(&context, file.name, 1, 1))
          << "this IR is from a newer kernelc: it has version " << version << ", and this reads "
          << kIRVersion;
      return nullptr;
    }
  }
  return mlir::succeeded(verifyInput(*module)) ? std::move(module) : nullptr;
}

class IRModule final : public Module {
public:
  IRModule(SourceFile contents, const Options &options) : cache(options) {
    auto file = std::make_shared<const SourceFile>(std::move(contents));
    origin.files = {file.get(), 1};
    origin.key.add("ir").add(file->name).add(file->text);
    origin.build = [file](DiagnosticLog &log, const Capabilities &capabilities) {
      mlir::OwningOpRef<mlir::ModuleOp> module = parse(log.context(), *file);
      if (module)
        setCapabilities(*module, capabilities);
      return module;
    };
    kernels = {describeKernel(createInstance(origin, cache, options)->signature)};
  }

  /// The IR has fixed the generic arguments and the mode.
  std::shared_ptr<const Instance> instantiate(const KernelInfo &, const Options &options,
                                              std::span<const DataType *const>) const override {
    return createInstance(origin, cache, options);
  }

private:
  Origin origin;
  Cache cache;
};

} // namespace

std::shared_ptr<const Module> loadIR(std::string_view text, const std::string &name,
                                     const Options &options) {
  llvm::StringRef contents = text;
  contents.consume_front("\xef\xbb\xbf");
  return std::make_shared<IRModule>(SourceFile{name, contents.str()}, options);
}

} // namespace kernelc::driver
