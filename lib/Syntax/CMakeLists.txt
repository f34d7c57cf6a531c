add_library(KernelcSyntax STATIC
  Diagnostic.cpp
  ForeignSyntax.cpp
  Lexer.cpp
  ParseExpressions.cpp
  ParseStatements.cpp
  Parser.cpp
  Unit.cpp
)
target_link_libraries(KernelcSyntax PUBLIC KernelcABI KernelcLLVM)
target_compile_options(KernelcSyntax PRIVATE $<$<CONFIG:Release>:-O1>)
target_precompile_headers(KernelcSyntax PRIVATE <llvm/ADT/DenseMap.h> <llvm/ADT/StringExtras.h> <kernelc/Syntax/Unit.h>)
