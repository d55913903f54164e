cmake_minimum_required(VERSION 3.25)
project(Octavo VERSION 0.1.0 LANGUAGES CXX)

option(OCTAVO_TESTS "Build the tests" OFF)
option(OCTAVO_PYTHON "Build the Python module, as pip does" OFF)
option(OCTAVO_CPU_TESTS_ONLY "Build nothing but the CPU back end's tests, quickly" OFF)
set(OCTAVO_SANITIZE "" CACHE STRING "Sanitizers for clang, such as address,undefined or thread")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2")
# Contraction would change the rounding that base/numerics.h defines.
add_compile_options(-ffp-contract=off -fno-math-errno -Wall -Wextra -Wno-missing-field-initializers
                    -Wno-sign-compare)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  # In KiB. With its default of 128 MiB, g++ spends a tenth of its time collecting garbage.
  add_compile_options(--param=ggc-min-heapsize=500000)
endif()
if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  # char as on x86, and no notes on how compilers before g++ 10 passed some structs.
  add_compile_options(-fsigned-char -Wno-psabi)
endif()

# Each target is one unit, which instantiates the standard templates once: that takes a third of the time.
# Files with flags of their own stay apart. A compiler cache does better file by file.
if(NOT DEFINED CMAKE_UNITY_BUILD AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_UNITY_BUILD ON)
endif()
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
if(CMAKE_UNITY_BUILD AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  # It takes every included source file for a header, and in a large unit it stops inlining small functions.
  add_compile_options(-Wno-subobject-linkage --param=inline-unit-growth=100)
endif()

if(OCTAVO_SANITIZE)
  include(cmake/sanitizers.cmake)
endif()
include(cmake/modules.cmake)
find_package(Threads REQUIRED)

if(OCTAVO_CPU_TESTS_ONLY)
  include(cmake/cpu_tests_only.cmake)
  return()
endif()

# Lowest first: a folder may use only those before it.
foreach(folder base data graph ops onnx rewrite plan backends/cpu backends/cuda runtime quantize engine report cli)
  add_subdirectory(src/${folder})
endforeach()

# No arithmetic of an inference or a calibration is in these, and -O1 compiles them a third sooner.
if(CMAKE_BUILD_TYPE STREQUAL Release)
  foreach(module onnx rewrite plan cuda runtime engine report commands)
    target_compile_options(octavo_${module} PRIVATE -O1)
  endforeach()
endif()

add_subdirectory(benchmarks)
if(NOT CMAKE_CROSSCOMPILING)
  include(cmake/install.cmake)
endif()
if(OCTAVO_PYTHON)
  add_subdirectory(python)
endif()

if(OCTAVO_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
