octavo_module(cpu octavo_plan)

# A file's name picks its instruction set; see isa.h. On other processors such files are left out.
set(flags_avx2 -mavx2 -mfma -mf16c -mbmi2)
set(flags_avxvnni ${flags_avx2} -mavxvnni)
set(flags_avx512 ${flags_avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
set(flags_vnni ${flags_avx512} -mavx512vnni)
set(flags_amx ${flags_vnni} -mavx512vbmi -mamx-tile -mamx-int8)
foreach(level avx2 avxvnni avx512 vnni amx)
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
