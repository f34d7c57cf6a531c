#include "kernelc/Prelude/Prelude.h"

#include "kernelc/IR/RoutineLibrary.h"
#include "kernelc/IRGen/Instantiate.h"

namespace kernelc {

std::span<const EmbeddedFile> preludeFiles();

namespace {

const Source &source() {
  static const std::shared_ptr<const Source> parsed = Source::parseLibrary(preludeFiles());
  return *parsed;
}

class Prelude final : public RoutineLibrary {
public:
  explicit Prelude(mlir::Dialect *dialect) : RoutineLibrary(dialect) {}

  bool has(llvm::StringRef name) const override { return source().hasFunction(name); }

  Instance instantiate(mlir::ModuleOp module, llvm::StringRef name,
                       llvm::ArrayRef<Argument> arguments, kc::Mode mode,
                       const Capabilities &capabilities) override {
    return instantiateFunction(module, source(), name, arguments, mode, capabilities);
  }
};

} // namespace

void attachPrelude(kc::KCDialect &dialect) { dialect.addInterface<Prelude>(); }

} // namespace kernelc
