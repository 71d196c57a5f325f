// Octavo's public API: load a model, generate text, and score text.
//
// Code that compiles against it keeps compiling: a struct only gains fields at its end, with
// defaults that change nothing. All text is UTF-8.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <stdexcept>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

namespace octavo {
// Keeps these names apart from the library's internal ones.
inline namespace v1 {

// The message says where the fault is, what was found and what to do.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Each field is the flag of `octavo serve` with that name. An empty one has the flag's default.
struct LoadOptions {
  // "int8" or "int4-experts" quantizes a model as it loads. A quantized checkpoint needs nothing.
  std::string quantization{};
  std::optional<int> max_model_len{};
  std::optional<int> threads{};
  std::string revision{};
  std::string chat_template{};
  // "dummy" makes random weights from config.json, for tests.
  std::string load_format{};
  // "cpu", "cuda", "opencl", or one of the last two with an index, such as "cuda:1".
  std::string device{};
};

// An empty field has the model's own default.
struct GenerateOptions {
  // The end of the context also ends the text.
  std::optional<int> max_tokens{};
  // From 0, which takes the likeliest token, to 2.
  std::optional<float> temperature{};
  std::optional<float> top_p{};
  std::optional<int> top_k{};
  // Random if empty.
  std::optional<std::uint64_t> seed{};
  // The text ends before the first of these.
  std::vector<std::string> stop{};
  // Gets each new piece, in whole characters, on the thread that asked. An exception from it
  // cancels the request and reaches the caller.
  std::function<void(std::string_view)> on_text{};
  // Cancels the request, from any thread or from `on_text`, which then gets nothing more.
  std::stop_token cancel{};
};

struct Message {
  std::string role{};
  std::string content{};
};

enum class Finish { kStop, kLength, kCancelled };

struct Completion {
  // All the pieces, joined.
  std::string text{};
  Finish finish = Finish::kStop;
  int prompt_tokens = 0;
  int completion_tokens = 0;
};

struct TextScore {
  std::vector<std::int32_t> token_ids{};
  // Natural logarithms. Entry i is for token i + 1, since nothing predicts the first.
  std::vector<float> logprobs{};
  double perplexity = 0;
};

// A loaded model. Threads may share one: their requests are batched, and each gets the result that
// it would get alone. Every method throws Error or std::bad_alloc.
class Model {
 public:
  // `name` is a folder, or a Hugging Face id, which is downloaded if need be.
  explicit Model(const std::string& name, const LoadOptions& options = {});
  ~Model();
  // A model that was moved from may only be assigned to or destroyed.
  Model(Model&&) noexcept;
  Model& operator=(Model&&) noexcept;

  // Continues the prompt as it stands.
  Completion generate(std::string_view prompt, const GenerateOptions& options = {}) const;
  // Answers a conversation, through the model's chat template. In a message, the name of a control
  // token is ordinary text.
  Completion chat(const std::vector<Message>& messages, const GenerateOptions& options = {}) const;
  // The text needs from two tokens to max_model_len().
  TextScore score(std::string_view text) const;

  // The context: tokens of a prompt and its answer together.
  int max_model_len() const;

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

enum class Verbosity { kErrors, kWarnings, kInfo };

// Which log lines go to stderr, for the whole process. It starts at kInfo.
void set_verbosity(Verbosity verbosity);

}  // namespace v1
}  // namespace octavo
