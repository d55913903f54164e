# A build for tests under the sanitizers that OCTAVO_SANITIZE names. scripts/test_sanitizers.sh makes two.
if(NOT CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  message(FATAL_ERROR "OCTAVO_SANITIZE needs clang: add -DCMAKE_CXX_COMPILER=clang++-22")
endif()

# Optimizing instrumented code takes longer than the tests gain from it.
set(CMAKE_BUILD_TYPE Debug)
set(CMAKE_CXX_FLAGS_DEBUG -gline-tables-only)
add_compile_options(-fsanitize=${OCTAVO_SANITIZE} -fno-sanitize-recover=all)
# Clang 22 blames libstdc++ 12 for its own stable_sort.
add_compile_options(-Wno-deprecated-declarations)
add_link_options(-fsanitize=${OCTAVO_SANITIZE})
if(OCTAVO_SANITIZE MATCHES address)
  # An index beyond a span or a vector can stay within allocated memory.
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
endif()
