target_sources(KernelcCommandLine PRIVATE
  Bench.cpp
  Call.cpp
  Compile.cpp
  Declarations.cpp
  Devices.cpp
  Playground.cpp
  PythonStub.cpp
  RecipeCode.cpp
  Results.cpp
  Run.cpp
  Saves.cpp
  SearchSpace.cpp
  Timing.cpp
  Tune.cpp
  Verify.cpp
)
