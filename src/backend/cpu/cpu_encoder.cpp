#include "backend/cpu/cpu_encoder.h"

#include <algorithm>

#include "backend/cpu/linear.h"
#include "backend/cpu/open_attention.h"
#include "backend/cpu/packer.h"
#include "base/work_watch.h"

namespace octavo::cpu {
namespace {

class CpuEncoder final : public Encoder {
 public:
  CpuEncoder(const EncoderSpec& spec, const Numerics& numerics, Isa isa, int threads)
      : numerics_(numerics),
        width_(spec.width),
        norms_first_(spec.norms_first),
        chunk_rows_(std::min(120 * threads, 1920)),
        pool_(threads),
        context_{.pool = pool_,
                 .int8 = int8_kernel(isa),
                 .vectors = vector_kernels(isa),
                 .multiply_int4 = int4_kernel(isa)},
        attention_(context_, spec.heads, spec.width / spec.heads),
        input_norm_(spec.input_norm),
        final_norm_(spec.final_norm) {
    linear_.reserve_rows(chunk_rows_);
    if (spec.patch_projection) patch_projection_ = pack(*spec.patch_projection);
    for (const EncoderBlockSpec& block : spec.blocks) {
      blocks_.push_back({block.attention_norm, pack(block.qkv), pack(block.output), block.mlp_norm,
                         pack(block.mlp)});
    }
    if (spec.head) head_ = pack(*spec.head);
  }

  void encode(const EncoderInput& input) override {
    stream_ = input.rows;
    attention_.start(input.lengths);
    edges_.clear();
    for (int first = 0; const int length : input.lengths) {
      edges_.push_back(first);
      first += length;
      if (length > 1) edges_.push_back(first - 1);
    }
    in_chunks([&](IndexRange rows) { begin(input, rows); });
    for (const Block& block : blocks_) {
      in_chunks([&](IndexRange rows) { project(block, input.angles, rows); });
      attention_.attend();
      in_chunks([&](IndexRange rows) { finish(block, rows); });
    }
    if (!final_norm_) return;
    pool_.for_each(stream_rows(), [&](int row, int) { normalize(*final_norm_, row, at(row)); });
  }

  std::vector<float> apply_head(std::span<const float> rows) override {
    const size_t inputs = head_.first->inputs;
    std::vector<float> results;
    for (; !rows.empty(); rows = rows.subspan(std::min(rows.size(), chunk_rows_ * inputs))) {
      const int count = std::min(static_cast<int>(rows.size() / inputs), chunk_rows_);
      run_mlp(head_, count, [&](int row, int) { return &rows[row * inputs]; });
      for (int row = 0; row < count; ++row)
        results.insert(results.end(), result_.data(row), result_.data(row) + head_.second->outputs);
    }
    return results;
  }

 private:
  using Layer = std::unique_ptr<PackedLinear>;
  struct Mlp {
    Layer first;
    EncoderActivation activation{};
    Layer second;
  };
  struct Block {
    LayerNorm attention_norm;
    Layer qkv;
    Layer output;
    LayerNorm mlp_norm;
    Mlp mlp;
  };

  Layer pack(const LinearSpec& spec) {
    auto packed = std::make_unique<PackedLinear>(spec, numerics_);
    packer_.load(spec, *packed, arena_);
    linear_.reserve_for(*packed);
    for (Rows<float>* rows : {&inner_, &result_}) rows->reserve(chunk_rows_, packed->outputs);
    own_row_.reserve(pool_.threads(), packed->inputs);
    return packed;
  }
  Mlp pack(const PlainMlpSpec& mlp) { return {pack(mlp.first), mlp.activation, pack(mlp.second)}; }

  int stream_rows() const { return static_cast<int>(stream_.size() / width_); }
  float* at(int row) const { return &stream_[row * width_]; }

  // What a chunk makes on its way stays in the caches.
  template <class Work>
  void in_chunks(const Work& work) {
    const int size = divide_up(stream_rows(), divide_up(stream_rows(), chunk_rows_));
    for (int first = 0; first < stream_rows(); first += size) {
      check_in();
      for (const int row : edges_) {
        if (row >= first && row < first + size) chunk_edges_.push_back(row - first);
      }
      work(IndexRange{first, std::min(size, stream_rows() - first)});
      chunk_edges_.clear();
    }
  }

