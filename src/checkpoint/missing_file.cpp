#include "checkpoint/missing_file.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/excerpt.h"

namespace octavo {
namespace {

using Files = std::vector<std::string>;

bool has(const Files& files, std::string_view name) { return std::ranges::count(files, name) > 0; }

bool is_pickle(std::string_view name) {
  return (name.ends_with(".bin") && name != "training_args.bin") || name.ends_with(".pt") ||
         name.ends_with(".pth");
}

std::string explain_missing_tokenizer(const Files& files) {
  if (has(files, "tokenizer.model")) {
    return "It has only SentencePiece's tokenizer.model, which is not supported.";
  }
  if (has(files, "vocab.json") || has(files, "tekken.json")) {
    return "Its tokenizer is in another format: load it with Transformers' AutoTokenizer and call "
           "save_pretrained, which writes that file.";
  }
  return "The model was saved without its tokenizer, as training often leaves it. Copy the "
         "tokenizer's files from the model that it was made from, or name that with --tokenizer.";
}

std::string explain_missing_model(const Files& files) {
  if (has(files, "adapter_config.json")) {
    return "This is a LoRA adapter, not a whole model. Serve the base model that its "
           "adapter_config.json names, with --lora-modules NAME=ADAPTER.";
  }
  if (has(files, "params.json") && has(files, "consolidated.safetensors")) {
    return "It is in Mistral's own format: use the same model in Hugging Face's.";
  }
  if (std::ranges::any_of(files, [](auto& name) { return name.ends_with(".safetensors"); })) {
    return "";
  }
  for (const std::string& name : files) {
    if (!name.ends_with(".gguf")) continue;
    return fmt::format("Its weights are in {}. {}", excerpt(name), kGgufAdvice);
  }
  const auto pickle = std::ranges::find_if(files, is_pickle);
  if (pickle == files.end()) return "";
  return fmt::format(
      "Its weights are in {}. PyTorch's pickle files are not supported: load the model in "
      "Transformers and call save_pretrained, which writes safetensors.",
      excerpt(*pickle));
}

}  // namespace

std::string explain_missing_file(std::string_view name, const Files& files) {
  return name == "tokenizer.json" ? explain_missing_tokenizer(files) : explain_missing_model(files);
}

}  // namespace octavo
