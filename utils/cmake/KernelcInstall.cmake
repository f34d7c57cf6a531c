# What `cmake --install` installs. The result can be moved: nothing in it names its own prefix.

include(CMakePackageConfigHelpers)

set(libraries kernelc-runtime)
if(KERNELC_BUILD_COMPILER)
  list(APPEND libraries kernelc)
  set_target_properties(kernelc-tool PROPERTIES EXPORT_NAME compiler)
  install(TARGETS kernelc-tool EXPORT kernelc)
  install(TARGETS kernelc-llm)
endif()

install(TARGETS ${libraries} EXPORT kernelc)
install(TARGETS kernelc-run)
file(GLOB headers CONFIGURE_DEPENDS include/kernelc/*.h include/kernelc/*.hpp)
install(FILES ${headers} DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/kernelc)

set(config_dir ${CMAKE_INSTALL_LIBDIR}/cmake/kernelc)
install(EXPORT kernelc NAMESPACE kernelc:: DESTINATION ${config_dir} FILE kernelcConfig.cmake)
write_basic_package_version_file(kernelcConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/kernelcConfigVersion.cmake DESTINATION ${config_dir})

file(RELATIVE_PATH include_from_lib ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
foreach(library IN LISTS libraries)
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/${library}.pc @ONLY CONTENT [=[
libdir=${pcfiledir}/..
includedir=${libdir}/@include_from_lib@

Name: @library@
Description: Runs kernels with the same results on every device
Version: @PROJECT_VERSION@
Cflags: -I${includedir}
Libs: -L${libdir} -l@library@
]=])
  install(FILES ${PROJECT_BINARY_DIR}/${library}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endforeach()
