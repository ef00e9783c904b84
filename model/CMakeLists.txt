find_package(nlohmann_json REQUIRED)
find_package(yaml-cpp REQUIRED)
find_library(DEFLATE_LIBRARY deflate REQUIRED)
find_package(pugixml REQUIRED)
find_library(TOML_LIBRARY tomlplusplus REQUIRED)
find_library(XXHASH_LIBRARY xxhash REQUIRED)

set(data ${PROJECT_SOURCE_DIR}/data)
file(GLOB_RECURSE bundled CONFIGURE_DEPENDS RELATIVE ${data} ${data}/*.yaml ${data}/*.json)
list(TRANSFORM bundled PREPEND ${data}/ OUTPUT_VARIABLE bundled_paths)
add_custom_command(
  OUTPUT bundled_data.cpp
  COMMAND ${CMAKE_COMMAND} -DROOT=${data} "-DFILES=${bundled}" -DOUTPUT=bundled_data.cpp
          -P ${PROJECT_SOURCE_DIR}/cmake/embed_data.cmake
  DEPENDS ${bundled_paths} ${PROJECT_SOURCE_DIR}/cmake/embed_data.cmake
  VERBATIM)

# Each file of model families is found by its name.
file(GLOB families CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/nn/families nn/families/*.cpp)
list(TRANSFORM families REPLACE "(.*)\\.cpp" "MESHWRIGHT_FAMILY(\\1)\n")
list(JOIN families "" families)
file(CONFIGURE OUTPUT families.inc CONTENT "${families}")
set_source_files_properties(nn/config/family.cpp PROPERTIES INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR})

meshwright_library(meshwright_model bundled_data.cpp)
set_source_files_properties(base/version.cpp PROPERTIES COMPILE_DEFINITIONS MESHWRIGHT_VERSION="${PROJECT_VERSION}")
# Lets the casts vectorise, which makes them three to six times as fast.
set_source_files_properties(checkpoint/cast.cpp PROPERTIES COMPILE_OPTIONS "$<$<NOT:$<CONFIG:Debug>>:-O3>;-fno-trapping-math")
target_link_libraries(meshwright_model PUBLIC fmt::fmt Threads::Threads PRIVATE nlohmann_json::nlohmann_json yaml-cpp pugixml::pugixml ${XXHASH_LIBRARY} ${DEFLATE_LIBRARY} ${TOML_LIBRARY})
