// What the host and the kernels agree on: the layouts of data on a device, and each kernel's
// arguments. This file is C++, CUDA and OpenCL C at once.
//
// Activations are FP32, [row][width], with no gaps.
//
// A unit is 16 consecutive values: 16 bytes of int8, and so one load.
//
// A matrix is [row / 8][column / 16][row % 8][unit], with rows and columns padded with zeros to
// multiples of 64. Threads that take the 8 rows and 4 consecutive units read one unbroken stretch,
// which is also what the lanes of two m16n8k32 products need. With a gate, row 2i is gate i and row
// 2i + 1 is up i. Int8 rows are rotated. A second buffer has a scale and a bias for each row.
// Experts of one shape lie one under another as one tall matrix. A matrix that is too large for a
// buffer is cut at multiples of 64 rows, and each piece gets a launch with the whole grid.
//
// With 4 bits a unit is two words, whose byte i has their columns i, in its low half, and 4 + i.
// After its units a panel has a float for each group and row, unless it is rotated, and then a byte
// for each, as ops/int4_weights.h describes. Its input has a scale for each 32 columns in a third
// buffer.
//
// A product's input is [row][padded columns]: FP32, or rotated int8 with a scale for each row in a
// second buffer. A row that is not finite has codes of 0 and a scale of NaN. A negative scale says
// that the row's output has been made in another way.
//
// A pool holds one layer's KV pages or state slots, in up to kPoolPieces buffers. For each KV head,
// with D the padded head size, a page has
//   float key_scales[32], value_scales[32]
//   keys    [D / 16][32 tokens][unit of 16 channels]
//   values  [2][D][unit of 16 tokens]
// so both of attention's products run along units. Stored codes are always finite, and a head that
// was not has a scale of NaN. What lies past a sequence's end may be anything.
//
// A cache's other values of a token are in one more pool, as [user][32 tokens][the user's floats].
//
// The batch is 32-bit words: a BatchRow for each row, a BatchSpan for each span, the QueryTiles,
// and the page table.
#ifndef OCTAVO_BACKEND_GPU_KERNELS_LAYOUT_H
#define OCTAVO_BACKEND_GPU_KERNELS_LAYOUT_H

