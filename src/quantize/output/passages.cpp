#include "quantize/output/passages.h"

#include <algorithm>
#include <numeric>

namespace octavo {

std::vector<Passage> find_passages(const Tokenizer& tokenizer, const Windows& held_out,
                                   const Score& original, const Score& quantized) {
  constexpr size_t kPassages = 6;
  constexpr size_t kShownTokens = 30;
  const std::vector<float>& kls = quantized.divergence->token_kls;
  std::vector<size_t> order(kls.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](size_t token) { return kls[token]; });
  order.resize(std::min(kPassages, order.size()));

  const auto text_of = [&](TokenId token) { return tokenizer.decode({&token, 1}); };
  std::vector<Passage> passages;
  const size_t scored = held_out.context - 1;
  for (const size_t token : order) {
    const std::span<const TokenId> window = held_out.at(static_cast<int>(token / scored));
    const size_t end = token % scored + 1;
    passages.push_back(
        {.text = tokenizer.decode(window.first(end).last(std::min(end, kShownTokens))),
         .next = text_of(window[end]),
         .original = text_of(original.best_tokens[token]),
         .quantized = text_of(quantized.best_tokens[token]),
         .kl = kls[token]});
  }
  return passages;
}

}  // namespace octavo
