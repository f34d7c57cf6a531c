#include "Binaryen.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/Process.h"

#include <binaryen-c.h>
#include <dlfcn.h>

#include <mutex>

using namespace llvm;

namespace kernelc::codegen {
namespace {

void *library() {
  static void *const handle = dlopen("libbinaryen.so", RTLD_LAZY | RTLD_LOCAL);
  return handle;
}

// A function of Binaryen's C API. Those used here are in every version since 105.
#define BINARYEN(name)                                                                             \
  reinterpret_cast<decltype(&Binaryen##name)>(dlsym(library(), "Binaryen" #name))

/// Takes over what Binaryen allocated with malloc.
using Allocation = std::unique_ptr<char, decltype(&std::free)>;

BinaryenModuleRef read(std::string &bytes, BinaryenFeatures features) {
  // Later versions check features as they read.
  using ReadWithFeatures = BinaryenModuleRef (*)(char *, size_t, BinaryenFeatures);
  if (void *function = dlsym(library(), "BinaryenModuleReadWithFeatures"))
    return reinterpret_cast<ReadWithFeatures>(function)(bytes.data(), bytes.size(), features);
  BinaryenModuleRef module = BINARYEN(ModuleRead)(bytes.data(), bytes.size());
  BINARYEN(ModuleSetFeatures)(module, features);
  return module;
}

/// Binaryen's pool of threads would hang the child of a fork, and a module has too few functions to
/// gain from it. Only the environment can size the pool, at the time of its first use.
void startWithoutThreads() {
  constexpr const char *kVariable = "BINARYEN_CORES";
  const std::optional<std::string> before = sys::Process::GetEnv(kVariable);
  setenv(kVariable, "1", 1);
  BinaryenModuleRef empty = BINARYEN(ModuleCreate)();
  BINARYEN(ModuleValidate)(empty);
  BINARYEN(ModuleDispose)(empty);
  if (before)
    setenv(kVariable, before->c_str(), 1);
  else
    unsetenv(kVariable);
}

} // namespace

bool hasBinaryen() { return library() != nullptr; }

Expected<std::string> runBinaryen(std::string bytes, BinaryenOptions options) {
  if (!hasBinaryen())
    return createStringError("libbinaryen.so was not found; install Binaryen");
  static std::once_flag once;
  std::call_once(once, startWithoutThreads);
  // Its options are global.
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);

  BinaryenFeatures features = BINARYEN(FeatureBulkMemory)() | BINARYEN(FeatureMutableGlobals)() |
                              BINARYEN(FeatureNontrappingFPToInt)() | BINARYEN(FeatureSignExt)();
  if (options.simd)
    features |= BINARYEN(FeatureSIMD128)();
  if (options.threads)
    features |= BINARYEN(FeatureAtomics)();
  BinaryenModuleRef module = read(bytes, features);
  const scope_exit dispose([&] { BINARYEN(ModuleDispose)(module); });

  // LLVM has optimised already. These clean up after its register allocation and after the linker.
  std::array passes = {"remove-unused-names",
                       "remove-unused-brs",
                       "optimize-instructions",
                       "simplify-locals-nostructure",
                       "vacuum",
                       "coalesce-locals",
                       "reorder-locals",
                       "merge-blocks",
                       "remove-unused-module-elements"};
  BINARYEN(ModuleRunPasses)(module, passes.data(), passes.size());
  if (!BINARYEN(ModuleValidate)(module))
    return createStringError("Binaryen finds the module invalid");

  if (options.asText) {
    BINARYEN(SetColorsEnabled)(false);
    return std::string(Allocation(BINARYEN(ModuleAllocateAndWriteText)(module), std::free).get());
  }
  const BinaryenModuleAllocateAndWriteResult written =
      BINARYEN(ModuleAllocateAndWrite)(module, nullptr);
  const Allocation binary(static_cast<char *>(written.binary), std::free);
  return std::string(binary.get(), written.binaryBytes);
}

} // namespace kernelc::codegen
