file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(octavo_backend_gpu STATIC ${sources})
target_link_libraries(octavo_backend_gpu PUBLIC octavo_ops PRIVATE octavo_backend_cpu)

add_subdirectory(opencl)
add_subdirectory(cuda)
