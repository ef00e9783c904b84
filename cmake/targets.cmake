# Lists the .cpp files under the given folders, so that a new file needs no edit here.
function(meshwright_sources result)
  list(TRANSFORM ARGN APPEND "/*.cpp" OUTPUT_VARIABLE patterns)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${patterns})
  set(${result} ${sources} PARENT_SCOPE)
endfunction()

# Gives a target the project's include root and warnings.
function(meshwright_target target)
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
  target_compile_features(${target} PUBLIC cxx_std_20)
  # GCC 12 reports false overlaps and uninitialised reads inside std::string and std::optional.
  set(warnings -Wall -Wextra -Wshadow=local -Wno-missing-field-initializers -Wno-restrict -Wno-maybe-uninitialized)
  if(NOT CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
    set(warnings -Wall -Wextra -Wno-missing-field-initializers)
  endif()
  if(MESHWRIGHT_WERROR)
    list(APPEND warnings -Werror)
  endif()
  target_compile_options(${target} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:${warnings}>)
endfunction()

# Adds a static library of the folder's sources. It is position-independent for the Python module's sake, and by default
# that keeps the compiler from inlining any function that another library could replace.
function(meshwright_library target)
  meshwright_sources(sources .)
  add_library(${target} STATIC ${sources} ${ARGN})
  meshwright_target(${target})
  target_compile_options(${target} PRIVATE -fno-semantic-interposition)
endfunction()
