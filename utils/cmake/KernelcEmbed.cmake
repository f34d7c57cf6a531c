# kernelc_embed(TARGET FUNCTION BASE_DIR FILE...) compiles files into TARGET, behind
#   std::span<const kernelc::EmbeddedFile> kernelc::FUNCTION();
# Each file is named by its path relative to BASE_DIR.
function(kernelc_embed target function base)
  set(assembly "")
  set(declarations "")
  set(entries "")
  set(paths "")
  set(index 0)
  foreach(file IN LISTS ARGN)
    cmake_path(ABSOLUTE_PATH file BASE_DIRECTORY ${base} OUTPUT_VARIABLE path)
    cmake_path(RELATIVE_PATH path BASE_DIRECTORY ${base} OUTPUT_VARIABLE name)
    set(symbol ${function}${index})
    string(APPEND assembly "${symbol}Begin: .incbin \"${path}\"\n${symbol}End: .byte 0\n")
    string(APPEND declarations
           "extern \"C\" [[gnu::visibility(\"hidden\")]] const char ${symbol}Begin[], ${symbol}End[];\n")
    string(APPEND entries "{\"${name}\", {${symbol}Begin, ${symbol}End}},\n")
    list(APPEND paths ${path})
    math(EXPR index "${index} + 1")
  endforeach()
  set(source ${CMAKE_CURRENT_BINARY_DIR}/${function}.cpp)
  file(CONFIGURE OUTPUT ${source} @ONLY CONTENT [=[
#include "kernelc/ABI/EmbeddedFile.h"
asm(R"(.pushsection .rodata
@assembly@.popsection)");
@declarations@namespace kernelc {
std::span<const EmbeddedFile> @function@() {
static const EmbeddedFile files[] = {
@entries@};
return files;
}
}
]=])
  set_source_files_properties(${source} PROPERTIES OBJECT_DEPENDS "${paths}"
                                                   SKIP_PRECOMPILE_HEADERS ON)
  target_sources(${target} PRIVATE ${source})
endfunction()
