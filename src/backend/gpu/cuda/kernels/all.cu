// All that nvcc compiles.
#include "backend/gpu/kernels/all.cl"

#include "backend/gpu/cuda/kernels/instructions.cuh"
#include "backend/gpu/cuda/kernels/own_kernels.cuh"
