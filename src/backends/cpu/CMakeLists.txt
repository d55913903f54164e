octavo_module(cpu octavo_plan)

# A file's name picks its instruction set; see isa.h. On other processors such files are left out.
set(flags_avx2 -mavx2 -mfma -mf16c -mbmi2)
set(flags_avxvnni ${flags_avx2} -mavxvnni)
set(flags_avx512 ${flags_avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
set(flags_vnni ${flags_avx512} -mavx512vnni)
set(flags_amx ${flags_vnni} -mavx512vbmi -mamx-tile -mamx-int8)
# Highway 1.0 marks its NEON functions "+crypto", and g++ inlines them only into code with that flag. No such
# instruction is ever used. Its portable loops are NEON too, and must not become SVE, whose vectors have no size.
# Scheduling before registers are assigned makes g++ 12 spill sums.
set(flags_neon -march=armv8-a+crypto -fno-schedule-insns)
set(flags_dotprod -march=armv8.2-a+dotprod+crypto -fno-schedule-insns)
set(x86_levels avx2 avxvnni avx512 vnni amx)
set(arm_levels neon dotprod)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(own_levels ${x86_levels})
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  set(own_levels ${arm_levels})
  file(GLOB sources CONFIGURE_DEPENDS direct/simd/*_portable.cpp)
  set_source_files_properties(${sources} PROPERTIES COMPILE_OPTIONS "${flags_neon}" SKIP_PRECOMPILE_HEADERS ON)
endif()
foreach(level ${x86_levels} ${arm_levels})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *_${level}.cpp)
  if(level IN_LIST own_levels)
    set_source_files_properties(${sources} PROPERTIES COMPILE_OPTIONS "${flags_${level}}"
                                                      SKIP_PRECOMPILE_HEADERS ON)
  else()
    set_source_files_properties(${sources} PROPERTIES HEADER_FILE_ONLY ON)
  endif()
endforeach()

# What a compiler inlines depends on the rest of the unit, and must not change for the kernels.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *_portable.cpp)
set_source_files_properties(${sources} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

# These scan every weight while an engine loads.
set_source_files_properties(dense/weights.cpp dense/winograd.cpp PROPERTIES COMPILE_OPTIONS -ftree-vectorize)

include(direct/direct.cmake)
