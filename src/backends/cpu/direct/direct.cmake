# Highway is used header-only: each file under simd/ is compiled for one target, the one its flags allow.
find_path(HIGHWAY_INCLUDE hwy/highway.h)
if(NOT HIGHWAY_INCLUDE)
  message(FATAL_ERROR "hwy/highway.h is missing: install libhwy-dev, or run scripts/build.sh")
endif()
target_include_directories(octavo_cpu SYSTEM PRIVATE ${HIGHWAY_INCLUDE})
