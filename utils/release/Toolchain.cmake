# Builds for glibc 2.28, with the conda-forge packages that utils/wheel installs and nothing else.

cmake_path(SET tools NORMALIZE ${CMAKE_CURRENT_LIST_DIR}/../../build/wheel/tools)

set(CMAKE_C_COMPILER ${tools}/bin/clang)
set(CMAKE_CXX_COMPILER ${tools}/bin/clang++)
set(CMAKE_SYSROOT ${tools}/x86_64-conda-linux-gnu/sysroot)
set(CMAKE_PREFIX_PATH ${tools})
set(CMAKE_FIND_ROOT_PATH ${tools})
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)

# conda-forge's default configuration would put the tools' own folder on every run path.
set(CMAKE_C_FLAGS_INIT --no-default-config)
set(CMAKE_CXX_FLAGS_INIT --no-default-config)

# Systems of that age have GCC 8's C++ library, which is too old for LLVM and for C++20. So each
# binary holds what it uses of a new one, and shows none of it to the rest of the process.
foreach(kind EXE SHARED MODULE)
  set(CMAKE_${kind}_LINKER_FLAGS_INIT "-fuse-ld=lld -static-libstdc++ -Wl,--exclude-libs,ALL")
endforeach()

set(LLVM_CONFIG ${tools}/bin/llvm-config CACHE FILEPATH "")
set(ZLIB_USE_STATIC_LIBS ON)
set(ZSTD_LIBRARY ${tools}/lib/libzstd.a CACHE FILEPATH "")
# conda-forge has these only as shared libraries.
set(LIBEVENT_CORE ${tools}/lib/libevent_core.so CACHE FILEPATH "")
set(LIBEVENT_EXTRA ${tools}/lib/libevent_extra.so CACHE FILEPATH "")
set(PCRE2 ${tools}/lib/libpcre2-8.so CACHE FILEPATH "")
