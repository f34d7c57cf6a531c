# cmake -D ROOT=<source folder> -D SHARE=<output folder> -P BuildHost.cmake
#
# Builds the JavaScript that the native library and tool use. Without Node or npm's registry it says
# so and succeeds, leaving no host.mjs: the next build tries again.

macro(skip reason)
  message(NOTICE "Skipping the wasm and webgpu devices: ${reason}")
  return()
endmacro()

find_program(node node)
find_program(npm npm)
if(NOT node OR NOT npm)
  skip("node and npm are not both on the PATH")
endif()
execute_process(COMMAND ${node} -p process.versions.node OUTPUT_VARIABLE version
                OUTPUT_STRIP_TRAILING_WHITESPACE)
if(version VERSION_LESS 18.14)
  skip("they need Node 18.14, and this is '${version}'")
endif()

file(SHA256 ${ROOT}/package-lock.json lock)
set(stamp ${ROOT}/node_modules/.installed-${lock})
if(NOT EXISTS ${stamp})
  execute_process(COMMAND ${npm} ci --include=dev --ignore-scripts --no-audit --no-fund
                          --fetch-retries=0 --fetch-timeout=60000 --loglevel=error
                  WORKING_DIRECTORY ${ROOT} RESULT_VARIABLE failed OUTPUT_QUIET ERROR_VARIABLE errors)
  if(failed)
    skip("npm ci failed\n${errors}")
  endif()
  file(TOUCH ${stamp})
endif()

execute_process(COMMAND ${node} ${ROOT}/runtime/Web/build.mjs share ${SHARE}
                COMMAND_ERROR_IS_FATAL ANY)
