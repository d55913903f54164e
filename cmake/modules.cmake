# octavo_module(NAME [libraries...]): the sources under the current folder as the library octavo_NAME.
function(octavo_module name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  if(sources)
    add_library(octavo_${name} STATIC ${sources})
    target_link_libraries(octavo_${name} PUBLIC ${ARGN})
  else()
    add_library(octavo_${name} INTERFACE)
    target_link_libraries(octavo_${name} INTERFACE ${ARGN})
  endif()
endfunction()

# octavo_static_library(VARIABLE NAME PACKAGE): finds libNAME.a, so that the program runs without PACKAGE.
function(octavo_static_library variable name package)
  find_library(${variable} lib${name}.a)
  if(NOT ${variable})
    message(FATAL_ERROR "lib${name}.a is missing: install ${package}, or run scripts/build.sh")
  endif()
endfunction()

# octavo_tests(NAME [libraries...]): the sources in the current folder as the GoogleTest program NAME_test.
function(octavo_tests name)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_executable(${name}_test ${sources})
  target_link_libraries(${name}_test PRIVATE octavo_test_main ${ARGN})
  add_test(NAME ${name} COMMAND ${name}_test)
endfunction()
