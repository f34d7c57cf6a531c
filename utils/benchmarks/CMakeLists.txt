add_executable(kernelc-launch-benchmark Launch.cpp)
target_link_libraries(kernelc-launch-benchmark PRIVATE kernelc ${CMAKE_DL_LIBS})
add_executable(kernelc-graph-benchmark Graph.cpp)
target_link_libraries(kernelc-graph-benchmark PRIVATE kernelc)
