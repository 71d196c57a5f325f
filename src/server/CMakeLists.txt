octavo_library(octavo_server PUBLIC octavo_base octavo_engine PRIVATE octavo_text Boost::headers)
target_compile_definitions(octavo_server PUBLIC OCTAVO_VERSION="${PROJECT_VERSION}")
