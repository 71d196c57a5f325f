// The kernel for Intel's and AMD's matrix units, with each instruction emulated.
#include "backend/conformance.h"
#include "backend/gpu/gpu_backend.h"
#include "backend/gpu/opencl/opencl_device.h"

namespace octavo {
namespace {

// All lanes leave their operands in the kernel's own `sums`, 32 bytes for each. Then each makes its
// results, from where the vendor says that the elements A[i][k], B[k][j] and D[i][j] lie:
//
//   XMX   cl_intel_subgroup_matrix_multiply_accumulate. Component i of a lane's A has its 32 /
//   lanes
//         columns of row i. Lane j has column j of B, and component i of its result is D[i][j].
//   WMMA  RDNA 3, wave32. Lanes i and i + 16 both have row i of A, and B is alike. D[i][j] is in
//         register i / 2 of lane 16 (i % 2) + j.
//   MFMA  CDNA 3, 16x16x32. A[i][k] is byte k % 8 of lane 16 (k / 8) + i, and B is alike. D[i][j]
//   is in
//         register i % 4 of lane 16 (i / 4) + j.
constexpr std::string_view kEmulation = R"(
#define OWN_LANE ((int)get_local_id(0) % MATRIX_LANES)
#if MATRIX_LANES <= 16
#define DEPTH 32
#define PART (32 / MATRIX_LANES)
#define A_AT(i, k) ((k) / PART * 64 + (i) * PART + (k) % PART)
#define B_AT(k, j) ((j) * 64 + 32 + (k))
#define ROW_OF(r) (r)
#define COLUMN OWN_LANE
#define intel_sub_group_i8_i8_matrix_mad_k32(a, b, c) EMULATE(a, b, c)
#elif MATRIX_LANES == 32
#define DEPTH 16
#define A_AT(i, k) (((i) + OWN_LANE / 16 * 16) * 64 + (k))
#define B_AT(k, j) (A_AT(j, k) + 32)
#define ROW_OF(r) (2 * (r) + OWN_LANE / 16)
#define COLUMN (OWN_LANE % 16)
#define __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32(signed_a, a, signed_b, b, c, clamps) \
  (signed_a && signed_b && !clamps ? 1 : 0) * EMULATE(a, b, c)
#else
#define DEPTH 32
#define A_AT(i, k) ((16 * ((k) / 8) + (i)) * 64 + (k) % 8)
#define B_AT(k, j) (A_AT(j, k) + 32)
#define ROW_OF(r) (OWN_LANE / 16 * 4 + (r))
#define COLUMN (OWN_LANE % 16)
#define __builtin_amdgcn_mfma_i32_16x16x32_i8(a, b, c, blocks, which, swizzle) EMULATE(a, b, c)
#endif

#define EMULATE(a, b, c) ({                                                       \
  __local char* own = (__local char*)sums + get_local_id(0) * 64;                 \
  __local const char* lanes = own - OWN_LANE * 64;                                \
  __auto_type given_a = a;                                                        \
  __auto_type given_b = b;                                                        \
  for (int i = 0; i < sizeof given_a; ++i) own[i] = ((char*)&given_a)[i];         \
  for (int i = 0; i < sizeof given_b; ++i) own[32 + i] = ((char*)&given_b)[i];    \
  barrier(CLK_LOCAL_MEM_FENCE);                                                   \
  __auto_type d = c;                                                              \
  for (int r = 0; r < sizeof d / 4; ++r) {                                        \
    for (int k = 0; k < DEPTH; ++k) d[r] += lanes[A_AT(ROW_OF(r), k)] * lanes[B_AT(k, COLUMN)]; \
  }                                                                               \
  barrier(CLK_LOCAL_MEM_FENCE);                                                   \
  d; })
)";

class MatrixUnits : public testing::TestWithParam<int> {};

TEST_P(MatrixUnits, GiveThePortableKernelsBits) {
  const std::vector<gpu::DeviceInfo> devices = gpu::list_opencl_devices();
  if (devices.empty()) GTEST_SKIP() << "No OpenCL device: install pocl-opencl-icd";
  if (devices.front().is_gpu) GTEST_SKIP() << "A card runs its own, in the start-up comparison";
  const std::shared_ptr<gpu::Device> device =
      gpu::open_opencl_device(0, fmt::format("#define MATRIX_LANES {}{}", GetParam(), kEmulation));
  constexpr int kTokens = 75;
  constexpr int kInputs = 150;
  constexpr int kOutputs = 45;
  const auto multiply = [&] {
    const auto backend = make_gpu_backend(device, {.mode = Numerics::Mode::kInt8Everywhere}, 1);
    const auto layer = backend->store_linear(
        {.parts = {random_matrix(kOutputs, kInputs, 1), random_matrix(kOutputs, kInputs, 2)},
         .gate = Activation::kSilu});
    const auto out = backend->make_activations(kTokens, kOutputs);
    backend->linear(*upload(*backend, normal_values(kTokens * kInputs, 3), kInputs), *layer, *out,
                    Epilogue::kStore);
    return download(*backend, *out, kTokens * kOutputs);
  };
  const Values portable = multiply();
  ASSERT_TRUE(device->gains_from(gpu::FastPath::kInt8Products));
  device->enable(gpu::FastPath::kInt8Products, true);
  EXPECT_TRUE(same_bits(multiply(), portable));
  EXPECT_EQ(device->uses(gpu::FastPath::kInt8Products), 1);
}

INSTANTIATE_TEST_SUITE_P(Lanes, MatrixUnits, testing::Values(8, 16, 32, 64));

}  // namespace
}  // namespace octavo
