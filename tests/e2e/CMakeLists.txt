# test_examples.py runs it.
add_library(Octavo::octavo ALIAS octavo_engine)
add_subdirectory(${PROJECT_SOURCE_DIR}/examples/cpp examples)
