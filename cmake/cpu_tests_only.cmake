# Stands in for the rest of the project when only the CPU back end's tests are wanted, as under an emulator.
# It builds them into one program, cpu_test, and optimizes only what the run would wait for.
find_package(GTest REQUIRED)
set(CMAKE_CXX_FLAGS_RELEASE "")
include_directories(include src tests)
add_compile_definitions(OCTAVO_VERSION="${PROJECT_VERSION}")
# The linker drops what the tests do not call before it looks for what that would need.
add_compile_options(-ffunction-sections -fdata-sections)
add_link_options(-Wl,--gc-sections)

# If the linker misses a function, its file belongs in one of these two lists.
file(GLOB hot CONFIGURE_DEPENDS src/base/arrays.cpp src/base/half.cpp src/base/tensor.cpp src/plan/reference*.cpp
     tests/support/kernel_tester.cpp tests/support/layers.cpp)
file(GLOB cold CONFIGURE_DEPENDS src/base/cgroups.cpp src/base/check.cpp src/base/fmt.cpp src/base/parallel.cpp
     src/base/interruption.cpp src/base/text.cpp src/graph/*.cpp src/ops/arithmetic.cpp src/ops/cell.cpp
     src/ops/recurrent.cpp src/ops/rules.cpp src/plan/chain.cpp src/plan/gained_step.cpp src/plan/layer.cpp
     src/plan/pack*.cpp tests/support/*_cases.cpp tests/support/node_layers.cpp)
file(GLOB_RECURSE tests CONFIGURE_DEPENDS tests/backends/cpu/*.cpp)

add_library(octavo_hot OBJECT ${hot})
target_compile_options(octavo_hot PRIVATE -O1)

add_library(octavo_plan STATIC ${cold} $<TARGET_OBJECTS:octavo_hot>)
target_link_libraries(octavo_plan PUBLIC Threads::Threads GTest::gmock)
octavo_precompile(octavo_plan modules <random> <gtest/gtest.h> <gmock/gmock.h> <plan/backend.h> <thread>)

add_subdirectory(src/backends/cpu)
# The kernels are compiled as they are for users.
file(GLOB_RECURSE kernels CONFIGURE_DEPENDS src/backends/cpu/*_neon.cpp src/backends/cpu/*_dotprod.cpp
     src/backends/cpu/direct/*_portable.cpp)
set_property(SOURCE ${kernels} TARGET_DIRECTORY octavo_cpu APPEND PROPERTY COMPILE_OPTIONS -O2)

add_executable(cpu_test ${tests})
target_compile_options(cpu_test PRIVATE -fPIC)
set_target_properties(cpu_test PROPERTIES POSITION_INDEPENDENT_CODE OFF)
target_link_libraries(cpu_test PRIVATE octavo_cpu GTest::gtest_main)
octavo_precompile(cpu_test modules)
