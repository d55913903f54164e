add_executable(reference_runner reference_runner.cpp)
target_link_libraries(reference_runner PRIVATE octavo_onnx)

add_executable(engine_runner engine_runner.cpp)
target_link_libraries(engine_runner PRIVATE octavo_engine)

foreach(runner reference_runner engine_runner)
  target_compile_options(${runner} PRIVATE -O0)
endforeach()
