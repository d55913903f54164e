octavo_tests(cuda_mma octavo_cuda octavo_test_support)

# The two families of products must cover the same layers.
target_sources(cuda_mma_test PRIVATE ../hopper/cases.cpp)
