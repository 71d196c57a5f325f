// POST /v1/embeddings.
#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "server/pooling/pooling_job.h"
#include "server/reply_id.h"
#include "text/base64.h"

namespace octavo {
namespace {

constexpr std::string_view kEmbeddingFields[] = {
    "input",      "encoding_format", "dimensions", "embed_dtype", "add_special_tokens",
    "endianness", "normalize",       "messages"};

struct VectorFormat {
  size_t dimensions = 0;
  bool normalizes = false;
  bool is_base64 = false;
  // The model's own cut comes after normalizing, as in sentence-transformers. A request's comes
  // before, as in vLLM.
  bool is_own_cut = false;

  void write(std::span<float> vector, std::string& out) const {
    if (normalizes) normalize_vector(is_own_cut ? vector : vector.first(dimensions));
    vector = vector.first(dimensions);
    if (!is_base64) {
      fmt::format_to(std::back_inserter(out), "[{}]", fmt::join(vector, ","));
      return;
    }
    out +=
        '"' + to_base64({reinterpret_cast<const char*>(vector.data()), vector.size_bytes()}) + '"';
  }
};

VectorFormat read_vector_format(const JsonField& body, const Embedder& embedder) {
  const std::string encoding = body["encoding_format"].as_string().value_or("float");
  if (encoding != "float" && encoding != "base64")
    body["encoding_format"].fail_type("'float' or 'base64'");
  if (body["embed_dtype"].as_string().value_or("float32") != "float32")
    body["embed_dtype"].fail_type("'float32'");
  const std::string order = body["endianness"].as_string().value_or("little");
  if (order != "little" && order != "native") body["endianness"].fail_type("'little' or 'native'");
  const int dimensions = body["dimensions"].as_int(1).value_or(embedder.usual_dimensions());
  blaming(body["dimensions"], [&] { embedder.check_dimensions(dimensions); });
  const bool usual = body["normalize"].as_bool().value_or(embedder.normalizes());
  return {static_cast<size_t>(dimensions), body["use_activation"].as_bool().value_or(usual),
          encoding == "base64", !body["dimensions"].present()};
}

// Each is a string or an array of ids.
std::vector<JsonField> split_inputs(const JsonField& input) {
  if (input.is_string()) return {input};
  if (!input.is_array()) input.fail_type("a string, an array of token ids, or an array of those");
  if (input.size() == 0) input.fail("must not be empty");
  if (!input.element(0).is_string() && !input.element(0).is_array()) return {input};
  return input.elements(kMaxPooledTexts);
}

}  // namespace

void answer_embeddings(const Asked& asked) {
  const ServedEmbedder& model = asked.catalog.for_vectors(asked.model_name());
  const EmbedderText& text = model.embedder.text();
  const JsonField& body = asked.body;
  check_fields(body, {pooling_fields(), kEmbeddingFields});
  body["messages"].refuse_if_used();
  const Truncation truncation = read_pooling_truncation(body, text);
  const bool adds_frame = body["add_special_tokens"].as_bool().value_or(true);
  const VectorFormat format = read_vector_format(body, model.embedder);

  PoolingJob job;
  for (const JsonField& input : split_inputs(body["input"].required())) {
    job.requests.push_back(blaming(input, [&] {
      return input.is_string() ? text.for_text(input.required_string(), adds_frame, truncation)
                               : text.for_tokens(input.as_token_ids(), {}, truncation);
    }));
  }
  // As values of a Json, the numbers would take several times as long.
  job.write = [format, id = dump_json(reply_id(asked, "embd-")),
               name = dump_json(model.names.front())](std::span<std::vector<float>> vectors,
                                                      size_t tokens) {
    std::string reply = fmt::format(R"({{"id":{},"object":"list","created":{},"model":{},"data":[)",
                                    id, unix_time(), name);
    for (size_t index = 0; index < vectors.size(); ++index) {
      reply += fmt::format(R"({}{{"index":{},"object":"embedding","embedding":)",
                           index == 0 ? "" : ",", index);
      format.write(vectors[index], reply);
      reply += '}';
    }
    reply += fmt::format(
        R"(],"usage":{{"prompt_tokens":{0},"total_tokens":{0},"completion_tokens":0}}}})", tokens);
    return reply;
  };
  run_pooling(asked, model.embedder, std::move(job));
}

}  // namespace octavo
