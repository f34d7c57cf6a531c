// `kernelc compile`: one target's plain code, or a bundle.

#include "Data/Files.h"
#include "Declarations.h"
#include "Session.h"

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

std::string buildCode(const Session &session, const Invocation &invocation) {
  std::vector<std::string> names = namedKernels(invocation);
  if (names.size() > 1)
    throw Failure("several kernels need a bundle: add -o NAME.kcb", kBadUsage);
  kc_output output = invocation.emit == "ir"     ? KC_OUTPUT_IR
                     : invocation.emit == "llvm" ? KC_OUTPUT_LLVM
                     : invocation.emit == "asm"  ? KC_OUTPUT_ASSEMBLY
                                                 : KC_OUTPUT_CODE;
  return session.kernel(names.empty() ? "" : names[0])
      .compile(invocation.targets.empty() ? "" : invocation.targets[0], output, session.options());
}

} // namespace

void compileCommand(const Invocation &invocation) {
  bool isBundle = extensionOf(invocation.output) == ".kcb";
  bool isPrinted = invocation.output.empty() || invocation.output == "-";
  if (invocation.targets.empty() && invocation.emit != "ir")
    throw Failure("--target is required", kBadUsage);
  if (invocation.targets.size() > 1 && !isBundle)
    throw Failure("several targets need a bundle: add -o NAME.kcb", kBadUsage);
  if (isBundle && !invocation.emit.empty())
    throw Failure("--emit makes text, which a bundle cannot hold", kBadUsage);
  const std::string &declarations = invocation.declarations;
  if (!declarations.empty() && !isBundle)
    throw Failure("--dts describes a bundle: add -o NAME.kcb", kBadUsage);
  if (!declarations.empty() && isSamePlace(declarations, invocation.output))
    throw Failure("--dts would replace " + quote(declarations), kBadUsage);

  Session session(invocation);
  if (!isPrinted)
    session.checkOutput(invocation.output);
  if (!declarations.empty())
    session.checkOutput(declarations);
  std::vector<Kernel> kernels;
  if (isBundle)
    kernels = bundledKernels(session, invocation);
  std::string code = isBundle
                         ? buildBundle(kernels, join(invocation.targets, ","), session.options())
                         : buildCode(session, invocation);
  if (isPrinted) {
    if (standardOutputIsTerminal() && code.find('\0') != std::string::npos)
      throw Failure("this target's code is binary: add -o FILE, or --emit asm", kBadUsage);
    print(code);
    return;
  }
  OutputFiles files;
  files.add(invocation.output, code);
  if (!declarations.empty())
    files.add(declarations, typeScriptDeclarations(kernels));
  files.commit();
}

} // namespace kernelc::cli
