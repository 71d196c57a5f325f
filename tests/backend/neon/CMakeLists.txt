# The back ends and their suite for Arm. It takes only headers and sources from the host's
# packages, so no Arm libraries need to be installed.
cmake_minimum_required(VERSION 3.22)
project(octavo_neon LANGUAGES CXX)

cmake_path(SET root NORMALIZE ${CMAKE_CURRENT_SOURCE_DIR}/../../..)
set(OCTAVO_WARNINGS_AS_ERRORS ON)
set(OCTAVO_MOLD OFF)
include(${root}/cmake/toolchain.cmake)

set(googletest /usr/src/googletest/googletest)
file(GLOB_RECURSE product CONFIGURE_DEPENDS ${root}/src/backend/cpu/*.cpp
     ${root}/src/backend/ref/*.cpp ${root}/src/ops/*.cpp)
foreach(name error log machine mapped_file memory_block number_formats printable thread_pool
             topology turns work_watch)
  list(APPEND product ${root}/src/base/${name}.cpp)
endforeach()
file(GLOB suite CONFIGURE_DEPENDS ../*.cpp)
list(APPEND suite ${googletest}/src/gtest-all.cc ${googletest}/src/gtest_main.cc)
set_source_files_properties(${suite} PROPERTIES COMPILE_OPTIONS -O0)

add_executable(conformance ${product} ${root}/src/checkpoint/quantized_tensor.cpp ${suite})
target_include_directories(conformance PRIVATE ${root}/src ${root}/tests)
target_include_directories(conformance SYSTEM PRIVATE ${googletest})
target_compile_definitions(conformance PRIVATE FMT_HEADER_ONLY)
target_link_options(conformance PRIVATE -static)
