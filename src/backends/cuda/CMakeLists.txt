octavo_module(cuda octavo_plan ${CMAKE_DL_LIBS})
