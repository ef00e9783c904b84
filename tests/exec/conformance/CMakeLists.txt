# One program holds any back end to exec/backend.h: the library that MESHWRIGHT_BACKEND_PATH names, or else the CPU's.
meshwright_test(exec/conformance ${CMAKE_DL_LIBS})
add_dependencies(${test_target} meshwright_cpu)

# The stand-in orders streams by its seed. With the older NCCL, the back end has to order communicators itself.
function(conform_on_stand_in name filter)
  add_test(NAME exec/conformance/${name} COMMAND ${test_target} --gtest_brief=1 --gtest_filter=${filter})
  set_tests_properties(exec/conformance/${name} PROPERTIES TIMEOUT 900
                       ENVIRONMENT "MESHWRIGHT_BACKEND_PATH=$<TARGET_FILE:stand_in_backend>;${ARGN}")
endfunction()
add_dependencies(${test_target} stand_in_backend)
conform_on_stand_in(stand-in *)
conform_on_stand_in(older-nccl Streams.*:Ranks.Order*:Ranks.Every* MESHWRIGHT_STAND_IN_SEED=2
                    MESHWRIGHT_STAND_IN_NCCL=22403)
conform_on_stand_in(one-gpu Ranks.Order* MESHWRIGHT_STAND_IN_SEED=3 MESHWRIGHT_STAND_IN_GPUS=1
                    MESHWRIGHT_STAND_IN_SERIAL=1)
