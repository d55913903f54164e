# `cmake --install`: the program, the headers, and liboctavo.so as find_package(Octavo)'s Octavo::octavo.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

# From the modules' own objects, so that nothing is compiled twice.
add_library(octavo_shared SHARED)
foreach(module base data graph ops onnx rewrite plan cpu cuda runtime quantize engine)
  target_sources(octavo_shared PRIVATE $<TARGET_OBJECTS:octavo_${module}>)
endforeach()
target_link_libraries(octavo_shared PRIVATE octavo_engine)
target_include_directories(octavo_shared INTERFACE $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_compile_features(octavo_shared INTERFACE cxx_std_20)
target_link_options(octavo_shared PRIVATE -Wl,--exclude-libs,ALL -Wl,--no-undefined)
set_target_properties(
  octavo_shared PROPERTIES OUTPUT_NAME octavo EXPORT_NAME octavo LINKER_LANGUAGE CXX VERSION ${PROJECT_VERSION}
                           SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})

set(package ${CMAKE_INSTALL_LIBDIR}/cmake/Octavo)
install(TARGETS octavo)
install(TARGETS octavo_shared EXPORT Octavo)
octavo_bundle(octavo_shared ${CMAKE_INSTALL_LIBDIR} octavo)
install(DIRECTORY include/octavo TYPE INCLUDE)
install(EXPORT Octavo FILE OctavoConfig.cmake NAMESPACE Octavo:: DESTINATION ${package})
write_basic_package_version_file(OctavoConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/OctavoConfigVersion.cmake DESTINATION ${package})
