# The wheel: pyproject.toml builds this, and installs the component `python`.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module Development.SABIModule)
find_package(nanobind CONFIG REQUIRED)

add_library(python_requests STATIC native/requests.cpp)
meshwright_target(python_requests)
target_link_libraries(python_requests PUBLIC meshwright_reports)

# In nanobind's split mode, one module serves Python 3.10 and later. See _native/backend.py.
nanobind_add_module(core BACKEND_MODULE meshwright._native.backend NB_SUPPRESS_WARNINGS native/core.cpp native/values.cpp)
meshwright_target(core)
target_link_libraries(core PRIVATE python_requests)
target_link_options(core PRIVATE LINKER:--exclude-libs,ALL)
set(modules core)
if(Python_VERSION_MINOR EQUAL 11)
  nanobind_add_backend(bundled_backend NB_SUPPRESS_WARNINGS)
  list(APPEND modules bundled_backend)
endif()

install(TARGETS ${modules} DESTINATION meshwright/_native COMPONENT python)
install(TARGETS meshwright DESTINATION meshwright/bin COMPONENT python)
install(TARGETS meshwright-rank meshwright_cpu DESTINATION meshwright/lib/meshwright COMPONENT python)
add_custom_target(python_package DEPENDS ${modules} meshwright)
if(TARGET meshwright_cuda)
  install(TARGETS meshwright_cuda DESTINATION meshwright/lib/meshwright COMPONENT python)
endif()

# The results' attributes, for editors and type checkers, as the records of api/ list them.
add_executable(write_stubs native/write_stubs.cpp)
meshwright_target(write_stubs)
target_link_libraries(write_stubs PRIVATE python_requests)
add_custom_command(OUTPUT _keys.pyi COMMAND write_stubs > _keys.pyi DEPENDS write_stubs)
add_custom_target(stubs DEPENDS _keys.pyi)
add_dependencies(python_package stubs)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/_keys.pyi DESTINATION meshwright COMPONENT python)
