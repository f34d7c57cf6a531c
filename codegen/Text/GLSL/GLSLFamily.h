// What GLSL 4.50 and GLSL ES 3.00 spell alike.

#pragma once

#include "Text/Language.h"

namespace kernelc::shader {

ReservedNames glslReservedNames();

/// The rows that both versions have, after those of one. 64-bit rows depend on the capabilities.
std::vector<Instruction> glslInstructions(llvm::ArrayRef<Instruction> own);

class GLSLFamily : public Language {
public:
  GLSLFamily(mlir::ModuleOp module, const Dictionary &dictionary) : Language(module, dictionary) {
    entry = "main";
  }

  std::string typeName(mlir::Type type, bool isSigned = false) override;
  Expr integerLiteral(uint64_t value, bool isWide) override;
  Expr floatLiteral(const std::string &digits, bool isDouble) override;
  Expr bitcast(const Expr &value, mlir::Type from, mlir::Type to) override;
};

} // namespace kernelc::shader
