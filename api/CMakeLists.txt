# One shared library that exports the public header alone, so that its users need none of our dependencies' headers.
add_library(meshwright_api SHARED library/meshwright.cpp)
add_library(meshwright::meshwright ALIAS meshwright_api)
meshwright_target(meshwright_api)
target_include_directories(meshwright_api PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
                           $<INSTALL_INTERFACE:include>)
target_link_libraries(meshwright_api PRIVATE meshwright_sim)
target_link_options(meshwright_api PRIVATE LINKER:--exclude-libs,ALL)
set_target_properties(meshwright_api PROPERTIES OUTPUT_NAME meshwright EXPORT_NAME meshwright SOVERSION 0
                      CXX_VISIBILITY_PRESET hidden LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

# What the command line, the window and Python ask for.
if(MESHWRIGHT_PROGRAMS)
  meshwright_sources(sources .)
  list(FILTER sources EXCLUDE REGEX "/library/meshwright.cpp$")
  add_library(meshwright_requests STATIC ${sources})
  meshwright_target(meshwright_requests)
  target_link_libraries(meshwright_requests PUBLIC meshwright_sim meshwright_exec)
endif()
