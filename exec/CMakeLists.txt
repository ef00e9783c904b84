add_subdirectory(kernels)

meshwright_sources(sources runtime launch)
add_library(meshwright_exec STATIC ${sources})
meshwright_target(meshwright_exec)
target_link_libraries(meshwright_exec PUBLIC meshwright_model PRIVATE ${CMAKE_DL_LIBS})
add_subdirectory(cpu)
add_subdirectory(cuda)
