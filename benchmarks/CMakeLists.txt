add_executable(binding binding.cpp)
target_link_libraries(binding PRIVATE octavo_engine)
