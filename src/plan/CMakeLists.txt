octavo_module(plan octavo_rewrite)
# Its loops over all weights are vectorized only at this level.
set_source_files_properties(magnitudes.cpp PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)
