add_executable(binding binding.cpp)
target_link_libraries(binding PRIVATE octavo_engine)

add_executable(new_counts new_counts.cpp)
target_link_libraries(new_counts PRIVATE octavo_engine)
