octavo_library(octavo_cli PUBLIC octavo_server
               PRIVATE octavo_text CLI11::CLI11 PkgConfig::libedit yaml-cpp)

add_executable(octavo main.cpp)
target_link_libraries(octavo PRIVATE octavo_cli)
set_target_properties(octavo PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_link_libraries(octavo_cli PRIVATE octavo_bench octavo_eval octavo_quantize)
