add_library(KernelcSema STATIC
  Builtins.cpp
  Calls.cpp
  Checker.cpp
  Constants.cpp
  Context.cpp
  Conversions.cpp
  Expressions.cpp
  Generics.cpp
  Globals.cpp
  GroupBuiltins.cpp
  Grids.cpp
  Kernels.cpp
  LaunchExpressions.cpp
  LaunchValues.cpp
  LaunchViews.cpp
  Literals.cpp
  Locals.cpp
  MathBuiltins.cpp
  Names.cpp
  Operand.cpp
  Operators.cpp
  Pitfalls.cpp
  Places.cpp
  RecipeSteps.cpp
  Recipes.cpp
  ReportBuiltins.cpp
  Reporter.cpp
  Source.cpp
  Statements.cpp
  Tensors.cpp
  Tiles.cpp
  Tree.cpp
  Types.cpp
  VectorBuiltins.cpp
)
target_link_libraries(KernelcSema PUBLIC KernelcSyntax)
target_compile_options(KernelcSema PRIVATE $<$<CONFIG:Release>:-O1>)
target_precompile_headers(KernelcSema PRIVATE <llvm/ADT/StringExtras.h> Context.h)
