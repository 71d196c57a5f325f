octavo_library(octavo_api PUBLIC octavo_engine)
target_include_directories(octavo_api PUBLIC ${PROJECT_SOURCE_DIR}/include)

# The public library is one archive of the objects that the program is made from.
octavo_objects_of(octavo_api objects)
add_library(octavo_public STATIC ${objects})
add_library(octavo::octavo ALIAS octavo_public)
set_target_properties(octavo_public PROPERTIES OUTPUT_NAME octavo EXPORT_NAME octavo
                                               LINKER_LANGUAGE CXX)
target_compile_features(octavo_public INTERFACE cxx_std_20)
target_include_directories(octavo_public INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
# cmake/octavo-config.cmake finds the same libraries for an installed copy.
target_link_libraries(octavo_public PRIVATE CURL::libcurl fmt::fmt hwy::hwy OpenSSL::Crypto
                      PkgConfig::pcre2 PkgConfig::utf8proc simdjson::simdjson spdlog::spdlog
                      Threads::Threads ${CMAKE_DL_LIBS})
