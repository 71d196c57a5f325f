#include "model/encoders/pooling.h"

#include <algorithm>
#include <climits>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/log.h"
#include "base/strings.h"
#include "base/text_file.h"
#include "checkpoint/model_source.h"
#include "checkpoint/settings.h"
#include "model/encoders/sentence_files.h"

namespace octavo {
namespace {

constexpr std::string_view kBuiltPoolings = "Pooling is by one of cls, mean, max and lasttoken.";

struct PoolingName {
  Pooling::Rows rows;
  // In sentence-transformers since version 5, as a key before that, and in vLLM.
  std::string_view mode;
  std::string_view key;
  std::string_view type;
};

constexpr PoolingName kPoolingNames[] = {
    {Pooling::Rows::kFirst, "cls", "pooling_mode_cls_token", "cls"},
    {Pooling::Rows::kMean, "mean", "pooling_mode_mean_tokens", "mean"},
    {Pooling::Rows::kLargest, "max", "pooling_mode_max_tokens", "max"},
    {Pooling::Rows::kLast, "lasttoken", "pooling_mode_lasttoken", "last"},
};

Pooling::Rows read_pooling_mode(const Settings& settings) {
  constexpr std::string_view kKey = "pooling_mode";
  std::vector<std::string> modes = settings.texts(kKey);
  for (const std::string& key : settings.keys()) {
    if (settings.has(kKey) || !key.starts_with(kKey) || settings.flag(key) != true) continue;
    const auto* name = std::ranges::find(kPoolingNames, key, &PoolingName::key);
    if (name == std::end(kPoolingNames) || !modes.empty()) settings.refuse(key, kBuiltPoolings);
    modes.emplace_back(name->mode);
  }
  if (modes.empty()) return Pooling::Rows::kMean;
  const auto* name = std::ranges::find(kPoolingNames, modes.front(), &PoolingName::mode);
  if (name == std::end(kPoolingNames) || modes.size() > 1) settings.refuse(kKey, kBuiltPoolings);
  return name->rows;
}

void read_modules(ModelSource& source, const std::filesystem::path& path, bool has_prompt,
                  Pooling& pooling) {
  pooling.normalizes = false;
  for (const Settings& module : Settings::parse_list(read_text_file(path), path.string())) {
    const std::string type = module.text("type").value_or("");
    const std::string folder = module.text("path").value_or("");
    if (type.ends_with(".Normalize")) {
      pooling.normalizes = true;
    } else if (type.ends_with(".Pooling") && is_contained_path(folder)) {
      const Settings settings = Settings::read(source.require(folder + "/config.json"));
      pooling.rows = read_pooling_mode(settings);
      if (settings.flag("include_prompt") == false && has_prompt)
        settings.refuse("include_prompt", "Leaving the default prompt out is not supported.");
    } else if (!type.ends_with(".Transformer") || !folder.empty()) {
      module.refuse("type", "Only a Transformer at the top, a Pooling and a Normalize are run.");
    }
  }
}

void read_pooler_flag(const JsonObject& given, Pooling& pooling) {
  const Settings settings = Settings::of(*given, "--pooler-config");
  for (const char* key : {"pooling_type", "seq_pooling_type"}) {
    const std::optional<std::string> type = settings.text(key);
    if (!type) continue;
    const auto* name = std::ranges::find(kPoolingNames, lower_case(*type), &PoolingName::type);
    if (name == std::end(kPoolingNames)) settings.refuse(key, "It must be CLS, MEAN, MAX or LAST.");
    pooling.rows = name->rows;
  }
  for (const char* key : {"normalize", "use_activation"})
    pooling.normalizes = settings.flag(key).value_or(pooling.normalizes);
  for (const std::string& key : settings.unread_keys())
    settings.refuse(key, "Only pooling_type and use_activation are supported.");
}

}  // namespace

std::vector<float> Pooling::pool(std::span<const float> values, size_t width) const {
  const std::span<const float> start =
      rows == Rows::kLast ? values.last(width) : values.first(width);
  std::vector<float> vector(start.begin(), start.end());
  if (rows == Rows::kFirst || rows == Rows::kLast) return vector;
  size_t count = 1;
  for (; count * width < values.size(); ++count) {
    const float* row = &values[count * width];
    for (size_t i = 0; i < width; ++i)
      vector[i] = rows == Rows::kMean ? vector[i] + row[i] : std::max(row[i], vector[i]);
  }
  if (rows == Rows::kLargest) return vector;
  for (float& value : vector) value /= static_cast<float>(count);
  return vector;
}

std::string Pooling::describe() const {
  return fmt::format("vectors by {} pooling{}",
                     std::ranges::find(kPoolingNames, rows, &PoolingName::rows)->type,
                     normalizes ? ", of length 1" : "");
}

Pooling read_pooling(ModelSource& source, Pooling::Rows usual, bool has_prompt,
                     const JsonObject& overrides) {
  Pooling pooling = {.rows = usual};
  if (const auto modules = source.find(kModulesFile)) {
    read_modules(source, *modules, has_prompt, pooling);
  } else if (!overrides) {
    log_warning("{} has no {}, so a text's vector is its {} token's. --pooler-config changes that.",
                source.name(), kModulesFile, usual == Pooling::Rows::kLast ? "last" : "first");
  }
  if (overrides) read_pooler_flag(overrides, pooling);
  const Settings config = source.read_config();
  pooling.dimensions = config.integers("matryoshka_dimensions", 1, INT_MAX);
  pooling.is_matryoshka = config.flag("is_matryoshka") == true || !pooling.dimensions.empty();
  return pooling;
}

bool has_pooling_files(ModelSource& source) {
  return source.find_if_known(kModulesFile).has_value();
}

}  // namespace octavo
