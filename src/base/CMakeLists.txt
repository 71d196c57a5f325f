octavo_library(octavo_base PUBLIC fmt::fmt nlohmann_json::nlohmann_json Threads::Threads
                           PRIVATE spdlog::spdlog)
