option(OCTAVO_CUDA "Build the CUDA back end, if nvcc is installed" ON)
find_program(OCTAVO_NVCC nvcc HINTS ENV CUDA_HOME ENV CUDA_PATH PATHS /usr/local/cuda PATH_SUFFIXES bin)
if(OCTAVO_CUDA AND OCTAVO_NVCC)
  file(REAL_PATH ${OCTAVO_NVCC} nvcc)
  cmake_path(GET nvcc PARENT_PATH nvcc_folder)
  find_path(OCTAVO_CUDA_HEADERS cuda.h HINTS ${nvcc_folder}/../include)
  execute_process(COMMAND ${nvcc} --list-gpu-code OUTPUT_VARIABLE gpu_codes ERROR_QUIET)
endif()

add_library(octavo_backend_cuda STATIC)
target_link_libraries(octavo_backend_cuda PUBLIC octavo_base PRIVATE ${CMAKE_DL_LIBS})
if(NOT OCTAVO_CUDA_HEADERS OR NOT gpu_codes MATCHES sm_90)
  message(STATUS "Building without CUDA, which needs nvcc 11.8 or later")
  target_sources(octavo_backend_cuda PRIVATE without_cuda.cpp)
  return()
endif()

# One PTX serves all three, and is kept for the driver to compile on newer cards. ccache takes only
# a compilation to an object, so the fat binary is cut out of one. The tests read ptxas.log.
# Without --minnctapersm, ptxas spills a few registers to fit more groups on a multiprocessor.
set(fatbin ${CMAKE_CURRENT_BINARY_DIR}/kernels.fatbin)
file(GLOB kernel_sources CONFIGURE_DEPENDS kernels/* ../kernels/*)
file(RELATIVE_PATH sources_from_here ${CMAKE_CURRENT_BINARY_DIR} ${PROJECT_SOURCE_DIR}/src)
add_custom_command(
  OUTPUT ${fatbin} ptxas.log
  COMMAND sh -c [["$@" 2> ptxas.log || ! cat ptxas.log]] sh
          ${CMAKE_CXX_COMPILER_LAUNCHER} ${nvcc} -std=c++17 --fmad=false -Xptxas=-v,--minnctapersm=1
          --generate-code=arch=compute_80,code=[compute_80,sm_80,sm_89,sm_90]
          -I${sources_from_here} -c ${sources_from_here}/backend/gpu/cuda/kernels/all.cu
          -o kernels.o
  COMMAND ${CMAKE_OBJCOPY} --output-target=binary --only-section=.nv_fatbin kernels.o ${fatbin}
  DEPENDS ${kernel_sources}
  COMMENT "Compiling the CUDA kernels"
  VERBATIM)

target_sources(octavo_backend_cuda PRIVATE cuda_device.cpp driver.cpp embedded_kernels.cpp
               graph_cache.cpp nccl_collective.cpp cuda_queue.cpp ${fatbin})
target_include_directories(octavo_backend_cuda SYSTEM PRIVATE ${OCTAVO_CUDA_HEADERS})
set_source_files_properties(embedded_kernels.cpp PROPERTIES OBJECT_DEPENDS ${fatbin}
                            COMPILE_DEFINITIONS OCTAVO_FATBIN_PATH="${fatbin}")
set_target_properties(octavo_backend_cuda PROPERTIES PTXAS_LOG ${CMAKE_CURRENT_BINARY_DIR}/ptxas.log)
