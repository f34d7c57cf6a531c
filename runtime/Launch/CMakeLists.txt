target_sources(KernelcRuntime PRIVATE
  Arguments.cpp
  Buffer.cpp
  BundleModule.cpp
  Device.cpp
  DeviceChoice.cpp
  Geometry.cpp
  Graph.cpp
  Kernel.cpp
  Launch.cpp
  Log.cpp
  PlanListing.cpp
  Recipe.cpp
  Transfers.cpp
  Trial.cpp
  Tuning.cpp
  TypeHandle.cpp
)
