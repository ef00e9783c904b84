find_library(GLOO_LIBRARY gloo REQUIRED)
find_path(GLOO_INCLUDE_DIR gloo/transport/tcp/device.h REQUIRED)

# Copies within host memory, which other back ends need too.
add_library(meshwright_host_copy STATIC box_copy.cpp elements.cpp)
meshwright_target(meshwright_host_copy)
set_target_properties(meshwright_host_copy PROPERTIES CXX_VISIBILITY_PRESET hidden)

meshwright_sources(sources .)
list(FILTER sources EXCLUDE REGEX "/(box_copy|elements).cpp$")
add_library(meshwright_cpu MODULE ${sources} ../runtime/host_memory.cpp)
meshwright_target(meshwright_cpu)
set_target_properties(meshwright_cpu PROPERTIES CXX_VISIBILITY_PRESET hidden)
target_include_directories(meshwright_cpu SYSTEM PRIVATE ${GLOO_INCLUDE_DIR})
target_link_libraries(meshwright_cpu PRIVATE meshwright_host_copy meshwright_kernels ${GLOO_LIBRARY} fmt::fmt Threads::Threads)
target_link_options(meshwright_cpu PRIVATE LINKER:--no-undefined)
# GCC vectorises loops of unknown length only at -O3.
set_source_files_properties(elements.cpp PROPERTIES COMPILE_OPTIONS "-fopenmp-simd;$<$<NOT:$<CONFIG:Debug>>:-O3>")
