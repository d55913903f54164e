file(GLOB trtexec CONFIGURE_DEPENDS trtexec/*.cpp)
add_library(octavo_commands STATIC commands.cpp console.cpp diff_command.cpp values.cpp ${trtexec})
target_link_libraries(octavo_commands PUBLIC octavo_report)

add_executable(octavo main.cpp)
target_link_libraries(octavo PRIVATE octavo_commands)
# The program then needs only the C library.
target_link_options(octavo PRIVATE -static-libstdc++ -static-libgcc)
# CLI11 runs once, and takes far longer to optimize than to run.
set_source_files_properties(main.cpp PROPERTIES COMPILE_OPTIONS -O0)
