target_sources(KernelcCommandLine PRIVATE
  Array.cpp
  Bytes.cpp
  Files.cpp
  Literals.cpp
  Npy.cpp
  Random.cpp
  Records.cpp
  Safetensors.cpp
  Source.cpp
)
