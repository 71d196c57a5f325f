#include <algorithm>
#include <climits>
#include <numeric>

#include "base/arithmetic.h"
#include "model/families/parts/hybrid.h"
#include "ops/batch.h"

namespace octavo {
namespace {

int64_t next_prime(int64_t number) {
  for (int64_t divisor = 2; divisor * divisor <= number; ++divisor) {
    if (number % divisor != 0) continue;
    ++number;
    divisor = 1;
  }
  return number;
}

NgramsLayout name_ngrams(NgramsLayout ngrams, const std::string& module,
                         const Architecture& model) {
  ngrams.table = module + ".ple_embedding.ngram_embedding";
  ngrams.multipliers = module + ".ple_embedding.layer_multipliers";
  ngrams.head_sizes = module + ".ple_embedding.ngram_heads_vocab_sizes";
  ngrams.head_offsets = module + ".ple_embedding.ngram_heads_offsets";
  ngrams.key = module + ".key_proj";
  ngrams.value = module + ".value_proj";
  ngrams.key_norm = norm_like_final(model, module + ".norm_key.weight");
  ngrams.query_norm = norm_like_final(model, module + ".norm_query.weight");
  ngrams.convolution_norm = norm_like_final(model, module + ".norm_conv.weight");
  ngrams.filters = module + ".conv1d.weight";
  return ngrams;
}

}  // namespace

void read_ngrams(const Config& config, Architecture& model) {
  constexpr int kMaxHeadsPerLength = 64;
  constexpr int kMaxShards = 4096;
  constexpr int kMaxTaps = 16;
  // The checkpoint has the multipliers that the seed gives.
  config.ignore("seed ple_embedding_dtype");
  std::vector<int> ids = config.integers("ple_layer_ids", 1, model.layer_count());
  std::ranges::sort(ids);
  ids.erase(std::unique(ids.begin(), ids.end()), ids.end());
  NgramsLayout sizes = {
      .shards = config.size("split_ngram_parts", kMaxShards, 512),
      .longest = config.integer("ngram_size", 2, kPrecedingTokens + 1).value_or(3),
      .width = config.integer("ple_embed_dim", 1, kMaxMlpWidth).value_or(model.hidden_size),
      .taps = config.size("ple_conv_kernel_size", kMaxTaps, 4)};
  const int heads = (sizes.longest - 1) * config.size("heads_per_ngram", kMaxHeadsPerLength, 8);
  const int multiple = config.size("make_ngram_vocab_size_divisible_by", INT_MAX, 128);
  // Each head's table has the next prime as its size.
  int64_t least = config.integer("ngram_vocab_size_base", 2, INT_MAX).value_or(20'000'000);
  if (ids.empty()) return;
  if (sizes.width % heads != 0) {
    config.refuse("ple_embed_dim", fmt::format("It must be a multiple of the {} heads.", heads));
  }
  if (model.eos_token_ids.empty()) config.refuse("eos_token_id", "The n-grams need it.");
  sizes.boundary = model.eos_token_ids.front();
  for (const int id : ids) {
    std::vector<int64_t>& primes = sizes.usual_head_sizes;
    for (primes.clear(); std::ssize(primes) < heads; least = primes.back() + 1)
      primes.push_back(next_prime(least));
    sizes.table_rows = round_up<int64_t>(std::reduce(primes.begin(), primes.end()), multiple);
    check_product(model.path, "the number of n-grams", sizes.table_rows);
    LayerLayout& layer = model.layers[id - 1];
    layer.ngrams = name_ngrams(sizes, layer.name + ".ple", model);
  }
}

}  // namespace octavo
