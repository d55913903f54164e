octavo_module(cpu octavo_plan)

# A file's name picks its instruction set; see isa.h. On other processors such files are left out.
set(flags_avx2 -mavx2 -mfma -mf16c -mbmi2)
set(flags_avx512 ${flags_avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
set(flags_vnni ${flags_avx512} -mavx512vnni)
foreach(level avx2 avx512 vnni)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *_${level}.cpp)
  if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
    set_source_files_properties(${sources} PROPERTIES COMPILE_OPTIONS "${flags_${level}}"
                                                      SKIP_PRECOMPILE_HEADERS ON)
  else()
    set_source_files_properties(${sources} PROPERTIES HEADER_FILE_ONLY ON)
  endif()
endforeach()

# These scan every weight while an engine loads.
set_source_files_properties(dense/weights.cpp dense/winograd.cpp PROPERTIES COMPILE_OPTIONS -ftree-vectorize)

include(direct/direct.cmake OPTIONAL)
