# The arithmetic that back ends share. It goes into their shared libraries, and takes of model only headers and
# the kernels' signatures.
find_package(OpenMP REQUIRED COMPONENTS CXX)
find_path(CBLAS_INCLUDE_DIR cblas.h PATH_SUFFIXES openblas REQUIRED)

meshwright_sources(sources ${CMAKE_CURRENT_SOURCE_DIR})
add_library(meshwright_kernels STATIC ${sources} ${PROJECT_SOURCE_DIR}/model/plan/kernel_signature.cpp
            ${PROJECT_SOURCE_DIR}/model/plan/kernel_fault.cpp)
meshwright_target(meshwright_kernels)
set_target_properties(meshwright_kernels PROPERTIES CXX_VISIBILITY_PRESET hidden)
target_include_directories(meshwright_kernels SYSTEM PRIVATE ${CBLAS_INCLUDE_DIR})
# Loops with square roots and comparisons vectorise only if those have no side effects. No result changes.
target_compile_options(meshwright_kernels PRIVATE -fno-math-errno -fno-trapping-math)
target_link_libraries(meshwright_kernels PRIVATE OpenMP::OpenMP_CXX ${CMAKE_DL_LIBS})
# OpenMP's idle threads outlive a call, so a library that holds this one is never unloaded.
target_link_options(meshwright_kernels INTERFACE LINKER:-z,nodelete)
