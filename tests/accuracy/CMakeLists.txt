# The scripts of scripts/accuracy build and drive it.
add_executable(fit_presets EXCLUDE_FROM_ALL fit_presets.cpp fit_library.cpp fit_slopes.cpp predict_steps.cpp)
meshwright_target(fit_presets)
target_link_libraries(fit_presets PRIVATE meshwright_sim)
