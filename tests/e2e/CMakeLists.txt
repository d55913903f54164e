# test_examples.py runs it.
add_subdirectory(${PROJECT_SOURCE_DIR}/examples/cpp examples)
