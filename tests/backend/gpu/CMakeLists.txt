file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(octavo_opencl_test ${sources})
target_link_libraries(octavo_opencl_test PRIVATE octavo_conformance octavo_backend_gpu
                                                 octavo_backend_opencl)
target_compile_options(octavo_opencl_test PRIVATE -O0)
add_dependencies(unit_tests octavo_opencl_test)
gtest_discover_tests(octavo_opencl_test DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60)
