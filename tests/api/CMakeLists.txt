meshwright_test(api meshwright::meshwright)
# Built here too, so that the linters see it.
add_executable(pick_degree ${PROJECT_SOURCE_DIR}/examples/library/pick_degree.cpp)
meshwright_target(pick_degree)
target_link_libraries(pick_degree PRIVATE meshwright::meshwright)

if(NOT MESHWRIGHT_SANITIZE)
  add_test(NAME installed COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/installed.sh ${PROJECT_BINARY_DIR}
           WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
endif()
