# The sources are the same for the real library and for the tests' stand-in, which brings its own CUDA headers.
meshwright_sources(sources ${CMAKE_CURRENT_SOURCE_DIR})
add_library(meshwright_cuda_sources INTERFACE)
target_sources(meshwright_cuda_sources INTERFACE ${sources})
target_link_libraries(meshwright_cuda_sources INTERFACE meshwright_host_copy meshwright_kernels fmt::fmt
                      Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(meshwright_cuda_sources INTERFACE LINKER:--no-undefined)

if(NOT MESHWRIGHT_CUDA)
  message(STATUS "No CUDA back end: MESHWRIGHT_CUDA is off")
  return()
endif()
find_package(CUDAToolkit 12.0 QUIET)
find_path(NCCL_INCLUDE_DIR nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS} ENV NCCL_HOME PATH_SUFFIXES include)
find_library(NCCL_LIBRARY NAMES nccl libnccl.so.2 HINTS ${CUDAToolkit_LIBRARY_DIR} ENV NCCL_HOME PATH_SUFFIXES lib)
if(NOT CUDAToolkit_NVCC_EXECUTABLE OR NOT TARGET CUDA::cublas OR NOT NCCL_INCLUDE_DIR OR NOT NCCL_LIBRARY)
  message(STATUS "No CUDA back end: it needs nvcc 12 or later, cuBLAS and NCCL (see CUDAToolkit_ROOT and NCCL_HOME)")
  return()
endif()

# All machine code comes from one PTX, which is also kept for later GPUs: compiling that is most of nvcc's time.
set(targets sm_80,sm_90,compute_80)
if(CUDAToolkit_VERSION VERSION_GREATER_EQUAL 12.8)
  string(APPEND targets ,sm_100)
endif()
if(MESHWRIGHT_WERROR)
  set(strict --Werror=all-warnings)
endif()
# nvcc is called directly, as enabling the language would add seconds to every fresh configuration.
add_custom_command(
  OUTPUT launches.o
  COMMAND ${CMAKE_CUDA_COMPILER_LAUNCHER} ${CUDAToolkit_NVCC_EXECUTABLE} -std=c++20 -O2 ${strict}
          -gencode arch=compute_80,code=[${targets}] -Xcompiler -fPIC,-fvisibility=hidden -I${PROJECT_SOURCE_DIR}
          -MD -MF launches.d -c ${CMAKE_CURRENT_SOURCE_DIR}/launches.cu -o launches.o
  DEPENDS launches.cu
  DEPFILE ${CMAKE_CURRENT_BINARY_DIR}/launches.d
  VERBATIM)

add_library(meshwright_cuda MODULE launches.o)
meshwright_target(meshwright_cuda)
set_target_properties(meshwright_cuda PROPERTIES CXX_VISIBILITY_PRESET hidden INSTALL_RPATH_USE_LINK_PATH ON
                      BUILD_RPATH ${CUDAToolkit_LIBRARY_DIR} INSTALL_RPATH ${CUDAToolkit_LIBRARY_DIR})
target_compile_definitions(meshwright_cuda PRIVATE MESHWRIGHT_CUBLAS="libcublas.so.${CUDAToolkit_VERSION_MAJOR}")
target_include_directories(meshwright_cuda SYSTEM PRIVATE ${NCCL_INCLUDE_DIR})
target_link_libraries(meshwright_cuda PRIVATE meshwright_cuda_sources CUDA::cudart_static ${NCCL_LIBRARY})
