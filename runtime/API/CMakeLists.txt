target_sources(KernelcRuntime PRIVATE
  ApiBasics.cpp
  ApiDevices.cpp
  ApiKernels.cpp
  ApiMeasure.cpp
)
