// POST /score and /rerank.
#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <numeric>

#include "server/pooling/pooling_job.h"
#include "server/reply_id.h"

namespace octavo {
namespace {

constexpr std::string_view kRerankFields[] = {"query", "documents", "top_n", "return_documents",
                                              "max_tokens_per_doc"};
constexpr std::string_view kScoreFields[] = {"text_1",    "text_2", "data_1", "data_2",
                                             "documents", "items",  "queries"};

using WriteScores = std::function<void(std::span<const float> scores, Json& reply)>;

std::vector<JsonField> texts_of(const JsonField& field) {
  if (field.required().is_string()) return {field};
  if (!field.is_array()) field.fail_type("a string or an array of strings");
  if (field.size() == 0) field.fail("must not be empty");
  return field.elements(kMaxPooledTexts);
}

// Cohere's and Jina's clients may wrap it in an object.
std::string text_in(const JsonField& field) {
  return (field.as_json()->is_object() ? field["text"] : field).required_string();
}

// One query for all documents, or one for each.
struct TextPairs {
  std::vector<JsonField> queries;
  std::vector<JsonField> documents;
  // Cohere's way to ask for a cut.
  std::optional<int> document_tokens;

  std::vector<TokenId> encode_document(const JsonField& field, const EmbedderText& text) const {
    std::vector<TokenId> tokens = text.encode(text_in(field));
    tokens.resize(std::min<size_t>(tokens.size(), document_tokens.value_or(INT32_MAX)));
    return tokens;
  }
};

std::vector<Request> join_pairs(const TextPairs& pairs, const EmbedderText& text, Truncation cut) {
  std::vector<Request> requests;
  std::vector<TokenId> query;
  for (const JsonField& document : pairs.documents) {
    if (requests.size() < pairs.queries.size())
      query = text.encode_with_prompt(text_in(pairs.queries[requests.size()]));
    requests.push_back(blaming(document, [&] {
      try {
        return text.for_pair(query, pairs.encode_document(document, text), cut);
      } catch (const RequestError&) {
        throw;
      } catch (const InputError& error) {
        throw_input_error("with its query {}", error.what());
      }
    }));
  }
  return requests;
}

// The queries come first.
std::vector<Request> list_texts(const TextPairs& pairs, const EmbedderText& text, Truncation cut) {
  std::vector<Request> requests;
  const auto add = [&](const JsonField& field, Truncation own) {
    requests.push_back(
        blaming(field, [&] { return text.for_text(text_in(field), /*adds_frame=*/true, own); }));
  };
  for (const JsonField& query : pairs.queries) add(query, cut);
  if (pairs.document_tokens) {
    cut.kept_tokens =
        std::min<int64_t>(*pairs.document_tokens + static_cast<int64_t>(text.frame().size()),
                          cut.kept_tokens.value_or(text.max_tokens()));
  }
  for (const JsonField& document : pairs.documents) add(document, cut);
  return requests;
}

std::vector<float> cosines_of(std::span<std::vector<float>> vectors, size_t queries,
                              int dimensions) {
  for (std::vector<float>& vector : vectors) {
    vector.resize(dimensions);
    normalize_vector(vector);
  }
  std::vector<float> scores;
  for (const std::vector<float>& document : vectors.subspan(queries)) {
    const std::vector<float>& query = vectors[scores.size() % queries];
    scores.push_back(
        static_cast<float>(std::inner_product(query.begin(), query.end(), document.begin(), 0.0)));
  }
  return scores;
}

std::vector<float> scores_of(std::span<const std::vector<float>> logits, bool as_sigmoid) {
  std::vector<float> scores;
  for (const std::vector<float>& logit : logits)
    scores.push_back(as_sigmoid ? 1 / (1 + std::exp(-logit.front())) : logit.front());
  return scores;
}

void score_pairs(const Asked& asked, const ServedEmbedder& model, const TextPairs& pairs,
                 const char* id_prefix, WriteScores write) {
  const Embedder& embedder = model.embedder;
  const Truncation cut = read_pooling_truncation(asked.body, embedder.text());
  const bool as_sigmoid =
      asked.body["use_activation"].as_bool().value_or(true) && embedder.score_is_sigmoid();
  const size_t lone_queries = embedder.scores() ? 0 : pairs.queries.size();
  const int dimensions = embedder.usual_dimensions();
  const Json head = {{"id", reply_id(asked, id_prefix)}, {"model", model.names.front()}};
  run_pooling(asked, embedder,
              {(embedder.scores() ? join_pairs : list_texts)(pairs, embedder.text(), cut),
               [=, write = std::move(write)](std::span<std::vector<float>> vectors, size_t tokens) {
                 Json reply = head;
                 reply["usage"] = {{"prompt_tokens", tokens}, {"total_tokens", tokens}};
                 write(lone_queries > 0 ? cosines_of(vectors, lone_queries, dimensions)
                                        : scores_of(vectors, as_sigmoid),
                       reply);
                 return dump_json(reply);
               }});
}

// The one of these names that the body has, or else the first.
JsonField first_present(const JsonField& body, std::initializer_list<const char*> names) {
  std::optional<JsonField> found;
  for (const char* name : names) {
    if (!body[name].present()) continue;
    if (found) body[name].fail(fmt::format("cannot be used with `{}`", found->path()));
    found = body[name];
  }
  return found.value_or(body[*names.begin()]);
}

}  // namespace

void answer_score(const Asked& asked) {
  const ServedEmbedder& model = asked.catalog.for_scores(asked.model_name());
  check_fields(asked.body, {pooling_fields(), kScoreFields});
  const JsonField queries = first_present(asked.body, {"queries", "text_1", "data_1"});
  const TextPairs pairs = {
      texts_of(queries),
      texts_of(first_present(asked.body, {"documents", "text_2", "data_2", "items"}))};
  if (pairs.queries.size() != 1 && pairs.queries.size() != pairs.documents.size()) {
    queries.fail(fmt::format("must have one text, or one for each of the {} documents",
                             pairs.documents.size()));
  }
  score_pairs(asked, model, pairs, "score-", [](std::span<const float> scores, Json& reply) {
    reply["object"] = "list";
    reply["created"] = unix_time();
    for (size_t index = 0; index < scores.size(); ++index)
      reply["data"].push_back({{"index", index}, {"object", "score"}, {"score", scores[index]}});
  });
}

void answer_rerank(const Asked& asked) {
  const ServedEmbedder& model = asked.catalog.for_scores(asked.model_name());
  const JsonField& body = asked.body;
  check_fields(body, {pooling_fields(), kRerankFields});
  TextPairs pairs = {{body["query"].required()}, texts_of(body["documents"])};
  if (const auto tokens = body["max_tokens_per_doc"].as_int(0); tokens > 0)
    pairs.document_tokens = tokens;
  const size_t top_n = body["top_n"].as_int(0).value_or(0);
  std::vector<std::string> texts;
  if (body["return_documents"].as_bool().value_or(true))
    std::ranges::transform(pairs.documents, std::back_inserter(texts), text_in);

  const auto write = [top_n, texts = std::move(texts)](std::span<const float> scores, Json& reply) {
    std::vector<size_t> order(scores.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater(), [&](size_t index) { return scores[index]; });
    if (top_n > 0 && top_n < order.size()) order.resize(top_n);
    for (const size_t index : order) {
      Json& result = reply["results"].emplace_back();
      result["index"] = index;
      if (!texts.empty()) result["document"]["text"] = texts[index];
      result["relevance_score"] = scores[index];
    }
  };
  score_pairs(asked, model, pairs, "rerank-", write);
}

}  // namespace octavo
