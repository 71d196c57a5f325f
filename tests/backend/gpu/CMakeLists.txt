file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(octavo_opencl_test ${sources})
target_link_libraries(octavo_opencl_test PRIVATE octavo_conformance octavo_backend_gpu
                                                 octavo_backend_opencl)
target_compile_options(octavo_opencl_test PRIVATE -O0)
add_dependencies(unit_tests octavo_opencl_test)
gtest_discover_tests(octavo_opencl_test TEST_FILTER -*DISABLED_* DISCOVERY_MODE PRE_TEST
                     DISCOVERY_TIMEOUT 60)

if(OCTAVO_OPENCL AND OCTAVO_OPENCL_HEADERS)
  include(mock/mock_library.cmake)
  octavo_mock_library(OpenCL 1 mock/libopencl.cpp)
  target_include_directories(octavo_mock_OpenCL SYSTEM PRIVATE ${OCTAVO_OPENCL_HEADERS})
endif()

# PoCL can be made to spoil a build. It takes one set of flags a process, so each case has its own.
function(octavo_spoiled_build_test name flags expected)
  add_test(NAME OpenCl.${name} COMMAND octavo_opencl_test --gtest_filter=Rows.AreGathered*)
  set_tests_properties(
    OpenCl.${name} PROPERTIES ENVIRONMENT "OCL_ICD_VENDORS=pocl.icd;POCL_EXTRA_BUILD_FLAGS=${flags}"
    PASS_REGULAR_EXPRESSION ${expected} SKIP_REGULAR_EXPRESSION "No OpenCL device")
endfunction()
octavo_spoiled_build_test(AFailedBuildShowsTheDriversLog -Dembed=1
                          "cannot compile the kernels: CL_BUILD_PROGRAM_FAILURE.*rows.cl")
octavo_spoiled_build_test(RunsWithoutADotProductThatFails -DDOT_WORD=no_such_instruction
                          "without its own instructions.*PASSED  . 1 test")

get_target_property(program octavo_backend_opencl PROGRAM)
function(octavo_compile_test name vendor)
  add_test(NAME OpenCl.CompilesFor${name}
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/compile_for.sh ${vendor} ${program} ${ARGN})
  set_tests_properties(OpenCl.CompilesFor${name} PROPERTIES SKIP_RETURN_CODE 77 LABELS slow)
endfunction()
octavo_compile_test(AmdWave64 amd gfx942 v_mfma_i32_16x16x32_i8)
octavo_compile_test(AmdWave32 amd gfx1100 v_wmma_i32_16x16x16_iu8)
octavo_compile_test(IntelArc intel dg2 dpas -DINTEL_LANES=8 -DMATRIX_LANES=8)
octavo_compile_test(IntelBattlemage intel bmg dpas -DINTEL_LANES=16 -DMATRIX_LANES=16)
add_test(NAME OpenCl.HasNoRaceOrOverrunInOclgrind
         COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/oclgrind.sh $<TARGET_FILE:octavo_opencl_test>
                 Steps.ReachEveryKernel/*:Steps.MergeSegments*:DeltaNet.TakesWideHeads/*)
set_tests_properties(OpenCl.HasNoRaceOrOverrunInOclgrind PROPERTIES SKIP_RETURN_CODE 77 LABELS slow)
