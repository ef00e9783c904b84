add_subdirectory(kernels)

meshwright_sources(sources runtime launch)
add_library(meshwright_exec STATIC ${sources})
meshwright_target(meshwright_exec)
target_link_libraries(meshwright_exec PUBLIC meshwright_model PRIVATE ${CMAKE_DL_LIBS})

# What each rank runs. It lies beside the back ends, since nobody starts it by hand.
add_executable(meshwright-rank rank/main.cpp)
meshwright_target(meshwright-rank)
target_link_libraries(meshwright-rank PRIVATE meshwright_exec)
set_target_properties(meshwright-rank PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})

add_subdirectory(cpu)
add_subdirectory(cuda)
