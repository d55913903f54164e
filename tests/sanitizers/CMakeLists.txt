add_executable(planted_bug planted_bug.cpp)
target_link_libraries(planted_bug PRIVATE Threads::Threads)
target_compile_options(planted_bug PRIVATE -O0)
