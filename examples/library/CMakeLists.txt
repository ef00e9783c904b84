cmake_minimum_required(VERSION 3.25)
project(pick_degree LANGUAGES CXX)

# Takes an installed meshwright, or builds the one at MESHWRIGHT_URL.
if(MESHWRIGHT_URL)
  include(FetchContent)
  FetchContent_Declare(meshwright GIT_REPOSITORY ${MESHWRIGHT_URL} GIT_TAG main)
  FetchContent_MakeAvailable(meshwright)
else()
  find_package(meshwright 0.1 REQUIRED)
endif()

add_executable(pick_degree pick_degree.cpp)
target_link_libraries(pick_degree PRIVATE meshwright::meshwright)
