add_executable(binding binding.cpp)
target_link_libraries(binding PRIVATE octavo_engine)

add_executable(host_time host_time.cpp)
target_link_libraries(host_time PRIVATE octavo_engine)
