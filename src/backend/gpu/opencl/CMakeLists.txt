option(OCTAVO_OPENCL "Build the OpenCL back end, if its headers are installed" ON)
# Only the header is used. The library is opened at run time, so the program starts without it.
find_path(OCTAVO_OPENCL_HEADERS CL/cl.h)

add_library(octavo_backend_opencl STATIC amdgpu_memory.cpp)
target_link_libraries(octavo_backend_opencl PUBLIC octavo_base PRIVATE ${CMAKE_DL_LIBS})

# A driver compiles the kernels from one text: the files that all.cl includes, in its order.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ../kernels/all.cl)
file(STRINGS ../kernels/all.cl includes REGEX "^#include")
set(program "")
foreach(line ${includes})
  string(REGEX MATCH "kernels/[a-z0-9_.]+" part ${line})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ../${part})
  file(READ ../${part} contents)
  string(APPEND program "#line 1 \"${part}\"\n${contents}")
endforeach()
file(CONFIGURE OUTPUT program.cl CONTENT "@program@" @ONLY)
file(CONFIGURE OUTPUT program.inc CONTENT "R\"program(@program@)program\"\n" @ONLY)
set_target_properties(octavo_backend_opencl PROPERTIES PROGRAM ${CMAKE_CURRENT_BINARY_DIR}/program.cl)

if(OCTAVO_OPENCL AND OCTAVO_OPENCL_HEADERS)
  target_sources(octavo_backend_opencl PRIVATE command_buffers.cpp library.cpp listing.cpp
                 opencl_device.cpp program.cpp)
  target_include_directories(octavo_backend_opencl PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
  target_include_directories(octavo_backend_opencl SYSTEM PRIVATE ${OCTAVO_OPENCL_HEADERS})
else()
  message(STATUS "Building without OpenCL, which needs CL/cl.h")
  target_sources(octavo_backend_opencl PRIVATE without_opencl.cpp)
endif()
