#pragma once

#include <fmt/core.h>

#include <future>
#include <memory>
#include <vector>

#include "base/random.h"
#include "engine/engine.h"
#include "support/temp_folder.h"

namespace octavo {

inline constexpr int kTinyVocab = 300;
inline constexpr int kTinyContext = 400;
inline constexpr TokenId kTinyEos = 2;

inline constexpr std::string_view kTinyDense = R"("model_type": "qwen3", "num_hidden_layers": 2)";
inline constexpr std::string_view kTinyHybrid = R"(
    "model_type": "qwen3_5_moe_text", "num_hidden_layers": 3, "full_attention_interval": 2,
    "linear_num_key_heads": 2, "linear_num_value_heads": 4, "linear_key_head_dim": 20,
    "linear_value_head_dim": 36, "num_experts": 7, "num_experts_per_tok": 3,
    "moe_intermediate_size": 24, "shared_expert_intermediate_size": 40)";

inline constexpr std::string_view kTinyWindows = R"(
    "model_type": "gemma4_text", "num_hidden_layers": 4, "sliding_window": 45, "global_head_dim": 24,
    "layer_types": ["sliding_attention", "full_attention", "sliding_attention", "full_attention"],
    "num_kv_shared_layers": 2, "hidden_size_per_layer_input": 10, "vocab_size_per_layer_input": 300,
    "final_logit_softcapping": 5, "rope_parameters": {"full_attention": {}, "sliding_attention": {}})";
inline constexpr std::string_view kTinySparse = R"(
    "model_type": "qwen4_moe_text", "num_hidden_layers": 2, "full_attention_interval": 2,
    "linear_num_key_heads": 1, "linear_num_value_heads": 2, "linear_key_head_dim": 20,
    "linear_value_head_dim": 36, "num_experts": 3, "num_experts_per_tok": 2,
    "moe_intermediate_size": 24, "shared_expert_intermediate_size": 40, "hc_count": 3, "hc_lowrank": 10,
    "indexer_head_dim": 44, "indexer_budget": 9, "indexer_compress_ratio": 3, "ple_layer_ids": [1],
    "heads_per_ngram": 2, "ngram_vocab_size_base": 50, "split_ngram_parts": 2)";

// A folder with only a config, for dummy weights and the byte tokenizer. No size is a multiple of
// a kernel's tile, so that padding is always in play.
class TinyModel {
 public:
  explicit TinyModel(std::string_view family = kTinyDense) {
    folder_.write("config.json", fmt::format(R"({{
      {}, "vocab_size": {}, "hidden_size": 72, "intermediate_size": 104,
      "num_attention_heads": 6, "num_key_value_heads": 3, "head_dim": 40,
      "max_position_embeddings": {}, "eos_token_id": {}, "torch_dtype": "bfloat16"}})",
                                             family, kTinyVocab, kTinyContext, kTinyEos));
  }

  EngineOptions options() const {
    return {{.model = folder_.path(), .load_format = LoadFormat::kDummy},
            {},
            {.device = Device::kCpu, .threads = 1}};
  }

 private:
  TempFolder folder_;
};

inline Request random_request(uint64_t seed, int prompt_tokens, int new_tokens) {
  Request request = {.sampling = {.temperature = 0.9F, .top_p = 0.95F, .seed = seed},
                     .max_tokens = new_tokens,
                     .ignore_eos = true};
  for (int i = 0; i < prompt_tokens; ++i) {
    request.prompt.push_back(static_cast<TokenId>(random_bits(seed + 99, i) % kTinyVocab));
  }
  return request;
}

// All the updates of one request, joined.
struct Answer {
  std::vector<TokenId> tokens;
  std::vector<PositionLogprobs> logprobs;
  std::vector<PositionLogprobs> prompt_logprobs;
  std::string text;
  Update last;

  void add(const Update& update) {
    if (update.token) tokens.push_back(*update.token);
    if (update.logprobs) logprobs.push_back(*update.logprobs);
    if (!update.prompt_logprobs.empty()) prompt_logprobs = update.prompt_logprobs;
    text += update.text;
    last = update;
  }
};

// Submits the requests at once, so that they share the first step however threads run.
inline std::vector<Answer> answer_all(Engine& engine, const std::vector<Request>& requests) {
  std::vector<Answer> answers(requests.size());
  size_t open = requests.size();
  const auto done = std::make_shared<std::promise<void>>();
  const std::future<void> finished = done->get_future();
  std::vector<Submission> submissions;
  submissions.reserve(requests.size());
  for (size_t i = 0; i < requests.size(); ++i) {
    submissions.push_back({requests[i], [&open, done, &answer = answers[i]](const Update& update) {
                             answer.add(update);
                             if (update.finish_reason && --open == 0) done->set_value();
                           }});
  }
  engine.submit_all(std::move(submissions));
  finished.wait();
  return answers;
}

inline Answer answer(Engine& engine, const Request& request) {
  return answer_all(engine, {request}).front();
}

}  // namespace octavo
