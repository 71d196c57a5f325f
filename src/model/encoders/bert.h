// BERT and XLM-RoBERTa, as embedders and as cross-encoders.
#pragma once

#include <span>

#include "base/token_id.h"
#include "model/encoders/parts.h"

namespace octavo {

struct BertConfig {
  // Throws an InputError.
  explicit BertConfig(const Settings& config);

  static bool describes(const Settings& config);

  // The longest text.
  int max_tokens() const { return positions - (padding_id ? *padding_id + 1 : 0); }
  uint64_t parameters() const {
    return shape.parameters() + static_cast<uint64_t>(vocab_size + positions + types) * shape.width;
  }

  std::string model_type;
  EncoderShape shape;
  int vocab_size = 0;
  int positions = 0;
  int types = 0;
  // RoBERTa counts positions from the one after this id, and gives that token this one.
  std::optional<TokenId> padding_id;
  // It has a head that gives one number for a pair of texts.
  bool scores = false;
  bool score_is_sigmoid = false;
};

// Whether that key, a score's activation, is absent or a sigmoid. Throws for any but the identity.
bool names_sigmoid(const Settings& settings, std::string_view key);

// The tables of words, positions and types. The first stays in its file.
class BertEmbeddings {
 public:
  BertEmbeddings(const BertConfig& config, WeightReader& reader, const std::string& module);

  // One row for each token. Those from `second_text_at` on are of the second type.
  void fill(std::span<const TokenId> tokens, size_t second_text_at, std::span<float> rows) const;

 private:
  std::optional<TokenId> padding_id_;
  QuantizedTensor words_;
  std::vector<float> positions_;
  std::vector<float> types_;
};

struct Bert {
  EncoderSpec encoder;
  BertEmbeddings embeddings;
};

// Throws an InputError if a tensor is missing, wrong or left over.
Bert read_bert(const BertConfig& config, WeightReader& reader);

}  // namespace octavo
