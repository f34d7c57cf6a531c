target_sources(KernelcRuntime PRIVATE Drivers.cpp)

set(share ${PROJECT_BINARY_DIR}/share/kernelc)
set(web ${PROJECT_SOURCE_DIR}/runtime/Web)
file(GLOB_RECURSE scripts *.ts ${web}/src/*.ts ${PROJECT_SOURCE_DIR}/tools/playground/*)
add_custom_command(
  OUTPUT ${share}/host.mjs
  COMMAND ${CMAKE_COMMAND} -D ROOT=${PROJECT_SOURCE_DIR} -D SHARE=${share}
          -P ${CMAKE_CURRENT_SOURCE_DIR}/BuildHost.cmake
  DEPENDS BuildHost.cmake ${scripts} ${web}/build.mjs ${web}/notices.mjs
          ${PROJECT_SOURCE_DIR}/package-lock.json
  COMMENT "Bundling the Node host and the playground")
add_custom_target(KernelcHost DEPENDS ${share}/host.mjs)
add_dependencies(KernelcRuntime KernelcHost)

install(FILES ${share}/host.mjs ${share}/page.js ${share}/dawn.node ${share}/SCRIPT-NOTICES.txt
        DESTINATION share/kernelc OPTIONAL)
install(DIRECTORY ${share}/playground DESTINATION share/kernelc OPTIONAL)
