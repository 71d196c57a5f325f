#pragma once

#include <functional>
#include <vector>

#include "backend/cpu/context.h"
#include "backend/cpu/int4_inputs.h"
#include "backend/cpu/packed_linear.h"
#include "backend/cpu/read_ahead.h"

namespace octavo::cpu {

// One layer on consecutive rows of the output.
struct LinearJob {
  const PackedLinear* layer;
  int first_row;
  int rows;
};

// The tiling loop that all linear kernels share, and its working memory.
//
// A sequence's first row goes through an integer layer twice: once as any row, and once with what
// that rounded off, its remainder. `first_rows` lists such rows of the output, in order.
class LinearOp {
 public:
  explicit LinearOp(const Context& context, ReadAhead* read_ahead = nullptr)
      : context_(context), read_ahead_(read_ahead) {}

  // Makes room for this many rows, and for this layer's inputs.
  void reserve_rows(int rows);
  void reserve_for(const PackedLinear& layer);

  // `adapters` is empty, or has each row's.
  void run(const HostActivations& in, std::span<const int32_t> first_rows,
           std::span<const AdapterId> adapters, const PackedLinear& layer, HostActivations& out,
           Epilogue epilogue);
  // Each input is made just before it is read, by the thread that reads it.
  using RowSource = std::function<const float*(int row, int thread)>;
  void run_from(const RowSource& input_of, int rows, std::span<const int32_t> first_rows,
                const PackedLinear& layer, const Rows<float>& out);
  // Several layers in one parallel loop. Each job starts where the one before it ends. Output row r
  // is made from input row in_rows[r], or r if that is empty.
  void run_jobs(const Rows<float>& in, std::span<const int32_t> in_rows,
                std::span<const int32_t> first_rows, std::span<const LinearJob> jobs,
                const Rows<float>& out, Epilogue epilogue);

 private:
  struct Task {
    const PackedLinear* layer;
    int group;
    int first_token;
    int tokens;
  };

  // Rows in int8, as the kernel takes them.
  struct Int8Rows {
    void reserve(int rows, int inputs);

    Rows<int8_t> codes;
    Rows<Spill> spills;
    std::vector<Int8Token> tokens;
    std::vector<float> scales;
  };

  struct Output {
    const Rows<float>& rows;
    Epilogue epilogue;
  };

  void reserve(int rows, int inputs);
  void prepare_row(const float* in, const float* upcoming, const PackedLinear& layer, int row,
                   int thread);
  void prepare_term(const float* in, const PackedLinear& layer, int row, int thread);
  void multiply(std::span<const LinearJob> jobs, const Output& output);
  // Into the thread's input scratch.
  std::span<float> integer_input(const float* in, const float* upcoming, const PackedLinear& layer,
                                 int thread) const;
  // With `keep_remainder`, the values are left as what was rounded off.
  void quantize(std::span<float> values, bool keep_remainder, Int8Rows& to, int row) const;
  int first_rows_before(int row) const;
  Task task_at(std::span<const LinearJob> jobs, int index) const;
  bool can_stream(std::span<const LinearJob> jobs, int tasks) const;
  void run_streams(std::span<const LinearJob> jobs, int tasks, const Output& output) const;
  void run_task(const Task& task, const Task& next, const Output& output) const;
  // At most kStreams, of one format. Several have at most kMaxStreamTokens tokens each.
  void run_int4(std::span<const Task> tasks, const Output& output) const;
  Int8Tile int8_tile(const Task& task, const Task& next, const Int8Rows& rows,
                     int32_t* exact) const;
  void finish_int8(const Task& task, const int32_t* exact, const Output& output) const;
  void finish_with_remainders(const Task& task, const Task& remainders, const int32_t* exact,
                              const Output& output) const;
  LinearOutput output_of(const Task& task, const Output& output) const;
  void rescore(std::span<const float> in, const PackedLinear& layer, std::span<float> logits,
               int thread) const;

  const Context& context_;
  ReadAhead* read_ahead_;
  // One row for each token.
  Rows<float> normalized_;
  Int8Rows quantized_;
  Int4Inputs blocks_;
  // While a layer with adapters runs: each token's, and what that adds, or null.
  std::span<const AdapterId> adapters_;
  Rows<float> terms_;
  std::vector<const float*> term_of_row_;
  // One row for each of the first rows.
  std::span<const int32_t> first_rows_;
  Int8Rows remainders_;
  Int4Inputs remainder_blocks_;
  // For each job, how many tasks it and those before it have.
  std::vector<int> task_ends_;
  // One row for each thread.
  Rows<float> input_scratch_;
  Rows<float> weight_scratch_;
};

}  // namespace octavo::cpu
