cmake_minimum_required(VERSION 3.20)
project(random-bytes CXX)

find_package(kernelc 0.1 REQUIRED)
add_executable(app main.cpp)
target_link_libraries(app PRIVATE kernelc::kernelc)
