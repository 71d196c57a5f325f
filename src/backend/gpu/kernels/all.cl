// Every portable kernel. nvcc includes this file, and the build joins its parts for OpenCL.
// clang-format off
#include "backend/gpu/kernels/portable.h"
#include "backend/gpu/kernels/layout.h"
// clang-format on
#ifdef __CUDACC__
using namespace octavo::gpu;
#endif
