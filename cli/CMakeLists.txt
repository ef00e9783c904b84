find_package(CLI11 REQUIRED)

# Results in words. Python prints them too.
meshwright_sources(sources report)
add_library(meshwright_reports STATIC ${sources} terminal.cpp)
meshwright_target(meshwright_reports)
target_link_libraries(meshwright_reports PUBLIC meshwright_requests)

meshwright_sources(sources .)
list(FILTER sources EXCLUDE REGEX "/(report/[^/]*|terminal.cpp)$")
add_executable(meshwright ${sources})
meshwright_target(meshwright)
target_link_libraries(meshwright PRIVATE meshwright_reports CLI11::CLI11)
add_dependencies(meshwright meshwright-rank meshwright_cpu)
if(TARGET meshwright_cuda)
  add_dependencies(meshwright meshwright_cuda)
endif()
