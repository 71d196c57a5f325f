cmake_minimum_required(VERSION 3.22)
project(octavo VERSION 0.1.0 LANGUAGES CXX)

option(OCTAVO_BUILD_TESTS "Build the tests and kernel benchmarks" OFF)
option(OCTAVO_WARNINGS_AS_ERRORS "Stop at a compiler warning" OFF)
option(OCTAVO_UNITY "Compile each folder's sources together" ON)
option(OCTAVO_MPI "Support several ranks, if MPICH is installed" ON)

include(cmake/toolchain.cmake)
include(cmake/dependencies.cmake)
include(cmake/targets.cmake)

# Lowest layer first. scripts/check_layering.py holds includes to the same order.
foreach(folder base image checkpoint text chat comm ops backend/ref backend/cpu backend/gpu model
               sched device ranks loader profile draft engine embed eval quantize http server bench
               api cli)
  add_subdirectory(src/${folder})
endforeach()

include(cmake/install.cmake)
include(cmake/debian.cmake)

if(OCTAVO_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(benchmarks)
endif()
