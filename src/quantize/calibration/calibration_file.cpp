#include "quantize/calibration/calibration_file.h"

#include "base/mapped_file.h"
#include "checkpoint/hub/digest.h"
#include "eval/data_file.h"

namespace octavo {
namespace {

std::vector<TokenId> encode_record(const Record& record, const ModelText& model) {
  if (record.is_chat) return model.tokenizer().encode(record.text);
  if (record.text.str().empty()) return {};
  std::vector<TokenId> tokens = model.tokenizer().encode(record.text.str());
  if (!model.eos_token_ids().empty()) tokens.push_back(model.eos_token_ids().front());
  return tokens;
}

// A model's largest activations come with its first tokens, so a window starts as a request would:
// with the start of a record, unless that record alone can fill it.
void add_record(std::span<const TokenId> record, Windows& windows) {
  const size_t context = windows.context;
  const size_t end = windows.tokens.size() + record.size();
  const bool crosses = end / context > windows.tokens.size() / context;
  const auto kept = record.first(record.size() - (crosses ? end % context : 0));
  windows.tokens.insert(windows.tokens.end(), kept.begin(), kept.end());
}

}  // namespace

Windows read_calibration_file(const std::filesystem::path& path, const ModelText& model,
                              int context, std::string& sha256) {
  const DataFile file = read_data_file(path);
  // A pipe can be read only once.
  std::error_code ignored;
  sha256 = std::filesystem::is_regular_file(path, ignored) ? sha256_of(MappedFile(path).text())
                                                           : sha256_of(file.contents);
  if (!file.has_records) return {context, model.tokenizer().encode(file.contents)};
  Windows windows = {.context = context};
  for_each_record(file, model,
                  [&](const Record& record) { add_record(encode_record(record, model), windows); });
  return windows;
}

}  // namespace octavo
