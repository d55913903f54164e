find_package(GTest REQUIRED)

add_library(octavo_test_main INTERFACE)
target_link_libraries(octavo_test_main INTERFACE GTest::gmock GTest::gtest_main)
target_include_directories(octavo_test_main INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})
# The tests' own code is rarely hot, and GoogleTest's macros are slow to optimize.
target_compile_options(octavo_test_main INTERFACE -O0)

file(GLOB_RECURSE lists CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */CMakeLists.txt)
list(REMOVE_ITEM lists CMakeLists.txt)
foreach(list ${lists})
  get_filename_component(folder ${list} DIRECTORY)
  add_subdirectory(${folder})
endforeach()
