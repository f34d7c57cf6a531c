# utils/wheel builds this by itself.
cmake_minimum_required(VERSION 3.25)
project(kernelc-backports LANGUAGES CXX)

add_library(kernelc-backports SHARED Backports.cpp)
target_compile_options(kernelc-backports PRIVATE -std=c++17 -O2 -fvisibility=hidden)
# Unlike kernelc's own binaries, it must share the C++ library of those that call it.
string(REPLACE -static-libstdc++ "" CMAKE_SHARED_LINKER_FLAGS ${CMAKE_SHARED_LINKER_FLAGS})
# Its callers expect the functions of these two in libc, where glibc 2.34 moved them.
target_link_libraries(kernelc-backports PRIVATE -Wl,--no-as-needed dl pthread)
