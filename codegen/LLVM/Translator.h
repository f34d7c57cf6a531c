// The translation from lowered kc IR to LLVM IR that PTX, CPU and Wasm share. A target overrides
// the parts that it spells differently.

#pragma once

#include "Vectors.h"
#include "kernelc/ABI/Program.h"
#include "kernelc/IR/Dialect.h"

#include "llvm/IR/Module.h"

namespace kernelc::codegen {

/// Lists the instructions that Translator spells on any target: `kc.math` on these integer types
/// and on f32 and f64, with or without their vectors, and the conversions between them.
void addCommonInstructions(Capabilities &capabilities, llvm::ArrayRef<Scalar> integers,
                           bool vectors);

class Translator {
public:
  Translator(mlir::ModuleOp source, const Capabilities &capabilities, llvm::Module &module);
  Translator(const Translator &) = delete;
  Translator &operator=(const Translator &) = delete;
  virtual ~Translator() = default;

  /// Fills the LLVM module. Fails, with a diagnostic, on IR that was not lowered for this target.
  mlir::LogicalResult run();

  const std::string &entryName() const { return entry; }
  uint32_t sharedBytes() const { return sharedSize; }

protected:
  using Value = llvm::Value;

  /// Defines the entry point: fills `words`, binds the kernel's arguments and translates its body.
  virtual void translateKernel(kc::KernelOp kernel) = 0;
  virtual Value *id(kc::IdOp op) = 0;
  /// An operation that only some targets have. The default reports it.
  virtual void translateSpecial(mlir::Operation *op);
  /// A pointer that every function takes as its last argument, or null.
  virtual Value *hiddenArgument() { return nullptr; }

  // Math.cpp. Each of these gives null for what it cannot spell.
  virtual Value *math(kc::MathOp op, llvm::ArrayRef<Value *> inputs);
  virtual Value *convert(kc::ConvertOp op, Value *input);
  /// Toward zero and clamped; NaN gives 0.
  virtual Value *floatToInteger(Value *input, llvm::Type *type, bool isSigned);
  /// A division that is known to be defined in every lane.
  virtual Value *divide(llvm::Instruction::BinaryOps opcode, Value *dividend, Value *divisor);

  // Memory.cpp.
  virtual Value *allocate(kc::AllocOp op);
  virtual Value *load(kc::LoadOp op);
  virtual void store(kc::StoreOp op);
  virtual unsigned tableAddressSpace() const { return 0; }
  virtual llvm::SyncScope::ID scopeOf(kc::Space space) { return llvm::SyncScope::System; }
  /// The address of an access, leaving out its vector indices.
  Value *addressOf(kc::AccessOpInterface access);
  static llvm::Align alignmentOf(kc::AccessOpInterface access);
  /// Tells LLVM which memory `instruction` touches, and whether that ever changes.
  llvm::Instruction *describe(llvm::Instruction *instruction, kc::AccessOpInterface access);
  llvm::AllocaInst *stackSlot(uint64_t bytes, const llvm::Twine &name);

  // Translator.cpp.
  llvm::Function *createFunction(llvm::FunctionType *type, const llvm::Twine &name);
  llvm::BasicBlock *createBlock(const llvm::Twine &name);
  /// Returns the operands of the terminator.
  ValueList translateBlock(mlir::Block &block);
  /// `for index in begin..end`, unsigned. The body gets the index and the carried values.
  ValueList countedLoop(Value *begin, Value *end, llvm::ArrayRef<Value *> carried,
                        llvm::function_ref<ValueList(Value *, llvm::ArrayRef<Value *>)> body);
  ValueList branch(Value *condition, llvm::function_ref<ValueList()> thenBody,
                   llvm::function_ref<ValueList()> elseBody);
  /// Narrow floats are held as their bits.
  llvm::Type *typeOf(mlir::Type type);
  Value *valueOf(mlir::Value value) const { return values.lookup(value); }
  void bind(mlir::Value value, Value *translated);
  /// A valid symbol on every target.
  static std::string identifier(llvm::StringRef name);

  mlir::ModuleOp source;
  const Capabilities &capabilities;
  const Layout &layout;
  llvm::Module &module;
  llvm::IRBuilder<> b;
  ValueList words;
  std::string entry;
  uint32_t sharedSize = 0;

private:
  void translate(mlir::Operation *op);
  Value *translateValue(mlir::Operation *op);
  void translateWhile(mlir::scf::WhileOp op);
  void translateCall(kc::CallOp op);
  llvm::Function *functionFor(kc::FuncOp op);
  void translateFunction(kc::FuncOp op, llvm::Function *function);
  llvm::Constant *constant(mlir::Attribute value, llvm::Type *type);
  ValueList valuesOf(mlir::ValueRange range) const;
  void bindAll(mlir::ValueRange range, llvm::ArrayRef<Value *> translated);
  /// Phi nodes in the current block that take `incoming` from `from`.
  ValueList startPhis(llvm::ArrayRef<Value *> incoming, llvm::BasicBlock *from);

  Value *integerMath(kc::MathKind kind, bool raw, llvm::ArrayRef<Value *> inputs);
  Value *floatMath(kc::MathKind kind, llvm::ArrayRef<Value *> inputs);
  Value *definedDivision(llvm::Instruction::BinaryOps opcode, Value *dividend, Value *divisor);

  Value *table(kc::TableOp op);
  Value *atomic(kc::AtomicOp op);
  void createAliasScopes(kc::KernelOp kernel);

  // Outline.cpp.
  void planRuns();
  /// Translates `first` and the rest of the run that it starts, if any. Returns the last of them.
  mlir::Operation *translateRun(mlir::Operation *first);
  void outlineRuns();

  struct AliasScope {
    llvm::MDNode *own;
    llvm::MDNode *others;
  };

  llvm::DenseMap<mlir::Value, Value *> values;
  llvm::DenseMap<mlir::Value, AliasScope> aliasScopes;
  llvm::DenseMap<mlir::Attribute, llvm::GlobalVariable *> tables;
  llvm::DenseMap<kc::FuncOp, llvm::Function *> functions;
  llvm::SmallVector<kc::FuncOp> undefinedFunctions;
  llvm::DenseMap<mlir::Operation *, mlir::Operation *> runEnds;
  /// The first block of each, and the block that follows it.
  std::vector<std::pair<llvm::BasicBlock *, llvm::BasicBlock *>> runs;
  mlir::SymbolTable symbols;
  bool hasFailed = false;
};

} // namespace kernelc::codegen
