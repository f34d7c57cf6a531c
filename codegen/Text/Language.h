// How one C-like language spells what the shared printer asks for.
//
// Every integer is held unsigned, in 32 bits unless it has 64, and is cast where an operation is
// signed. An i8, i16 or f16 is held as its zero-extended bits.

#pragma once

#include "Common/Instructions.h"
#include "Common/Resources.h"
#include "Expr.h"
#include "Namer.h"

#include "kernelc/CodeGen/Target.h"

namespace kernelc::shader {

/// A kc.math operation that is one operator, built-in function or helper.
struct Instruction {
  InstructionKey key;
  llvm::StringRef spelling;
};

/// A function that is printed only if something calls it.
struct Helper {
  llvm::StringRef name;
  llvm::StringRef definition;
};

struct Dictionary {
  ReservedNames reserved;
  /// The first row that matches is used, and after these the operators that all languages share.
  llvm::ArrayRef<Instruction> instructions;
  llvm::ArrayRef<Helper> helpers;
  /// How many blocks may lie inside one another, a function's body included.
  unsigned deepestNesting;

  void addTo(Capabilities &capabilities) const;
};

struct Variable {
  std::string name;
  std::string type;
};

enum class Declaration : std::uint8_t {
  Constant,
  Mutable,
  /// A constant whose float arithmetic must be done as written.
  Strict,
};

/// One instance prints one module. It names the module's globals when it is made.
class Language {
public:
  Language(mlir::ModuleOp module, const Dictionary &dictionary);
  virtual ~Language() = default;

  /// The whole shader.
  mlir::FailureOr<GeneratedCode> generate();

  // Types and values.
  virtual std::string typeName(mlir::Type type, bool isSigned = false) = 0;
  virtual Expr integerLiteral(uint64_t value, bool isWide) = 0;
  virtual Expr floatLiteral(const std::string &digits, bool isDouble) = 0;
  /// `value` as the type `to`: the same number, or between integers the same low bits.
  virtual Expr cast(const Expr &value, mlir::Type to, bool isSigned = false);
  virtual Expr bitcast(const Expr &value, mlir::Type from, mlir::Type to) = 0;
  /// A float that floatDigits() gives no digits for.
  virtual Expr floatFromBits(uint64_t bits, mlir::Type type);
  /// To or from f16, where the capabilities list it.
  virtual Expr convertHalf(const Expr &value, bool toHalf);
  virtual Expr vector(mlir::Type type, llvm::ArrayRef<Expr> lanes);
  virtual Expr select(const Expr &condition, const Expr &ifTrue, const Expr &ifFalse);
  /// The same, in a form that is no branch even to a driver with `branching-select`.
  virtual Expr branchlessSelect(const Expr &condition, const Expr &ifTrue, const Expr &ifFalse) {
    return select(condition, ifTrue, ifFalse);
  }
  virtual Expr logical(const Expr &left, bool isAnd, const Expr &right);
  virtual Expr word(unsigned index);
  virtual Expr id(kc::IdKind kind, unsigned dim) = 0;
  /// `value`, hidden from the driver's optimiser. Only where the dictionary lists `opaque`.
  virtual Expr opaque(const Expr &value) { return value; }

  // Memory and cooperation. A statement is returned without its semicolon.
  /// Whether this memory can be accessed as any type. If not, it is an array of its `element`.
  virtual bool canRetype(const Memory &memory) const = 0;
  virtual Expr load(kc::LoadOp op, mlir::Type type, llvm::ArrayRef<Expr> indices) = 0;
  virtual std::string store(kc::StoreOp op, mlir::Type type, llvm::ArrayRef<Expr> indices,
                            const Expr &value) = 0;
  virtual Expr atomic(kc::AtomicOp op, llvm::ArrayRef<Expr> indices,
                      llvm::ArrayRef<Expr> inputs) = 0;
  virtual std::vector<std::string> barrier(bool sharedOnly) = 0;
  /// Empty without the trait `fence`.
  virtual std::string fence() { return {}; }
  virtual Expr collective(kc::CollectiveKind kind, llvm::ArrayRef<Expr> inputs);
  /// Whether load() spells the barriers of a `uniform` load itself.
  virtual bool hasUniformLoad() const { return false; }
  /// A load, store or product of fragments. Only where the capabilities list `matrix`.
  virtual std::string fragmentStatement(mlir::Operation *op, llvm::ArrayRef<Expr> operands);

  // Statements and declarations.
  /// Up to the `=` or the semicolon.
  virtual std::string declare(const Variable &variable, Declaration kind, bool hasValue);
  /// Whether declare() treats Declaration::Strict differently.
  virtual bool marksStrictArithmetic() const { return false; }
  /// The whole statement, for memory that is declared inside a function; else "".
  virtual std::string declareInFunction(const Memory &memory) = 0;
  /// The statement for an expression whose value is not needed.
  virtual std::string discard(const Expr &value) { return value.text; }
  virtual std::string endlessLoop() { return "while (true)"; }
  virtual std::string defineStruct(llvm::StringRef name, llvm::ArrayRef<Variable> fields);
  virtual Expr makeStruct(llvm::StringRef name, llvm::ArrayRef<Expr> fields);
  /// Up to the opening brace. `result` is empty if there is none.
  virtual std::string functionHeader(llvm::StringRef name, llvm::ArrayRef<Variable> parameters,
                                     llvm::StringRef result);

  /// Calls a built-in function, or a helper from the dictionary.
  Expr invoke(llvm::StringRef function, llvm::ArrayRef<Expr> arguments);
  Expr literal(mlir::Type type, uint64_t bits);

  const Dictionary &dictionary;
  Resources resources;
  /// Holds every global name. Each function starts from a copy.
  Namer globals;

protected:
  /// Wraps the printed functions and the kernel's statements in all the rest.
  virtual std::string assemble(const std::string &functions, const std::string &body) = 0;

  /// Adds to `helpers`, once.
  void define(llvm::StringRef name, const llvm::Twine &definition);
  bool isDefined(llvm::StringRef name) const { return defined.contains(name); }
  /// For a language with arrays but no pointers: the element that holds an access, and then the
  /// access's part of that element.
  Expr elementOf(const Memory &memory, mlir::Type accessed, const Expr &index);
  Expr partOf(const Expr &whole, const Memory &memory, mlir::Type accessed, const Expr &index);
  /// The name of the built-in, which GLSL and WGSL mostly agree on.
  static std::string atomicFunction(kc::AtomicKind kind);
  /// Whether this atomic is spelled by a helper that is made for this memory.
  virtual bool needsAtomicHelper(const Memory &memory, kc::AtomicKind kind) const { return false; }
  /// The name of that helper, or "".
  std::string atomicHelper(kc::AtomicOp op) const;
  /// A table's elements, separated by commas and wrapped.
  std::string tableElements(const Memory &memory, mlir::Type type);

  mlir::Type i32;
  std::string entry;
  /// The block that holds the words, and its members.
  std::string wordBlock;
  std::vector<std::string> words;
  std::string helpers;

private:
  llvm::StringSet<> defined;
  llvm::DenseMap<std::pair<mlir::Value, kc::AtomicKind>, std::string> atomicHelpers;
};

/// `head(a, b)`, with one item on each line if it would be long.
std::string wrapList(const std::string &head, llvm::ArrayRef<std::string> items);

/// Joins the sections that are not empty, with a blank line between them.
std::string paragraphs(llvm::ArrayRef<std::string> sections);

} // namespace kernelc::shader
