find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

# From Python 3.12, one build serves all later releases.
nanobind_add_module(_core STABLE_ABI NB_SUPPRESS_WARNINGS NB_DOMAIN octavo binding/arguments.cpp binding/module.cpp
                    binding/running.cpp)
target_link_libraries(_core PRIVATE octavo_report)
target_link_options(_core PRIVATE -Wl,--exclude-libs,ALL)
# They only pass arguments on, and take far longer to optimize than to run.
set_source_files_properties(binding/arguments.cpp binding/module.cpp PROPERTIES COMPILE_OPTIONS -O0)

# The wheel's layout. pip adds the Python files.
set(in_wheel COMPONENT wheel EXCLUDE_FROM_ALL)
install(TARGETS _core DESTINATION octavo ${in_wheel})
install(TARGETS octavo DESTINATION octavo/bin ${in_wheel})
octavo_bundle(_core octavo lib ${in_wheel})
