octavo_module(quantize octavo_runtime)

# These pass over every value of calibration, or every weight.
set_source_files_properties(linear_algebra.cpp peaks.cpp row_sample.cpp PROPERTIES COMPILE_OPTIONS -ftree-vectorize)
