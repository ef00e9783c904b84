# What the views draw, worked out without Qt.
meshwright_sources(sources models)
add_library(meshwright_window_models STATIC ${sources})
meshwright_target(meshwright_window_models)
target_link_libraries(meshwright_window_models PUBLIC meshwright_reports)

# Objects and not an archive, so that the linker keeps the resources.
meshwright_sources(sources app dialogs editor paint views window)
add_library(meshwright_window OBJECT ${sources} resources/resources.qrc)
meshwright_target(meshwright_window)
set_target_properties(meshwright_window PROPERTIES AUTOMOC ON AUTORCC ON)
target_compile_definitions(meshwright_window PUBLIC QT_NO_KEYWORDS)
target_link_libraries(meshwright_window PUBLIC meshwright_window_models Qt6::Widgets Qt6::Svg)

add_executable(meshwright-gui main.cpp)
meshwright_target(meshwright-gui)
target_link_libraries(meshwright-gui PRIVATE meshwright_window)
# The Run button starts it.
add_dependencies(meshwright-gui meshwright)
