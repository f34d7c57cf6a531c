// Plugs the compiler into the runtime.

#include "Modules.h"
#include "kernelc/CodeGen/Target.h"
#include "kernelc/Interpreter/Interpreter.h"

namespace kernelc {
namespace {

std::shared_ptr<const Module> load(std::string_view text, const std::string &name,
                                   const Options &options) {
  return name.ends_with(".mlir") ? driver::loadIR(text, name, options)
                                 : driver::loadSource(text, name, options);
}

} // namespace

const Compiler *linkedCompiler() {
  static const Compiler compiler = [] {
    Compiler result{.load = load, .reference = &kReferenceDriver};
    for (const Target *target : allTargets())
      result.targets.push_back(target->name().str());
    return result;
  }();
  return &compiler;
}

} // namespace kernelc
