add_library(KernelcSema STATIC
  Assignments.cpp
  Builtins.cpp
  Calls.cpp
  Checker.cpp
  Choices.cpp
  Constants.cpp
  Context.cpp
  Conversions.cpp
  Declarations.cpp
  Enums.cpp
  Expressions.cpp
  FormulaBuiltins.cpp
  Generics.cpp
  Globals.cpp
  Grids.cpp
  GroupBuiltins.cpp
  Kernels.cpp
  Lanes.cpp
  LaunchExpressions.cpp
  LaunchValues.cpp
  LaunchViews.cpp
  Literals.cpp
  Locals.cpp
  Matches.cpp
  MathBuiltins.cpp
  Mats.cpp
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
  UnknownNames.cpp
  VectorBuiltins.cpp
)
target_link_libraries(KernelcSema PUBLIC KernelcSyntax)
target_compile_options(KernelcSema PRIVATE $<$<CONFIG:Release>:-O1>)
target_precompile_headers(KernelcSema PRIVATE <llvm/ADT/StringExtras.h> Context.h)
