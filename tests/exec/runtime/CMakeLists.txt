# A third vendor's back end, in C. It stays out of the folder where meshwright finds its own.
add_library(test_plug_in MODULE plug_in.c)
target_include_directories(test_plug_in PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_options(test_plug_in PRIVATE -Wall -Wextra $<$<BOOL:${MESHWRIGHT_WERROR}>:-Werror>)
target_compile_definitions(test_plug_in PRIVATE CPU_BACKEND="$<TARGET_FILE:meshwright_cpu>")
target_link_libraries(test_plug_in PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(test_plug_in PROPERTIES OUTPUT_NAME meshwright_acme C_STANDARD 11
                                              LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/test-plug-in)

meshwright_test(exec/runtime meshwright_sim meshwright_exec)
add_dependencies(${test_target} meshwright test_plug_in stand_in_backend)
