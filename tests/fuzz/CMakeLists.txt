# On its own, as scripts/fuzz.sh configures it, this folder builds the fuzzers.
if(CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
  cmake_minimum_required(VERSION 3.25)
  project(OctavoFuzzers LANGUAGES CXX)
  include(libfuzzer/fuzzers.cmake)
  return()
endif()

octavo_tests(fuzz octavo_commands)
target_compile_definitions(fuzz_test PRIVATE CORPUS="${CMAKE_CURRENT_SOURCE_DIR}/corpus")

# Never built: it gives clang-tidy a command for the files that only the fuzzers have.
add_library(libfuzzer_files OBJECT EXCLUDE_FROM_ALL libfuzzer/main.cpp libfuzzer/mutator.cpp)
target_link_libraries(libfuzzer_files PRIVATE octavo_test_main octavo_ops)
target_compile_definitions(libfuzzer_files PRIVATE TARGET=fuzz_onnx)
