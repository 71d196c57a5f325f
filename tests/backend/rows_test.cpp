// The operations that work on each row by itself.
#include "backend/conformance.h"

namespace octavo {
namespace {

using Rows = BackendTest;

Batch batch_of(const std::vector<TokenId>& tokens, int position) {
  Batch batch;
  batch.add_span(tokens, position, std::vector<PageId>(position / kPageTokens + 2), SlotId{});
  return batch;
}

// Finite values of every size, from bytes whose top bits keep the exponent small.
QuantizedTensor table_in(DType dtype, int rows, int columns) {
  std::mt19937 random(1);
  auto bytes = std::make_shared<std::vector<std::byte>>(size_of(dtype) * rows * columns);
  for (std::byte& byte : *bytes) byte = static_cast<std::byte>(random() & 0xBF);
  QuantizedTensor table = {
      .dtype = dtype, .rows = rows, .columns = columns, .values = *bytes, .buffer = bytes};
  if (size_of(dtype) > 1) return table;
  table.scales = normal_values(rows, 2);
  table.block_rows = 1;
  table.block_columns = columns;
  return table;
}

TEST_P(Rows, AnEmbeddingGivesItsStoredValues) {
  constexpr int kWidth = 83;
  const Batch batch = batch_of({0, 299, 64, 7, 7, 135}, 0);
  for (const DType dtype :
       {DType::kFloat32, DType::kFloat16, DType::kBFloat16, DType::kFloat8, DType::kInt8}) {
    const auto embed = [&](Backend& backend) {
      const auto out = backend.make_activations(batch.rows(), kWidth);
      backend.embed(batch, *backend.store_embedding(table_in(dtype, 300, kWidth)), *out);
      return download(backend, *out, batch.rows() * kWidth);
    };
    EXPECT_EQ(embed(*make_backend({})), embed(*make_ref_backend({}))) << name_of(dtype);
  }
}

TEST_P(Rows, RopeAnglesHoldAtFarPositions) {
  const RopeSpec rope = {.frequencies = {1, 0.6F, 0.01F, 1e-6F}, .gain = 1.2F};
  for (const int position : {0, 4000, 1'000'000}) {
    const auto angles = [&](Backend& backend) {
      const auto out = backend.make_activations(5, 8);
      backend.rope_angles(batch_of({0, 0, 0, 0, 0}, position), *backend.store_rope(rope), *out);
      return download(backend, *out, 5 * 8);
    };
    EXPECT_LT(relative_error(angles(*make_backend({})), angles(*make_ref_backend({}))), 1e-6);
  }
}

TEST_P(Rows, AreGatheredAndNormalisedInPlace) {
  constexpr int kWidth = 300;
  const auto run = [&](Backend& backend) {
    const auto in = upload(backend, normal_values(6 * kWidth, 1, 5), kWidth);
    const auto picked = backend.make_activations(4, kWidth);
    const auto out = backend.make_activations(4, kWidth);
    // The second list of rows arrives before any result was asked for.
    backend.gather_rows(*in, std::vector{5, 0, 3, 3}, *picked);
    backend.gather_rows(*picked, std::vector{2, 0, 1}, *out);
    backend.map_rows(*out, nullptr,
                     *backend.store_row_map(RowMapSpec::of({normal_values(kWidth, 2), 1e-5F})),
                     *out);
    return download(backend, *out, 3 * kWidth);
  };
  EXPECT_LT(relative_error(run(*make_backend({})), run(*make_ref_backend({}))), 2e-6);
}

OCTAVO_FOR_EACH_BACKEND(Rows);

}  // namespace
}  // namespace octavo
