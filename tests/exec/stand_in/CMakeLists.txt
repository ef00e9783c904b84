# CUDA, cuBLAS and NCCL played by the CPU, and the real back end's source built against them. Neither is installed.
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/stand-in)

meshwright_sources(sources library)
add_library(cuda_stand_in SHARED ${sources})
meshwright_target(cuda_stand_in)
target_include_directories(cuda_stand_in PUBLIC include)
target_link_libraries(cuda_stand_in PRIVATE fmt::fmt Threads::Threads)
# Its threads outlive the back end.
target_link_options(cuda_stand_in PRIVATE LINKER:-z,nodelete LINKER:-Bsymbolic)
# The fortified longjmp refuses to jump between stacks.
set_source_files_properties(library/fiber.cpp PROPERTIES COMPILE_OPTIONS -U_FORTIFY_SOURCE)

set(launches ${PROJECT_SOURCE_DIR}/exec/cuda/launches.cu)
set_source_files_properties(${launches} PROPERTIES LANGUAGE CXX COMPILE_OPTIONS -fno-strict-aliasing)
add_library(stand_in_backend MODULE ${launches})
meshwright_target(stand_in_backend)
set_target_properties(stand_in_backend PROPERTIES OUTPUT_NAME meshwright_cuda CXX_VISIBILITY_PRESET hidden)
target_compile_definitions(stand_in_backend PRIVATE MESHWRIGHT_CUBLAS="$<TARGET_FILE_NAME:cuda_stand_in>")
target_link_libraries(stand_in_backend PRIVATE meshwright_cuda_sources cuda_stand_in)

add_executable(test_exec_stand_in planted_test.cpp)
meshwright_target(test_exec_stand_in)
target_compile_options(test_exec_stand_in PRIVATE -O0)
target_link_libraries(test_exec_stand_in PRIVATE cuda_stand_in GTest::gmock_main)
add_test(NAME exec/stand_in COMMAND test_exec_stand_in --gtest_brief=1)
set_tests_properties(exec/stand_in PROPERTIES TIMEOUT 900)
