octavo_module(base Threads::Threads)
target_include_directories(octavo_base PUBLIC ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
target_compile_definitions(octavo_base PUBLIC OCTAVO_VERSION="${PROJECT_VERSION}")
# Its explicit instantiations must come before any use.
set_source_files_properties(fmt.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
octavo_static_library(XXHASH_LIBRARY xxhash libxxhash-dev)
target_link_libraries(octavo_base PRIVATE ${XXHASH_LIBRARY})
