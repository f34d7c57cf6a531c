target_sources(KernelcRuntime PRIVATE
  Call.cpp
  Outcome.cpp
  Reference.cpp
  Search.cpp
  Timing.cpp
)
