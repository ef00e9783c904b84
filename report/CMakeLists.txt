# The results of api/ in words, for the command line and Python.
meshwright_sources(sources .)
add_library(meshwright_reports STATIC ${sources})
meshwright_target(meshwright_reports)
target_link_libraries(meshwright_reports PUBLIC meshwright_requests)
