# The conformance suite, for the back ends that a program's tested_backends() names.
add_library(octavo_conformance OBJECT attention_test.cpp delta_net_test.cpp experts_test.cpp
                                      int4_test.cpp linear_test.cpp rows_test.cpp sampler_test.cpp)
target_link_libraries(octavo_conformance PUBLIC octavo_backend_ref octavo_test_support
                                                GTest::gtest_main)
target_compile_options(octavo_conformance PRIVATE -O0)

# The CPU back end runs it three times: on this CPU, with AVX-512 and AMX emulated, and for Arm
# under qemu. tested_isas() is all that differs.
add_library(octavo_cpu_conformance OBJECT cpu_backends.cpp kernels_test.cpp)
target_link_libraries(octavo_cpu_conformance PUBLIC octavo_backend_cpu octavo_conformance)
target_compile_options(octavo_cpu_conformance PRIVATE -O0)

add_executable(octavo_backend_test native_isas.cpp)
target_link_libraries(octavo_backend_test PRIVATE octavo_conformance octavo_cpu_conformance)
add_dependencies(unit_tests octavo_backend_test)
gtest_discover_tests(octavo_backend_test DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60)

if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  # These sources define what the library's own would, so the linker leaves those out.
  add_executable(octavo_emulated_avx512_test avx512/sixteen_lane_kernels.cpp
                 ${PROJECT_SOURCE_DIR}/src/backend/cpu/kernels/code_tile_amx.cpp
                 ${PROJECT_SOURCE_DIR}/src/backend/cpu/kernels/int4_avx512.cpp
                 ${PROJECT_SOURCE_DIR}/src/backend/cpu/kernels/int8_amx.cpp
                 ${PROJECT_SOURCE_DIR}/src/backend/cpu/kernels/int8_avx512.cpp)
  target_link_libraries(octavo_emulated_avx512_test PRIVATE octavo_conformance octavo_cpu_conformance)
  target_compile_definitions(octavo_emulated_avx512_test PRIVATE OCTAVO_EMULATE_AVX512)
  target_compile_options(octavo_emulated_avx512_test PRIVATE -O1 -Wno-psabi -fwrapv
                         -include ${CMAKE_CURRENT_SOURCE_DIR}/avx512/emulated_tiles.h)
  add_dependencies(unit_tests octavo_emulated_avx512_test)
  gtest_discover_tests(octavo_emulated_avx512_test TEST_PREFIX Emulated. DISCOVERY_MODE PRE_TEST
                       DISCOVERY_TIMEOUT 60)

  add_test(NAME Qemu.NeonConformance
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/neon/run.sh ${CMAKE_CURRENT_BINARY_DIR}/neon)
  set_tests_properties(Qemu.NeonConformance PROPERTIES SKIP_RETURN_CODE 77 LABELS slow TIMEOUT 1200)
endif()

add_subdirectory(gpu)
add_subdirectory(cuda)
