#pragma once

#include <memory>
#include <optional>
#include <span>

#include "backend/gpu/context.h"
#include "backend/gpu/matrix.h"
#include "ops/numerics.h"

namespace octavo::gpu {

// Without gains it changes nothing.
struct DeviceNorm {
  DeviceNorm(Queue& queue, const std::optional<RmsNorm>& norm);

  Memory gains;
  float epsilon = 0;
};

// A matrix, and how its input is rounded and its output finished.
struct Product {
  // The layers of `stack` must be alike.
  Product(std::span<const LinearSpec* const> stack, const Numerics& numerics, MatrixPacker& packer,
          Queue& queue, const PeakColumns& peak_columns = {});

  // Whether two experts can lie in one matrix and share their launches.
  static bool alike(const LinearSpec& a, const LinearSpec& b, const Numerics& numerics);

  std::shared_ptr<const Matrix> matrix;
  int inputs;
  int outputs;
  Activation gate;
  bool spares_first_rows;
  // A router or another small float layer, which takes few rows in one launch.
  bool is_gate;
  std::optional<InputRounding> rounding;
  // One for each expert, if the rounding has them.
  Memory static_scales;
};

// The rows that a product reads and writes.
struct ProductRows {
  const Buffer* in = nullptr;
  const DeviceNorm* norm = nullptr;
  // Row r takes row first_row + r / copies of `in`.
  int first_row = 0;
  int copies = 1;
  // With experts, the rows are `choices` for each token from `first_token` on.
  int first_token = 0;
  int choices = 1;
  int count = 0;
  int max_count = 0;
  const Buffer* routing = nullptr;
  ExpertRange experts{};
  // kFewRows or kBlock, which picks the kernel, and how many tiles there are.
  int tile_rows = 0;
  int tiles = 0;
  const Buffer* out = nullptr;
  Epilogue epilogue = Epilogue::kStore;
};

// Up to this many rows for one matrix, reading it again costs less than a tiled product.
inline constexpr int kMostFewRows = 4 * kFewRows;

void multiply(Context& context, const Product& product, const ProductRows& rows);

// For the kernels of token.cl, whose first buffers are these.
enum TokenBuffer { kTokenWeights, kTokenFactors, kTokenIn, kTokenGains, kTokenOut };
bool takes_lone_tokens(const Context& context, const Product& product);
TokenArgs token_args(const Product& product, const ProductRows& rows);
Grid token_grid(const TokenArgs& args);

struct DeviceLinear : LinearWeights {
  DeviceLinear(const LinearSpec& spec, const Numerics& numerics, MatrixPacker& packer,
               Queue& queue);

  Product product;
  DeviceNorm norm;
  std::shared_ptr<const Matrix> rescoring_rows;
};

void linear(Context& context, const DeviceActivations& in, const DeviceLinear& layer,
            DeviceActivations& out, Epilogue epilogue);

// For the kernels that leave each row's kTopCount best candidates in `top`, best first.
struct LargestSearch {
  LargestSearch(Context& context, int rows, int max_rows, int width);

  const Buffer* folded;
  const Buffer* top;
  Grid grid;
};

}  // namespace octavo::gpu
