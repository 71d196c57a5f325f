#include "model/encoders/bert.h"

#include <algorithm>

#include "checkpoint/known_keys.h"

namespace octavo {
namespace {

constexpr UnbuiltKey kUnbuiltInBert[] = {
    {"position_embedding_type", "Another kind of positions", R"(["absolute"])"},
    {"is_decoder", "A mask on attention", "[false]"},
    {"add_cross_attention", "Attention to another text", "[false]"},
    {"auto_map", "Running the model's own code", "[{}]"},
    {"pruned_heads", "Leaving heads out", "[{}]"},
};

constexpr std::string_view kInertInBert =
    "_name_or_path _num_labels _attn_implementation_autoset transformers_version dtype torch_dtype "
    "attention_probs_dropout_prob hidden_dropout_prob classifier_dropout gradient_checkpointing "
    "initializer_range use_cache output_past return_dict output_hidden_states bos_token_id "
    "eos_token_id pad_token_id id2label label2id problem_type tie_word_embeddings tokenizer_class "
    "directionality pooler_fc_size pooler_num_attention_heads pooler_num_fc_layers "
    "pooler_size_per_head pooler_type is_matryoshka matryoshka_dimensions quantization_config "
    "sentence_transformers transformers_weights";

void check_one_label(const Settings& config) {
  const std::optional<Settings> labels = config.object("id2label");
  if (labels ? labels->keys().size() == 1 : config.integer("num_labels", 1, 1 << 20) == 1) return;
  config.refuse(labels ? "id2label" : "num_labels",
                "Only classifiers with one label are served, as cross-encoders have.");
}

// As sentence-transformers and vLLM find it.
bool read_score_activation(const Settings& config) {
  const std::optional<Settings> newer = config.object("sentence_transformers");
  const bool is_newer = newer && newer->has("activation_fn");
  return is_newer ? names_sigmoid(*newer, "activation_fn")
                  : names_sigmoid(config, "sbert_ce_default_activation_function");
}

std::vector<float> read_whole_table(WeightReader& reader, const std::string& module, int rows,
                                    size_t width) {
  MatrixName name = MatrixName::of_floats(module);
  name.never_zero = false;
  const QuantizedTensor table = reader.matrix(name, rows, static_cast<int>(width));
  std::vector<float> values(rows * width);
  for (int row = 0; row < rows; ++row) table.dequantize_row(row, {&values[row * width], width});
  return values;
}

EncoderBlockSpec read_bert_block(WeightReader& reader, const std::string& name,
                                 const EncoderShape& shape) {
  const int width = shape.width;
  const std::string self = name + ".attention.self.";
  return {
      read_layer_norm(reader, name + ".attention.output.LayerNorm", shape),
      read_biased(reader, {self + "query", self + "key", self + "value"}, width, width),
      read_biased(reader, {name + ".attention.output.dense"}, width, width),
      read_layer_norm(reader, name + ".output.LayerNorm", shape),
      {read_biased(reader, {name + ".intermediate.dense"}, shape.mlp_width, width),
       shape.activation, read_biased(reader, {name + ".output.dense"}, width, shape.mlp_width)}};
}

PlainMlpSpec read_classifier(WeightReader& reader, const std::string& first,
                             const std::string& second, int width) {
  PlainMlpSpec head = {read_biased(reader, {first}, width, width), EncoderActivation::kTanh,
                       read_biased(reader, {second}, 1, width)};
  head.first.role = head.second.role = LinearSpec::Role::kGate;
  return head;
}

}  // namespace

bool names_sigmoid(const Settings& settings, std::string_view key) {
  const std::string name = settings.text(key).value_or(".Sigmoid");
  if (!name.ends_with(".Sigmoid") && !name.ends_with(".Identity"))
    settings.refuse(key, "It must be torch.nn.Sigmoid or torch.nn.Identity.");
  return name.ends_with(".Sigmoid");
}

bool BertConfig::describes(const Settings& config) {
  return config.is_among("model_type", R"(["bert", "xlm-roberta"])");
}

BertConfig::BertConfig(const Settings& config)
    : model_type(config.text("model_type").value_or("")),
      shape(read_encoder_shape(config, "num_hidden_layers", "num_attention_heads",
                               {.layers = 12, .width = 768, .heads = 12, .mlp_width = 3072})),
      vocab_size(config.size("vocab_size", 1 << 21, 30522)),
      positions(config.size("max_position_embeddings", 1 << 15, 512)),
      types(config.size("type_vocab_size", 16, 2)) {
  refuse_unbuilt_keys(config, kUnbuiltInBert, "Without it the model would give other vectors.");
  shape.epsilon = static_cast<float>(config.number("layer_norm_eps", 1e-30, 1).value_or(1e-12));
  if (model_type != "bert") padding_id = config.integer("pad_token_id", 0, 64).value_or(1);
  if (max_tokens() < 1) config.refuse("max_position_embeddings", "That leaves room for no token.");
  for (const std::string& name : config.texts("architectures")) {
    scores = scores || name.ends_with("ForSequenceClassification");
    if (name.ends_with("TokenClassification") || name.ends_with("QuestionAnswering"))
      config.refuse("architectures", "Only embedders and cross-encoders are served.");
  }
  if (scores) {
    check_one_label(config);
    score_is_sigmoid = read_score_activation(config);
  }
  config.ignore(kInertInBert);
  warn_of_unread_keys(config);
}

BertEmbeddings::BertEmbeddings(const BertConfig& config, WeightReader& reader,
                               const std::string& module)
    : padding_id_(config.padding_id),
      words_(reader.matrix(MatrixName::of_floats(module + ".word_embeddings"), config.vocab_size,
                           config.shape.width)),
      positions_(read_whole_table(reader, module + ".position_embeddings", config.positions,
                                  config.shape.width)),
      types_(read_whole_table(reader, module + ".token_type_embeddings", config.types,
                              config.shape.width)) {}

void BertEmbeddings::fill(std::span<const TokenId> tokens, size_t second_text_at,
                          std::span<float> rows) const {
  const size_t width = words_.columns;
  size_t next_position = padding_id_ ? *padding_id_ + 1 : 0;
  for (size_t index = 0; index < tokens.size(); ++index) {
    const std::span<float> row = rows.subspan(index * width, width);
    words_.read_row(tokens[index], row);
    const size_t position = tokens[index] == padding_id_ ? *padding_id_ : next_position++;
    const size_t type = index >= second_text_at && types_.size() > width ? 1 : 0;
    for (size_t i = 0; i < width; ++i)
      row[i] = row[i] + types_[type * width + i] + positions_[position * width + i];
  }
  words_.require_unchanged();
}

Bert read_bert(const BertConfig& config, WeightReader& reader) {
  const EncoderShape& shape = config.shape;
  // Only a model with a head has its family's name before those of its tensors.
  std::string stem = config.padding_id ? "roberta." : "bert.";
  if (reader.contains("embeddings.word_embeddings.weight")) stem.clear();
  EncoderSpec spec = {.width = shape.width,
                      .heads = shape.heads,
                      .input_norm = read_layer_norm(reader, stem + "embeddings.LayerNorm", shape)};
  for (int layer = 0; layer < shape.layers; ++layer) {
    spec.blocks.push_back(
        read_bert_block(reader, fmt::format("{}encoder.layer.{}", stem, layer), shape));
  }
  if (config.scores) {
    spec.head =
        config.padding_id
            ? read_classifier(reader, "classifier.dense", "classifier.out_proj", shape.width)
            : read_classifier(reader, stem + "pooler.dense", "classifier", shape.width);
  }
  BertEmbeddings embeddings(config, reader, stem + "embeddings");
  for (const std::string& unused : {stem + "pooler", std::string("cls"), std::string("lm_head")})
    reader.skip(unused);
  reader.check_all_read();
  return {std::move(spec), std::move(embeddings)};
}

}  // namespace octavo
