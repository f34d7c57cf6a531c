# Finds LLVM, MLIR and lld, and defines kernelc_add_compiler_library().
#
# MLIR's imported targets pull in the shared libLLVM, which would clash with the copies that PoCL
# and Mesa load. We link the static archives instead, and export none of their symbols.

find_program(LLVM_CONFIG NAMES llvm-config-22 llvm-config REQUIRED)
function(kernelc_llvm_config variable)
  execute_process(COMMAND ${LLVM_CONFIG} ${ARGN} OUTPUT_VARIABLE output
                  OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  separate_arguments(output UNIX_COMMAND "${output}")
  set(${variable} ${output} PARENT_SCOPE)
endfunction()

kernelc_llvm_config(LLVM_VERSION --version)
if(NOT LLVM_VERSION MATCHES "^22\\.")
  message(FATAL_ERROR "kernelc needs LLVM 22, but ${LLVM_CONFIG} is ${LLVM_VERSION}")
endif()
kernelc_llvm_config(LLVM_INCLUDE_DIR --includedir)
kernelc_llvm_config(LLVM_LIBRARY_DIR --libdir)
kernelc_llvm_config(LLVM_TOOLS_DIR --bindir)
kernelc_llvm_config(llvm_archives --link-static --libfiles all)
file(GLOB mlir_archives ${LLVM_LIBRARY_DIR}/libMLIR*.a)
list(FILTER mlir_archives EXCLUDE REGEX "Test|CAPI|Lsp|Tblgen")
find_package(ZLIB REQUIRED)
find_library(ZSTD_LIBRARY zstd REQUIRED)

# The linker takes from these archives only what is used.
add_library(KernelcLLVM INTERFACE)
target_include_directories(KernelcLLVM SYSTEM INTERFACE ${LLVM_INCLUDE_DIR}
                                                        ${PROJECT_BINARY_DIR}/include)
target_link_libraries(KernelcLLVM INTERFACE
  -Wl,--start-group ${mlir_archives} ${LLVM_LIBRARY_DIR}/liblldWasm.a
  ${LLVM_LIBRARY_DIR}/liblldCommon.a ${llvm_archives} -Wl,--end-group
  ZLIB::ZLIB ${ZSTD_LIBRARY} Threads::Threads ${CMAKE_DL_LIBS})

# kernelc_tablegen(OUTPUT TD_FILE FLAG...) writes include/kernelc/IR/OUTPUT in the build tree.
function(kernelc_tablegen output source)
  set(inputs ${PROJECT_SOURCE_DIR}/include/kernelc/IR)
  set(path ${PROJECT_BINARY_DIR}/include/kernelc/IR/${output})
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/include/kernelc/IR)
  add_custom_command(OUTPUT ${path} DEPFILE ${path}.d DEPENDS ${inputs}/${source}
    COMMAND ${LLVM_TOOLS_DIR}/mlir-tblgen ${ARGN} -I ${LLVM_INCLUDE_DIR} -I ${inputs}
            --write-if-changed -d ${path}.d -o ${path} ${inputs}/${source})
  set(KERNELC_TABLEGEN_OUTPUTS ${KERNELC_TABLEGEN_OUTPUTS} ${path} PARENT_SCOPE)
endfunction()

# kernelc_add_compiler_library(NAME SOURCE...) adds a static library that sees MLIR and the dialect.
# All of them share one precompiled header, which takes a file from six seconds to under one. So
# per-library compile definitions and options must be set on the source files that need them.
function(kernelc_add_compiler_library name)
  add_library(${name} STATIC ${ARGN})
  target_link_libraries(${name} PUBLIC KernelcABI KernelcLLVM)
  # The compiler's time goes into LLVM and MLIR; more optimisation here only slows the build.
  target_compile_options(${name} PRIVATE $<$<CONFIG:Release>:-O1>)
  add_dependencies(${name} KernelcTableGen)
  if(name STREQUAL "KernelcIR")
    target_precompile_headers(${name} PRIVATE ${PROJECT_SOURCE_DIR}/lib/IR/Precompiled.h)
  else()
    target_link_libraries(${name} PUBLIC KernelcIR)
    target_precompile_headers(${name} REUSE_FROM KernelcIR)
  endif()
endfunction()