  const float* normalize(const LayerNorm& norm, int row, float* out) const {
    context_.vectors.layer_norm({at(row), width_}, norm.gains.data(), norm.biases.data(),
                                norm.epsilon, out);
    return out;
  }

  void add_result(IndexRange rows, int index) const {
    context_.vectors.map_values(
        {.in = {result_.data(index), width_}, .out = at(rows.first + index), .kept = 1});
  }

  void begin(const EncoderInput& input, IndexRange rows) {
    if (patch_projection_) {
      const size_t size = patch_projection_->inputs;
      linear_.run_from([&](int index, int) { return &input.patches[(rows.first + index) * size]; },
                       rows.count, chunk_edges_, *patch_projection_, result_);
    }
    pool_.for_each(rows.count, [&](int index, int /*thread*/) {
      if (patch_projection_) add_result(rows, index);
      if (input_norm_) normalize(*input_norm_, rows.first + index, at(rows.first + index));
    });
  }

  void project(const Block& block, std::span<const float> angles, IndexRange rows) {
    const auto read = [&](int index, int thread) -> const float* {
      const int row = rows.first + index;
      return norms_first_ ? normalize(block.attention_norm, row, own_row_.data(thread)) : at(row);
    };
    linear_.run_from(read, rows.count, chunk_edges_, *block.qkv, result_);
    const size_t angle_count = angles.size() / stream_rows();
    pool_.for_each(rows.count, [&](int index, int /*thread*/) {
      const int row = rows.first + index;
      attention_.store(row, result_.row(index), angles.subspan(row * angle_count, angle_count));
    });
  }

  void finish(const Block& block, IndexRange rows) {
    linear_.run_from([&](int index, int) { return attention_.result(rows.first + index); },
                     rows.count, chunk_edges_, *block.output, result_);
    run_mlp(block.mlp, rows.count, [&](int index, int thread) {
      const int row = rows.first + index;
      add_result(rows, index);
      return norms_first_ ? normalize(block.mlp_norm, row, own_row_.data(thread))
                          : normalize(block.attention_norm, row, at(row));
    });
    pool_.for_each(rows.count, [&](int index, int /*thread*/) {
      add_result(rows, index);
      if (!norms_first_) normalize(block.mlp_norm, rows.first + index, at(rows.first + index));
    });
  }

  void run_mlp(const Mlp& mlp, int rows, const LinearOp::RowSource& read) {
    linear_.run_from(read, rows, chunk_edges_, *mlp.first, inner_);
    const auto activate = [&](int row, int thread) {
      const std::span<const float> in = inner_.row(row).first(mlp.first->outputs);
      float* const out = own_row_.data(thread);
      if (mlp.activation == EncoderActivation::kGelu) {
        context_.vectors.exact_gelu(in, out);
      } else {
        const bool is_tanh = mlp.activation == EncoderActivation::kTanh;
        context_.vectors.map_values(
            {.in = in, .activation = is_tanh ? Activation::kTanh : Activation::kGelu, .out = out});
      }
      return out;
    };
    linear_.run_from(activate, rows, chunk_edges_, *mlp.second, result_);
  }

  Numerics numerics_;
  size_t width_;
  bool norms_first_;
  int chunk_rows_;
  ThreadPool pool_;
  Context context_;
  WeightArena arena_;
  Packer packer_{context_};
  LinearOp linear_{context_};
  OpenAttention attention_;

  Layer patch_projection_;
  std::optional<LayerNorm> input_norm_;
  std::vector<Block> blocks_;
  std::optional<LayerNorm> final_norm_;
  Mlp head_;

  std::span<float> stream_;
  // Each sequence's first and last row. Its markers there have the huge values that a decoder has
  // in its first token, and are spared rounding likewise.
  std::vector<int32_t> edges_;
  std::vector<int32_t> chunk_edges_;
  // These two have a row for each of a chunk's, and the third one for each thread.
  Rows<float> inner_;
  Rows<float> result_;
  Rows<float> own_row_;
};

}  // namespace
}  // namespace octavo::cpu

namespace octavo {

std::unique_ptr<Encoder> make_cpu_encoder(const EncoderSpec& spec, const Numerics& numerics,
                                          Isa isa, int threads) {
  return std::make_unique<cpu::CpuEncoder>(spec, numerics, isa, threads);
}

}  // namespace octavo
