target_sources(KernelcCommandLine PRIVATE
  Bench.cpp
  Call.cpp
  Compile.cpp
  Declarations.cpp
  Devices.cpp
  Playground.cpp
  PythonStub.cpp
  RecipeCode.cpp
  Run.cpp
  Saves.cpp
  Tune.cpp
  Verify.cpp
)
