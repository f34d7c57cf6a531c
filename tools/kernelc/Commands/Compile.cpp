// `kernelc compile`: one target's plain code of a kernel or a recipe, or a bundle.

#include "Data/Files.h"
#include "Declarations.h"
#include "PythonStub.h"
#include "RecipeCode.h"

#include <algorithm>

namespace kernelc::cli {
namespace {

/// The kernels and instances that the flags name.
std::vector<std::string> namedKernels(const Invocation &invocation) {
  std::vector<std::string> names = invocation.instances;
  auto isInstance = [&](const std::string &name) {
    return name.starts_with(invocation.kernel + "<");
  };
  if (!invocation.kernel.empty() && std::ranges::none_of(names, isInstance))
    names.push_back(invocation.kernel);
  return names;
}

/// Those that the flags name, or else all.
std::vector<Kernel> bundledKernels(const Session &session, const Invocation &invocation) {
  std::vector<std::string> names = namedKernels(invocation);
  if (names.empty())
    names = session.module().kernelNames();
  if (names.empty())
    throw Failure(quote(invocation.file) + " has no kernel");

  Failures failures;
  std::vector<Kernel> kernels;
  for (const std::string &name : names)
    failures.attempt("", [&] { kernels.push_back(session.kernel(name)); });
  failures.throwIfAny();
  return kernels;
}

bool isPrinted(const Invocation &invocation) {
  return invocation.output.empty() || invocation.output == "-";
}

void compileBundle(const Session &session, const Invocation &invocation) {
  session.checkOutput(invocation.output);
  if (!invocation.declarations.empty())
    session.checkOutput(invocation.declarations);
  if (!invocation.stub.empty())
    session.checkOutput(invocation.stub);
  std::vector<Kernel> kernels = bundledKernels(session, invocation);
  OutputFiles files;
  files.add(invocation.output,
            buildBundle(kernels, join(invocation.targets, ","), session.options()));
  if (!invocation.declarations.empty())
    files.add(invocation.declarations, typeScriptDeclarations(kernels));
  if (!invocation.stub.empty())
    files.add(invocation.stub, pythonStub(kernels));
  files.commit();
}

void compileKernel(const Session &session, const Invocation &invocation, const Kernel &kernel,
                   const std::string &target, kc_output output) {
  if (!isPrinted(invocation))
    session.checkOutput(invocation.output);
  std::string code = kernel.compile(target, output, session.options());
  if (isPrinted(invocation)) {
    if (standardOutputIsTerminal() && code.find('\0') != std::string::npos)
      throw Failure("this target's code is binary: add -o FILE, or --emit asm", kBadUsage);
    return print(code);
  }
  OutputFiles files;
  files.add(invocation.output, code);
  files.commit();
}

void compilePlainCode(const Session &session, const Invocation &invocation) {
  std::vector<std::string> names = namedKernels(invocation);
  if (names.size() > 1)
    throw Failure("several kernels need a bundle: add -o NAME.kcb", kBadUsage);
  kc_output output = invocation.emit == "ir"     ? KC_OUTPUT_IR
                     : invocation.emit == "llvm" ? KC_OUTPUT_LLVM
                     : invocation.emit == "asm"  ? KC_OUTPUT_ASSEMBLY
                                                 : KC_OUTPUT_CODE;
  Kernel kernel = session.kernel(names.empty() ? "" : names[0]);
  std::string target = invocation.targets.empty() ? "" : invocation.targets[0];
  // IR needs no target, and any will do to tell a recipe from a kernel.
  std::optional<RecipePlan> plan =
      target.empty() ? kernel.plan("cpu") : kernel.plan(target, session.options());
  if (!plan)
    return compileKernel(session, invocation, kernel, target, output);
  if (target.empty())
    throw Failure("a recipe's plan depends on the target: add --target", kBadUsage);
  RecipeCode code(session, *plan, target, output);
  if (isPrinted(invocation))
    print(code.text());
  else
    code.writeTo(invocation.output);
}

} // namespace

void compileCommand(const Invocation &invocation) {
  bool isBundle = extensionOf(invocation.output) == ".kcb";
  if (invocation.targets.empty() && invocation.emit != "ir")
    throw Failure("--target is required", kBadUsage);
  if (invocation.targets.size() > 1 && !isBundle)
    throw Failure("several targets need a bundle: add -o NAME.kcb", kBadUsage);
  if (isBundle && !invocation.emit.empty())
    throw Failure("--emit makes text, which a bundle cannot hold", kBadUsage);
  for (const auto &[flag, path] : {std::pair{std::string("--dts"), invocation.declarations},
                                   std::pair{std::string("--pyi"), invocation.stub}}) {
    if (!path.empty() && !isBundle)
      throw Failure(flag + " describes a bundle: add -o NAME.kcb", kBadUsage);
    if (!path.empty() && isSamePlace(path, invocation.output))
      throw Failure(flag + " would replace " + quote(path), kBadUsage);
  }
  if (!invocation.stub.empty() && !invocation.declarations.empty() &&
      isSamePlace(invocation.stub, invocation.declarations))
    throw Failure("--pyi would replace " + quote(invocation.stub), kBadUsage);

  Session session(invocation);
  if (isBundle)
    compileBundle(session, invocation);
  else
    compilePlainCode(session, invocation);
}

} // namespace kernelc::cli
