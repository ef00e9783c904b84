file(GLOB_RECURSE pages CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/docs/*.md)
foreach(page README.md ${pages})
  add_test(NAME ${page} COMMAND python3 ${CMAKE_CURRENT_SOURCE_DIR}/check_page.py ${page} ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}
           WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(${page} PROPERTIES TIMEOUT 900 LABELS docs)
endforeach()
