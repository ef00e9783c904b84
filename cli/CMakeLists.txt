find_package(CLI11 REQUIRED)

meshwright_sources(sources .)
add_executable(meshwright ${sources})
meshwright_target(meshwright)
target_link_libraries(meshwright PRIVATE meshwright_sim meshwright_exec CLI11::CLI11)
add_dependencies(meshwright meshwright-rank meshwright_cpu)
