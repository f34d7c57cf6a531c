target_sources(KernelcRuntime PRIVATE
  Arguments.cpp
  Buffer.cpp
  BundleModule.cpp
  Device.cpp
  DeviceChoice.cpp
  Graph.cpp
  Kernel.cpp
  Launch.cpp
  Log.cpp
  Recipe.cpp
  Trial.cpp
  Tuning.cpp
  TypeHandle.cpp
)
