#include "quantize/choose_format.h"

#include <fnmatch.h>

#include <algorithm>

#include "base/log.h"
#include "model/model.h"
#include "quantize/sites.h"

namespace octavo {
namespace {

constexpr int kBlockSide = 128;

LayerScheme layer_scheme(Scheme scheme) {
  using enum InputScheme::Scale;
  switch (scheme) {
    case Scheme::kInt8:
      return {.dtype = DType::kInt8, .per_channel = true, .inputs = {kDynamic, DType::kInt8}};
    case Scheme::kFp8Dynamic:
      return {.per_channel = true, .inputs = {kDynamic}};
    case Scheme::kFp8Block:
      return {.block = BlockSize{kBlockSide, kBlockSide},
              .inputs = {.scale = kDynamic, .group_columns = kBlockSide}};
    case Scheme::kFp8:
    case Scheme::kFp8Kv:
      break;
  }
  return {.inputs = {kStatic}};
}

bool matches(const std::string& glob, const std::string& module) {
  return ::fnmatch(glob.c_str(), module.c_str(), 0) == 0;
}

std::vector<std::string> find_excluded(const ModelConfig& config,
                                       const std::vector<std::string>& globs) {
  std::vector<std::string> all = {"lm_head"};
  std::vector<std::string> excluded = all;
  bool widened = false;
  for (int layer = 0; layer < config.num_hidden_layers; ++layer) {
    const LayerNames names(layer_name(layer));
    for (const std::vector<std::string>& site : names.modules) {
      const auto named = std::ranges::count_if(site, [&](const std::string& module) {
        return std::ranges::any_of(globs, [&](auto& glob) { return matches(glob, module); });
      });
      all.insert(all.end(), site.begin(), site.end());
      if (named > 0) excluded.insert(excluded.end(), site.begin(), site.end());
      widened |= named > 0 && named < std::ssize(site);
    }
  }
  for (const std::string& glob : globs) {
    if (std::ranges::any_of(all, [&](auto& module) { return matches(glob, module); })) continue;
    throw_input_error("--exclude '{}' matches no linear layer. Their names are like '{}'.", glob,
                      all.back());
  }
  if (excluded.size() == all.size()) {
    throw_input_error("--exclude matches every linear layer, which leaves nothing to quantize.");
  }
  if (widened) {
    log_warning("Engines fuse q, k and v, and gate and up, so --exclude takes each group whole.");
  }
  return excluded;
}

}  // namespace

CheckpointFormat choose_format(const ModelConfig& config, const QuantizeOptions& options) {
  return {.dialect = options.format,
          .scheme = layer_scheme(options.scheme),
          .fp8_kv_cache = options.scheme == Scheme::kFp8Kv,
          .excluded = find_excluded(config, options.exclude),
          .float_dtype = config.dtype};
}

}  // namespace octavo
