add_test(NAME testbed COMMAND bash tests/testbed/check.sh $<TARGET_FILE_DIR:meshwright>
         WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
set_tests_properties(testbed PROPERTIES TIMEOUT 900 SKIP_RETURN_CODE 77)
