// Numbers the source positions that the checker and `print` may have to name.

#pragma once

#include "Code.h"

#include "llvm/Support/SourceMgr.h"

namespace kernelc::interpreter {

class Places {
public:
  Places(Code &code, const llvm::SourceMgr *sources) : code(code), sources(sources) {}

  /// The entry of Code::places for `location`. Every inlined copy of a function shares its places.
  uint32_t number(mlir::Location location);

private:
  std::string excerpt(mlir::FileLineColLoc position) const;

  Code &code;
  const llvm::SourceMgr *sources;
  llvm::DenseMap<mlir::Attribute, uint32_t> numbers;
};

} // namespace kernelc::interpreter
