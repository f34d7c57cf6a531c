// A libFuzzer target for the parser and the checker. Whatever they accept must be valid IR, and
// whatever they refuse must come with a message. docs/internals/frontend.md says how to run it.

#include "kernelc/IR/ModuleInfo.h"
#include "kernelc/IRGen/Instantiate.h"

#include "mlir/IR/Verifier.h"

using namespace kernelc;

// LLVM's allocators poison their memory only where they are instrumented, so they must not at all.
// NOLINTNEXTLINE(bugprone-reserved-identifier)
extern "C" [[gnu::visibility("default")]] const char *__asan_default_options() {
  return "allow_user_poisoning=0";
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t *data, std::size_t size) {
  // Generated text must not choose files to open. Every import is this one.
  Imports imports{.read = [](const std::string &) { return "const IMPORTED = 1;"; }};
  auto source = Source::parse({"fuzz.kc", std::string(data, data + size)}, imports);
  std::unique_ptr<mlir::MLIRContext> context = createContext();
  // What survives a syntax error is still checked.
  if (!source->errors().empty()) {
    DiagnosticLog log(*context, source->files());
    if (checkSource(log, *source, {}, Capabilities()) || log.errors().empty())
      llvm::report_fatal_error("a syntax error was not reported");
    return 0;
  }

  for (const KernelDeclaration &kernel : source->kernels()) {
    DiagnosticLog log(*context, source->files());
    mlir::OwningOpRef module = instantiateKernel(log, *source, {.kernel = kernel.name},
                                                 FloatMode::Precise, Capabilities());
    bool isSound = module ? mlir::succeeded(mlir::verify(*module)) &&
                                mlir::succeeded(verifyInput(*module)) && log.errors().empty()
                          : !log.errors().empty();
    if (!isSound)
      llvm::report_fatal_error("invalid IR, or a failure without a message\n" +
                               llvm::Twine(log.errors()));
  }
  return 0;
}
