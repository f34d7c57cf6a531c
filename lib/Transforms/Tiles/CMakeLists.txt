target_sources(KernelcTransforms PRIVATE
  LowerMap.cpp
  LowerTiles.cpp
  Pipelines.cpp
  Storage.cpp
  StoreAccumulator.cpp
  TileCopy.cpp
  Transfer.cpp
)
add_subdirectory(Cooperative)
add_subdirectory(Plain)
add_subdirectory(Simd)
add_subdirectory(Warp)
add_subdirectory(Warpgroup)
