# Highway is used header-only: each file under simd/ is compiled for one target, the one its flags allow.
find_path(HIGHWAY_INCLUDE hwy/highway.h)
if(NOT HIGHWAY_INCLUDE)
  message(FATAL_ERROR "hwy/highway.h is missing: install libhwy-dev, or run scripts/build.sh")
endif()
target_include_directories(octavo_cpu SYSTEM PRIVATE ${HIGHWAY_INCLUDE})
# Otherwise its assertions, which call its library, are on wherever the optimizer is off or a sanitizer is on.
file(GLOB sources CONFIGURE_DEPENDS direct/simd/*.cpp)
set_property(SOURCE ${sources} PROPERTY COMPILE_DEFINITIONS $<$<NOT:$<CONFIG:Release>>:HWY_IS_DEBUG_BUILD=0>)
