octavo_library(octavo_cli PUBLIC octavo_server
               PRIVATE octavo_image octavo_text CLI11::CLI11 PkgConfig::libedit PkgConfig::utf8proc yaml-cpp)
# Nothing here runs for long, and optimizing it fully would double its time to compile.
target_compile_options(octavo_cli PRIVATE $<$<CONFIG:Release>:-Og>)

add_executable(octavo main.cpp)
target_link_libraries(octavo PRIVATE octavo_cli)
set_target_properties(octavo PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_link_libraries(octavo_cli PRIVATE octavo_bench octavo_eval octavo_profile octavo_quantize)

add_executable(write_manual manual/main.cpp)
target_link_libraries(write_manual PRIVATE octavo_cli)
set(manual_files octavo.1 octavo.bash _octavo octavo.fish)
string(TIMESTAMP today %Y-%m-%d UTC)
add_custom_command(OUTPUT ${manual_files} COMMAND write_manual ${today} DEPENDS write_manual)
add_custom_target(manual ALL DEPENDS ${manual_files})
