# Only the public library, so that a fault in its list of dependencies shows here.
octavo_test(octavo_api_test octavo::octavo)
target_include_directories(octavo_api_test PRIVATE ${PROJECT_SOURCE_DIR}/src)
