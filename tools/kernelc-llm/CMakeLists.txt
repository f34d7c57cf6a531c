set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS
  attention.kc integer-tiles.kc random-weights.kc tile-products.kc transformer.kc)
file(READ attention.kc attention)
file(READ integer-tiles.kc integer_tiles)
file(READ tile-products.kc tile_products)
file(READ transformer.kc transformer)
file(READ random-weights.kc random_weights)
configure_file(Sources.cpp.in Sources.cpp @ONLY)

add_executable(kernelc-llm
  Arguments.cpp
  Attention.cpp
  Gguf.cpp
  IntegerTiles.cpp
  Keys.cpp
  Main.cpp
  Model.cpp
  ModelFiles.cpp
  Sampler.cpp
  TileProducts.cpp
  Tokenizer.cpp
  Transformer.cpp
  Tuning.cpp
  Weights.cpp
  ${CMAKE_CURRENT_BINARY_DIR}/Sources.cpp
)
find_package(CLI11 2.1 REQUIRED)
# Static, so that a packaged tool runs on a machine without it.
find_library(PCRE2 libpcre2-8.a REQUIRED)
target_link_libraries(kernelc-llm PRIVATE kernelc CLI11::CLI11 ${PCRE2})
target_include_directories(kernelc-llm PRIVATE .)
target_compile_options(kernelc-llm PRIVATE $<$<CONFIG:Release>:-O1>)
# PortableMath.h needs each operation to round.
target_compile_options(kernelc-llm PRIVATE -ffp-contract=off)
# Parsing a few flags takes no time, and optimising CLI11 takes much.
set_source_files_properties(Arguments.cpp PROPERTIES COMPILE_OPTIONS -O0 SKIP_PRECOMPILE_HEADERS ON)
kernelc_precompile(kernelc-llm <kernelc/kernelc.hpp>)
