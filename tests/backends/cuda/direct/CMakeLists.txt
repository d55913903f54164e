octavo_tests(cuda_direct octavo_cuda octavo_test_support)

find_path(CUDA_HEADERS cuda.h HINTS ENV CUDA_HOME /usr/local/cuda PATH_SUFFIXES include)
if(CUDA_HEADERS)
  target_include_directories(cuda_direct_test SYSTEM PRIVATE ${CUDA_HEADERS})
endif()
