# One program holds any back end to exec/backend.h: the library that MESHWRIGHT_BACKEND_PATH names, or else the CPU's.
meshwright_test(exec/conformance ${CMAKE_DL_LIBS})
add_dependencies(${test_target} meshwright_cpu)
