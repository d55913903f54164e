octavo_module(cuda octavo_plan ${CMAKE_DL_LIBS})

# NVRTC may include the kernels, the parameter structs that they share with the host, and the arithmetic.
set(root ${PROJECT_SOURCE_DIR}/src)
file(GLOB_RECURSE headers CONFIGURE_DEPENDS RELATIVE ${root} *.cuh *params.h)
list(APPEND headers base/numerics.h)
list(JOIN headers "|" joined)
list(TRANSFORM headers PREPEND ${root}/)
set(embedded ${CMAKE_CURRENT_BINARY_DIR}/embedded.cpp)
add_custom_command(
  OUTPUT ${embedded}
  COMMAND ${CMAKE_COMMAND} -DROOT=${root} -DFILES=${joined} -DOUTPUT=${embedded} -P
          ${CMAKE_CURRENT_SOURCE_DIR}/embed.cmake
  DEPENDS ${headers} embed.cmake
  VERBATIM)
target_sources(octavo_cuda PRIVATE ${embedded})
