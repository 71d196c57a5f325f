#include "server/field_rules.h"

#include <algorithm>

#include "server/left_out.h"

namespace octavo {
namespace {

// clang-format off
constexpr std::string_view kShared[] = {
    "model", "request_id", "stream", "cache_salt", "thinking_token_budget",
    // Sampling.
    "temperature", "top_k", "top_p", "min_p", "seed", "frequency_penalty", "presence_penalty",
    "repetition_penalty", "logit_bias", "allowed_token_ids", "bad_words",
    // The answer's end.
    "stop", "stop_token_ids", "include_stop_str_in_output", "min_tokens", "ignore_eos",
    "skip_special_tokens",
    // Its format, as vLLM, llama.cpp and SGLang ask for it.
    "structured_outputs", "guided_json", "guided_choice", "guided_regex", "guided_grammar",
    "json_schema", "grammar", "regex", "ebnf"};

constexpr std::string_view kCompletion[] = {
    "max_tokens", "n", "best_of", "echo", "logprobs", "prompt_logprobs", "response_format",
    "stream_options", "add_special_tokens", "truncate_prompt_tokens", "truncation_side",
    "return_token_ids", "return_tokens_as_token_ids"};

constexpr std::string_view kTemplate[] = {
    "chat_template", "chat_template_kwargs", "documents", "include_reasoning"};

// No value of these changes an answer.
constexpr std::string_view kInert[] = {
    // Who asks, and who pays.
    "user", "metadata", "client_metadata", "safety_identifier", "session_id", "billing_policy",
    "access_programs", "diagnostics", "store", "storage_routing",
    // Where and how soon it is computed.
    "service_tier", "speed", "priority", "inference_geo", "prediction", "stream_interval",
    "guided_decoding_backend", "cache_control", "prompt_cache_key", "prompt_cache_retention",
    // For what never happens here: a refusal by policy, a hosted tool, a beam search.
    "fallbacks", "fallback_credit_token", "max_tool_calls", "length_penalty",
    // For tokenizers that put spaces between tokens, and for vLLM's other routes.
    "spaces_between_special_tokens", "return_token_offsets", "return_mm_kwargs",
    "routed_experts_prompt_start"};

// Ignoring one of these would give another answer than the client asked for.
constexpr std::string_view kUnbuilt[] = {
    // OpenAI's.
    "audio", "functions", "function_call", "moderation", "suffix", "background",
    "background_options", "conversation",
    // Anthropic's.
    "compaction", "container", "mcp_servers",
    // vLLM's and llama.cpp's.
    "ec_transfer_params", "kv_transfer_params", "enable_response_messages",
    "previous_input_messages", "previous_response", "logits_processors", "logprob_token_ids",
    "prompt_embeds", "repetition_detection", "return_prompt_text", "use_beam_search", "vllm_xargs",
    "watermarking", "structural_tag", "guided_whitespace_pattern", "grammar_lazy"};
// clang-format on

}  // namespace

FieldNames shared_fields() { return kShared; }

FieldNames completion_fields() { return kCompletion; }

FieldNames template_fields() { return kTemplate; }

void check_fields(const JsonField& body, std::initializer_list<FieldNames> read) {
  for (const auto& member : body.members()) {
    const auto lists_it = [&](FieldNames names) {
      return std::ranges::find(names, member.first) != names.end();
    };
    if (lists_it(kUnbuilt)) {
      member.second.refuse_if_used();
    } else if (member.second.present() && !lists_it(kInert) &&
               std::ranges::none_of(read, lists_it)) {
      leave_out_field(member.first);
    }
  }
}

}  // namespace octavo
