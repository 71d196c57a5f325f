octavo_library(octavo_base PUBLIC fmt::fmt nlohmann_json::nlohmann_json Threads::Threads
                           PRIVATE spdlog::spdlog)
# Loading widens every weight, and GCC vectorises those loops only at this level.
set_source_files_properties(number_formats.cpp PROPERTIES COMPILE_OPTIONS -O3)
target_compile_definitions(octavo_base PUBLIC OCTAVO_VERSION="${PROJECT_VERSION}")
