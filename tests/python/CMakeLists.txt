# Never built: it gives clang-tidy a command for the programs that test_package_install.py compiles.
file(GLOB programs CONFIGURE_DEPENDS frozen/*.cpp)
add_library(frozen_programs OBJECT EXCLUDE_FROM_ALL ${programs})
target_include_directories(frozen_programs PRIVATE ${PROJECT_SOURCE_DIR}/include)
set_target_properties(frozen_programs PROPERTIES UNITY_BUILD OFF)
