# The kernel benchmarks of `./dev gpu-check`. They call CUDA themselves only for the copy that they compare with.
function(speed_program name cuda)
  add_executable(${name} EXCLUDE_FROM_ALL speed.cpp ../exec/conformance/rig.cpp)
  meshwright_target(${name})
  target_link_libraries(${name} PRIVATE test_support ${cuda} ${CMAKE_DL_LIBS})
endfunction()

speed_program(stand_in_speed cuda_stand_in)
if(TARGET meshwright_cuda)
  find_package(CUDAToolkit REQUIRED)
  speed_program(gpu_speed CUDA::cudart_static)
endif()
