# Parsing these is about half of the time to compile a typical file.
set(octavo_common_headers
    <algorithm> <array> <chrono> <cmath> <filesystem> <functional> <map> <memory> <numeric> <optional> <set>
    <span> <string> <unordered_map> <unordered_set> <variant> <vector> <fmt/core.h>)

# octavo_precompile(TARGET GROUP [headers...]): the targets of a group have the same flags, and share the
# headers that the first of them precompiles. A compiler cache does better without.
function(octavo_precompile target group)
  get_property(first GLOBAL PROPERTY octavo_first_of_${group})
  if(CMAKE_CXX_COMPILER_LAUNCHER)
    return()
  elseif(first)
    target_precompile_headers(${target} REUSE_FROM ${first})
  else()
    target_precompile_headers(${target} PRIVATE ${octavo_common_headers} ${ARGN})
    set_property(GLOBAL PROPERTY octavo_first_of_${group} ${target})
  endif()
endfunction()

# octavo_module(NAME [libraries...]): the sources under the current folder as the library octavo_NAME.
function(octavo_module name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  add_library(octavo_${name} STATIC ${sources})
  target_link_libraries(octavo_${name} PUBLIC ${ARGN})
  octavo_precompile(octavo_${name} modules)
endfunction()

# octavo_embed(TARGET HEADER FUNCTION ROOT files...): defines the FUNCTION that HEADER declares, which returns
# the files' text under their paths from ROOT.
function(octavo_embed target header function root)
  list(JOIN ARGN "|" joined)
  list(TRANSFORM ARGN PREPEND ${root}/ OUTPUT_VARIABLE paths)
  set(script ${PROJECT_SOURCE_DIR}/cmake/embed.cmake)
  set(output ${CMAKE_CURRENT_BINARY_DIR}/embedded.cpp)
  add_custom_command(
    OUTPUT ${output}
    COMMAND ${CMAKE_COMMAND} -DROOT=${root} -DFILES=${joined} -DHEADER=${header} -DFUNCTION=${function}
            -DOUTPUT=${output} -P ${script}
    DEPENDS ${paths} ${script}
    VERBATIM)
  target_sources(${target} PRIVATE ${output})
endfunction()

# octavo_static_library(VARIABLE NAME PACKAGE): finds libNAME.a, so that the program runs without PACKAGE.
function(octavo_static_library variable name package)
  find_library(${variable} lib${name}.a)
  if(NOT ${variable})
    message(FATAL_ERROR "lib${name}.a is missing: install ${package}, or run scripts/build.sh")
  endif()
endfunction()

# octavo_bundled_library(VARIABLE NAME PACKAGE): the same for an archive that is not position-independent.
# Programs link it, and shared objects link libNAME.so, which octavo_bundle() installs beside them.
function(octavo_bundled_library variable name package)
  octavo_static_library(${variable}_LIBRARY ${name} ${package})
  find_library(${variable}_SHARED ${name})
  set_property(GLOBAL APPEND PROPERTY octavo_bundled ${${variable}_SHARED})
  set(in_program "$<STREQUAL:$<TARGET_PROPERTY:TYPE>,EXECUTABLE>")
  set(${variable} "$<IF:${in_program},${${variable}_LIBRARY},${${variable}_SHARED}>" PARENT_SCOPE)
endfunction()

# octavo_bundle(TARGET DESTINATION FOLDER [install's options...]): installs those libraries and the notices of
# all that is linked in DESTINATION/FOLDER, for a target that is installed in DESTINATION.
function(octavo_bundle target destination folder)
  set_target_properties(${target} PROPERTIES INSTALL_RPATH $ORIGIN/${folder})
  # Unlike a RUNPATH, an RPATH also serves the libraries' own needs.
  target_link_options(${target} PRIVATE -Wl,--disable-new-dtags)
  get_property(libraries GLOBAL PROPERTY octavo_bundled)
  foreach(library ${libraries})
    file(REAL_PATH ${library} file)
    string(REGEX MATCH "[^/]+\\.so(\\.[0-9]+)?" soname ${file})
    install(FILES ${file} DESTINATION ${destination}/${folder} RENAME ${soname} ${ARGN})
  endforeach()
  foreach(package libcli11-dev libfmt-dev libhwy-dev libjpeg62-turbo libminizip-dev libpng-dev libprotozero-dev
          libxxhash-dev nlohmann-json3-dev zlib1g-dev)
    install(FILES /usr/share/doc/${package}/copyright DESTINATION ${destination}/${folder}/licenses
            RENAME ${package} OPTIONAL ${ARGN})
  endforeach()
endfunction()

# octavo_tests(NAME [libraries...]): the sources in the current folder as the GoogleTest program NAME_test.
function(octavo_tests name)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_executable(${name}_test ${sources})
  target_link_libraries(${name}_test PRIVATE octavo_test_main ${ARGN})
  octavo_precompile(${name}_test tests <random> <gtest/gtest.h> <gmock/gmock.h>)
  add_test(NAME ${name} COMMAND ${name}_test)
endfunction()
