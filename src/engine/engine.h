#pragma once

#include "engine/service.h"
#include "loader/engine_options.h"

namespace octavo {

class ChatTemplate;
class ModelText;
class Tokenizer;
class Vision;
struct GenerationConfig;
struct GrammarSpec;

// A decoder and the thread that steps it.
class Engine final : public Service {
 public:
  // Downloads and loads the model. Throws an InputError.
  explicit Engine(const EngineOptions& options);
  ~Engine() override;

  // Throws a RequestError for a length, token id or sampling value that is out of range.
  void validate(const Request& request) const;
  RequestId submit(Request request, UpdateHandler handler);
  std::vector<RequestId> submit_all(std::vector<Submission> submissions) override;
  void cancel(RequestId id) override;

  // Throws an InputError. It can take a while, and runs on the caller's thread. Only a tenant's own
  // earlier grammars make it quicker.
  std::shared_ptr<const Grammar> compile_grammar(const GrammarSpec& spec,
                                                 TenantId tenant = TenantId::kSole) const;
  void set_observer(std::shared_ptr<EngineObserver> observer) override;

  const ModelText& text() const;
  const Tokenizer& tokenizer() const;
  // Throws an InputError that says what to do if the model has no usable template.
  const ChatTemplate& chat_template() const;
  const GenerationConfig& generation_config() const;
  // Null if it takes no images.
  const Vision* vision() const;
  // The model's own defaults, with a fresh random seed.
  SamplingParams default_sampling() const;
  int max_model_len() const override;
  // Rows of the embedding, which may be more than the tokenizer has tokens.
  int vocab_size() const;
  int hidden_size() const;

  EngineStats stats() const override;
  std::string failure() const override;
  void on_failure(std::function<void()> callback) override;

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace octavo
