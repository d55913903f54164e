# A program for each target, under libFuzzer, ASan and UBSan. Only the files that the targets need are compiled.
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
get_filename_component(root ../.. ABSOLUTE)
include_directories(${root}/include ${root}/src ${root}/tests)
add_compile_definitions(OCTAVO_VERSION="fuzz" _GLIBCXX_ASSERTIONS)
set(sanitizers -fsanitize=fuzzer,address,undefined,float-cast-overflow -fno-sanitize=vptr -fno-sanitize-recover=all)
add_compile_options(${sanitizers} -O1 -gline-tables-only -ffunction-sections -fdata-sections -w)
add_link_options(${sanitizers} -no-pie -Wl,--gc-sections)
include(${root}/cmake/modules.cmake)

# fuzz_library(NAME patterns...): those files of src/.
function(fuzz_library name)
  list(TRANSFORM ARGN PREPEND ${root}/src/)
  file(GLOB sources CONFIGURE_DEPENDS ${ARGN})
  add_library(${name} STATIC ${sources})
  octavo_precompile(${name} fuzz)
endfunction()

fuzz_library(base base/*.cpp engine/container.cpp ../tests/fuzz/inputs.cpp)
# Every unknown flag is compared with all known ones, letter by letter.
set_source_files_properties(${root}/src/base/edit_distance.cpp PROPERTIES COMPILE_OPTIONS -fno-sanitize=fuzzer
                                                                          SKIP_PRECOMPILE_HEADERS ON)
fuzz_library(arrays data/array_source.cpp data/names.cpp data/np[y]*.cpp data/streams.cpp data/zip_reader.cpp
             ../tests/fuzz/arrays.cpp)
fuzz_library(options cli/console.cpp cli/values.cpp cli/trtexec/arguments.cpp cli/trtexec/inference.cpp
             cli/trtexec/log.cpp cli/trtexec/named_list.cpp data/picture_source.cpp quantize/calibrators.cpp
             runtime/device_name.cpp ../tests/fuzz/options.cpp)
fuzz_library(ranges quantize/grid.cpp quantize/ranges_*.cpp ../tests/fuzz/ranges.cpp)
fuzz_library(timings engine/timing_file.cpp ../tests/fuzz/timings.cpp)
foreach(module graph ops onnx rewrite plan)
  fuzz_library(module_${module} ${module}/*.cpp)
  # Most of the time goes to the standard library's templates, which a batch instantiates once.
  set_target_properties(module_${module} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 12)
  # Their loops over elements compare nothing that a mutation could learn from.
  target_compile_options(module_${module} PRIVATE -fno-sanitize-coverage=trace-cmp)
  list(PREPEND modules module_${module})
endforeach()
fuzz_library(models engine/assumptions.cpp engine/describe.cpp engine/engine_file.cpp engine/manifest.cpp
             engine/profile.cpp ../tests/fuzz/models.cpp)
add_library(mutator OBJECT libfuzzer/mutator.cpp)
target_compile_options(mutator PRIVATE -fno-sanitize=fuzzer)

foreach(target arrays engine onnx options ranges timings)
  add_executable(fuzz_${target} libfuzzer/main.cpp)
  target_compile_definitions(fuzz_${target} PRIVATE TARGET=fuzz_${target})
  set(own ${target})
  if(NOT TARGET ${target})
    set(own mutator models ${modules})
  endif()
  target_link_libraries(fuzz_${target} PRIVATE ${own} base xxhash z)
endforeach()
# Their parsers share files with code that they never call, and whose needs are left out.
foreach(target options ranges)
  target_link_options(fuzz_${target} PRIVATE -Wl,--unresolved-symbols=ignore-all)
endforeach()
