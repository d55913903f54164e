octavo_module(cuda octavo_plan ${CMAKE_DL_LIBS})

# NVRTC may include the kernels, the parameter structs that they share with the host, and the arithmetic.
set(root ${PROJECT_SOURCE_DIR}/src)
file(GLOB_RECURSE headers CONFIGURE_DEPENDS RELATIVE ${root} *.cuh *params.h)
list(APPEND headers base/boxes.h base/numerics.h base/sample_points.h)
octavo_embed(octavo_cuda backends/cuda/embedded.h octavo::cuda::embedded_files ${root} ${headers})
