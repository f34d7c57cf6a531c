// Sema's entry point. It checks a kernel or function for given generic arguments, with everything
// that it calls, and gives the typed tree of Tree.h. An error throws; see Reporter.h.

#pragma once

#include "kernelc/Sema/Reporter.h"
#include "kernelc/Sema/Request.h"
#include "kernelc/Sema/Source.h"
#include "kernelc/Sema/Tree.h"

namespace kernelc::sema {

/// What Sema and IRGen share while they work on one request.
struct Compilation {
  TypeTable types;
  NodeArena nodes;
  Reporter reporter;
  Budget budget{reporter};
};

/// An operation of the IR, which the prelude calls as `__NAME`.
struct Intrinsic {
  std::uint32_t number;
  unsigned arity;
  bool onIntegers;
  bool onFloats;
  bool isPredicate;
  /// The last input is an integer of any type.
  bool takesCount;
};

/// Sema does no arithmetic. It has the IR's folders do it, so that a constant and the same
/// expression at run time cannot disagree.
class Evaluator {
public:
  virtual ~Evaluator() = default;

  /// Runs `node`, whose operands are constants or have been run here. Gives its value if that is a
  /// constant, and otherwise null.
  virtual const Node *evaluate(const Node &node, FloatMode mode) = 0;
  virtual std::optional<Intrinsic> findIntrinsic(StringRef name) const = 0;
};

struct CheckedKernel {
  /// A recipe's has no body.
  const Instance *instance = nullptr;
  Signature signature;
};

struct Context;

class Checker {
public:
  /// Everything given here must outlive it. Without `capabilities`, only signatures can be checked.
  Checker(Compilation &compilation, Evaluator &evaluator, const Source &source,
          const Definitions &definitions, const Capabilities *capabilities);
  ~Checker();

  /// `mode` applies unless the kernel has `@fp`.
  CheckedKernel checkKernel(const KernelRequest &request, FloatMode mode);
  RecipeOutline outlineRecipe(const KernelRequest &request, FloatMode mode);
  /// See kernelc::parameterTypes.
  std::vector<std::optional<DataType>> parameterTypes(const KernelRequest &request,
                                                      bool useDefaults);
  const Instance &checkLibraryFunction(StringRef name, ArrayRef<LibraryArgument> arguments,
                                       FloatMode mode);

  /// Every file's top-level `static_assert`s.
  void checkAssertions();
  /// The main file's declarations that nothing so far has used. Of a generic one, only the names.
  void checkUnusedDeclarations(FloatMode mode);

private:
  std::unique_ptr<Context> context;
};

} // namespace kernelc::sema
