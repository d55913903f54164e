# A project of its own: cmake -S examples/cpp -B classify -DCMAKE_PREFIX_PATH=PREFIX
cmake_minimum_required(VERSION 3.25)
project(Classify LANGUAGES CXX)

# Octavo's own tests build it in their tree.
if(NOT TARGET Octavo::octavo)
  find_package(Octavo 0.1 REQUIRED)
endif()

add_executable(classify classify.cpp)
target_link_libraries(classify PRIVATE Octavo::octavo)
