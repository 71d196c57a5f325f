// Every portable kernel. nvcc includes this file, and the build joins its parts for OpenCL.
#include "backend/gpu/kernels/layout.h"
#include "backend/gpu/kernels/portable.h"

#ifdef __CUDACC__
using namespace octavo::gpu;
#endif

#include "backend/gpu/kernels/numbers.cl"
#include "backend/gpu/kernels/group.cl"
#include "backend/gpu/kernels/meeting.cl"
#include "backend/gpu/kernels/addresses.cl"
#include "backend/gpu/kernels/rows.cl"
#include "backend/gpu/kernels/row_maps.cl"
#include "backend/gpu/kernels/multiply.cl"
#include "backend/gpu/kernels/matrix_units.cl"
#include "backend/gpu/kernels/token.cl"
#include "backend/gpu/kernels/int4.cl"
#include "backend/gpu/kernels/unrounded.cl"
#include "backend/gpu/kernels/largest.cl"
#include "backend/gpu/kernels/heads.cl"
#include "backend/gpu/kernels/key_choice.cl"
#include "backend/gpu/kernels/attend.cl"
#include "backend/gpu/kernels/delta_net.cl"
#include "backend/gpu/kernels/delta_step.cl"
#include "backend/gpu/kernels/experts.cl"
#include "backend/gpu/kernels/token_layers.cl"
#include "backend/gpu/kernels/sample.cl"
