# `./dev fuzz` configures a build of its own, with Clang's sanitizers. The usual build replays seeds and findings.
if(NOT MESHWRIGHT_FUZZ)
  add_executable(test_fuzz replay_test.cpp targets.cpp)
  meshwright_target(test_fuzz)
  target_compile_options(test_fuzz PRIVATE -O0)
  target_link_libraries(test_fuzz PRIVATE test_support meshwright_sim GTest::gmock_main)
  add_test(NAME fuzz COMMAND test_fuzz --gtest_brief=1 WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  return()
endif()

add_executable(fuzzer fuzzer.cpp targets.cpp ../support/checkpoints.cpp ../support/temporary_folder.cpp)
meshwright_target(fuzzer)
target_link_libraries(fuzzer PRIVATE meshwright_sim)
target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
target_precompile_headers(meshwright_model PRIVATE <algorithm> <filesystem> <functional> <map> <numeric> <optional> <set>
                          <string> <variant> <vector> <fmt/core.h>)

# Optimising under the sanitizers is slow, so only the byte parsers get it.
set(model ${PROJECT_SOURCE_DIR}/model)
file(GLOB parsers ${model}/checkpoint/formats/*.cpp ${model}/checkpoint/f*.cpp ${model}/checkpoint/boxes.cpp
     ${model}/checkpoint/cast.cpp ${model}/plan/format/read.cpp)
set_source_files_properties(${parsers} TARGET_DIRECTORY meshwright_model PROPERTIES COMPILE_OPTIONS -O1
                            SKIP_PRECOMPILE_HEADERS ON)
