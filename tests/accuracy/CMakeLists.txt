# scripts/accuracy/training.py builds and drives it.
add_executable(predict_steps EXCLUDE_FROM_ALL predict_steps.cpp)
meshwright_target(predict_steps)
target_link_libraries(predict_steps PRIVATE meshwright_sim)
