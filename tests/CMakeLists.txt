include(GoogleTest)

# Every GoogleTest program, without the tools and benchmarks.
add_custom_target(unit_tests)

add_library(octavo_test_support INTERFACE)
target_include_directories(octavo_test_support INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(octavo_test_support INTERFACE rapidcheck)

foreach(folder base image checkpoint text chat comm backend sched engine eval quantize server bench api cli
               fuzz)
  add_subdirectory(${folder})
endforeach()
