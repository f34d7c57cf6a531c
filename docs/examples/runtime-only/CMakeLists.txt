cmake_minimum_required(VERSION 3.20)
project(precompiled CXX)

find_package(kernelc 0.1 REQUIRED)
add_executable(app main.cpp)
target_link_libraries(app PRIVATE kernelc::runtime)

# The compiler is needed only here, at build time.
set(source ${CMAKE_CURRENT_SOURCE_DIR}/../quantize.kc)
add_custom_command(OUTPUT quantize.kcb DEPENDS ${source} VERBATIM
  COMMAND kernelc::compiler compile ${source} --instance "quantize<f32,bf16>"
          --target ptx,spirv,cpu -o quantize.kcb)
target_sources(app PRIVATE quantize.kcb)