#ifdef __cplusplus
#define OCTAVO_CONSTANT(name, value) inline constexpr int name = (value)
namespace octavo::gpu {
#else
#define OCTAVO_CONSTANT(name, value) enum { name = (value) }
#endif

// The values of DType.
OCTAVO_CONSTANT(kFormatFloat32, 0);
OCTAVO_CONSTANT(kFormatFloat16, 1);
OCTAVO_CONSTANT(kFormatBFloat16, 2);
OCTAVO_CONSTANT(kFormatFloat8, 3);
OCTAVO_CONSTANT(kFormatInt8, 4);
OCTAVO_CONSTANT(kFormatInt4, 5);
OCTAVO_CONSTANT(kFormatRotatedInt4, 6);

// The values of Activation, and of Operand::Spread.
OCTAVO_CONSTANT(kNoActivation, 0);
OCTAVO_CONSTANT(kSiluActivation, 1);
OCTAVO_CONSTANT(kGeluActivation, 2);
OCTAVO_CONSTANT(kSigmoidActivation, 3);
OCTAVO_CONSTANT(kTanhActivation, 4);
OCTAVO_CONSTANT(kRootActivation, 5);
OCTAVO_CONSTANT(kSpreadEach, 0);
OCTAVO_CONSTANT(kSpreadPerGroup, 1);
OCTAVO_CONSTANT(kSpreadPerColumn, 2);

// The sizes of work-groups. AMD's driver allows no more than 256.
OCTAVO_CONSTANT(kSmallGroup, 64);
OCTAVO_CONSTANT(kMediumGroup, 128);
OCTAVO_CONSTANT(kLargeGroup, 256);

OCTAVO_CONSTANT(kUnit, 16);
OCTAVO_CONSTANT(kPanelRows, 8);
// Matrices are padded to this, int8 is rotated in blocks of it, and a tiled product's work-group
// makes this many outputs for this many rows.
OCTAVO_CONSTANT(kBlock, 64);
// The rows that a work-group of a product for few rows takes.
OCTAVO_CONSTANT(kFewRows, 4);

// A product for one token holds a row of this many columns, and a work-group takes so many panels.
OCTAVO_CONSTANT(kWidestTokenRow, 4096);
OCTAVO_CONSTANT(kMostTokenPanels, 8);

// Which part of a kernel with a meeting runs: see meeting.cl.
OCTAVO_CONSTANT(kBeforeMeeting, 0);
OCTAVO_CONSTANT(kAfterMeeting, 1);
OCTAVO_CONSTANT(kWithMeeting, 2);

OCTAVO_CONSTANT(kPoolPieces, 8);
OCTAVO_CONSTANT(kPageKeys, 32);
OCTAVO_CONSTANT(kSegmentKeys, 128);
OCTAVO_CONSTANT(kQueryTileRows, 16);
// The queries, counted over a tile's rows and a KV head's query heads, of one work-group.
OCTAVO_CONSTANT(kGroupQueries, 16);
// A partial result is D weighted sums, the largest score, the sum of weights, and padding.
OCTAVO_CONSTANT(kPartialExtra, 4);
OCTAVO_CONSTANT(kLargestHead, 1024);

OCTAVO_CONSTANT(kLargestDeltaKey, 256);
OCTAVO_CONSTANT(kDeltaColumns, 16);

// How many of a row's largest logits are found, and to how many candidates it is folded first.
OCTAVO_CONSTANT(kTopCount, 32);
OCTAVO_CONSTANT(kFoldedLogits, 16384);
// The tokens whose weights one work-group adds up.
OCTAVO_CONSTANT(kWeighedTokens, 4096);

struct BatchRow {
  int token;
  int position;
  int span;
  int snapshot_slot;
  // The words of the batch at which its sequence's pages start, in each cache.
  int pages_at;
  int window_pages_at;
  int sequence_tokens;
  // Attention leaves one partial result for each segment of a split row, and one for another row.
  int first_partial;
  int partials;
};

struct BatchSpan {
  int first_row;
  int rows;
  int first_position;
  int state_slot;
  int source_slot;
  int drafts;
  int accepted_drafts;
};

// Up to kQueryTileRows rows of one span. The split tiles come first.
struct QueryTile {
  int first_row;
  int rows;
};

struct PoolShape {
  int items_per_piece;
  // A multiple of 16.
  int item_bytes;
};

// The rows of a matrix that one buffer holds.
struct MatrixPiece {
  int format;
  int columns;
  int first_row;
  int rows;
  // With 4 bits.
  int group_columns;
};

// A pair is a token and one of its choices. The routing buffer is 32-bit words: each pair's expert
// or -1, each pair's weight, the pairs in the order of their experts, and the ExpertTiles.
struct ExpertTile {
  int expert;
  // A stretch of the ordered pairs, which is empty in a tile that is not used.
  int first;
  int count;
};

// The experts that a launch is about. With no pairs, it is about a dense layer.
struct ExpertRange {
  int pairs;
  int first;
  int count;
};

struct TableArgs {
  struct MatrixPiece piece;
  int width;
};

struct WidthArgs {
  int width;
};

struct LargestArgs {
  int width;
  int phase;
};

struct RopeArgs {
  int pairs;
  float gain;
  // Unless it is 0, a longer sequence takes the frequencies that follow the usual ones.
  int long_after;
};

struct MapOperand {
  int row_width;
  int first;
  int spread;
};

// As RowMapSpec. A work-group takes `chunk` columns of one row.
struct MapArgs {
  struct MapOperand in;
  struct MapOperand other;
  struct MapOperand out;
  int groups;
  int width;
  int chunk;
  // The first group's columns that the norm is over. None without a norm.
  int normed_first;
  int normed_count;
  int normed_stride;
  float epsilon;
  float in_scale;
  int activation;
  float scale;
  float kept;
};

// One user's part of the other values that a cache keeps.
struct KeptRows {
  struct PoolShape pool;
  int windowed;
  int column;
  int width;
};

struct KeepArgs {
  struct KeptRows kept;
  int row_width;
  int first;
};

struct ConvolveArgs {
  struct KeptRows kept;
  int taps;
  int dilation;
};

// The constants are the query gains, the key gains and RoPE's frequencies. The cache keeps each
// token's key, but at the last token of a block that block's. A row's choice is a bit for each
// block, in `words` words.
struct ChoiceArgs {
  struct KeptRows kept;
  int heads;
  int block_tokens;
  int chosen_blocks;
  int rotary_pairs;
  float rope_gain;
  float query_epsilon;
  float key_epsilon;
  int words;
  // Scores are kept for the rows of one pass, from this one on.
  int first_row;
};

// Row r of the output comes from row first_row + r / copies of the input.
struct PrepareArgs {
  int width;
  int padded_width;
  int first_row;
  int copies;
  int has_norm;
  float epsilon;
  struct ExpertRange experts;
  // Of the input to an integer product.
  int rotates;
  int has_order;
};

struct RoundArgs {
  int width;
  int padded_width;
  int group_columns;
  int format;
  // A dynamic scale is the largest magnitude over this. With 0, each expert has a static scale.
  float range;
  struct ExpertRange experts;
};

struct MultiplyArgs {
  struct MatrixPiece piece;
  // Of one expert or of the dense layer, with padding.
  int matrix_rows;
  // Of the input and the output, if the layer is dense.
  int rows;
  int outputs;
  int gate;
  int add_to_out;
  struct ExpertRange experts;
  // Some steps take this matrix to multiply_token_float, so no twin may sum in another order.
  int keeps_order;
};

struct TokenArgs {
  struct MultiplyArgs product;
  struct PrepareArgs input;
  // For each work-group: 1, 2, 4 or 8.
  int panels;
};

struct TwoProductsArgs {
  struct TokenArgs main;
  struct TokenArgs side;
  int side_groups;
};

// The product's rows of token t are (t - first_token) * choices and the next ones.
struct UnroundedArgs {
  struct MultiplyArgs product;
  struct PrepareArgs input;
  int first_token;
  int choices;
};

struct HeadShape {
  int heads;
  int kv_heads;
  int head_dim;
  int padded_dim;
  int format;
  int gated;
  int qkv_width;
  int window;
};

// A layer's constants are query gains and key gains of head_dim each, then each KV head's key
// scale, each one's value scale, and the value gains. A scale of 0 gives every token its own.
struct StoreHeadsArgs {
  struct HeadShape shape;
  struct PoolShape pool;
  int rotary_pairs;
  int has_query_norm;
  int has_key_norm;
  float query_epsilon;
  float key_epsilon;
  int has_value_norm;
  float value_epsilon;
  int values_are_keys;
  float query_growth;
  int growth_period;
};

struct ProjectHeadsArgs {
  struct TokenArgs token;
  struct StoreHeadsArgs heads;
  int phase;
};

// Queries are FP32 [row][head][D], already divided by sqrt(head_dim). Partial results are
// [partial][head][D + kPartialExtra].
struct AttendArgs {
  struct HeadShape shape;
  struct PoolShape pool;
  // The word of the batch at which this launch's tiles start.
  int tiles_at;
  // If set, a work-group takes one segment. If not, it takes all and merges them.
  int split;
  // Work-groups for each tile and KV head, and the queries of each.
  int query_blocks;
  int group_queries;
  // Of a key choice, or 0.
  int block_tokens;
  int choice_words;
  // With one query for each work-group, its segments meet and do what finish_attention would.
  int phase;
};

// A slot is FP32: the memory as [value head][key_dim][value_dim], then taps - 1 + max_drafts rows
// of the convolution's inputs, then max_drafts mixed rows. A mixed row is the convolved channels,
// each value head's decay, and each one's rate. A layer's constants are the filters as
// [tap][channel], the decay rates, the step biases and the norm's gains.
struct DeltaArgs {
  struct PoolShape pool;
  int spans_at;
  int key_heads;
  int value_heads;
  int key_dim;
  int value_dim;
  int taps;
  int max_drafts;
  float epsilon;
  int output_gate;
  int phase;
};

struct RouteArgs {
  int first_row;
  int pairs;
  int routed;
  int chosen;
  int renormalize;
  // The experts of this rank. The shared one follows them.
  int first_expert;
  int own_experts;
  int has_shared;
  // If set, every pair becomes a tile of its own, and group_pairs is not needed.
  int ungrouped;
};

struct GroupArgs {
  int pairs;
  int experts;
  int tile_rows;
};

struct CombineArgs {
  int first_row;
  int pairs;
  int choices;
  int width;
  int add_to_out;
};

struct ExpertsUpArgs {
  struct TokenArgs token;
  struct RouteArgs route;
};

struct ExpertsDownArgs {
  struct TokenArgs token;
  struct CombineArgs combine;
  int phase;
};

// The sampler's input is 32-bit words: a SampleTask for each row, then what they point to.
struct SampleTask {
  int logits_row;
  // Each of these four is -1 if there is none.
  int given_token;
  int top_logprobs;
  int grammar_at;
  int allowed_at;
  int adjustments_at;
  int adjustments;
  float repetition_penalty;
  // 0 takes the most likely token.
  float temperature;
  float min_p;
  // 0 is no limit.
  int top_k;
  float top_p;
  // The draw, as a fraction of 2^64.
  unsigned int random_high;
  unsigned int random_low;
};

struct Adjustment {
  int token;
  float bias;
  int repeated;
  float penalty;
};

struct SampleArgs {
  int width;
  int rows;
  // How many sums sample_weigh has left for each row, or 0.
  int weighed_parts;
  int phase;
};

struct SampleOutcome {
  int finite;
  int token;
  float logprob;
  int rank;
  int top_count;
  int top_tokens[kTopCount];
  float top_logprobs[kTopCount];
};

#ifdef __cplusplus
}  // namespace octavo::gpu
#endif

#endif
