#include <algorithm>
#include <climits>

#include "model/families/parts/family.h"

namespace octavo {
namespace {

std::vector<bool> read_layer_types(const Settings& settings, int layers) {
  const std::vector<std::string> types = settings.texts("layer_types");
  if (std::ssize(types) != layers) settings.refuse("layer_types", "It needs one entry a layer.");
  std::vector<bool> sliding;
  for (const std::string& type : types) {
    sliding.push_back(type == "sliding_attention");
    if (sliding.back() || type == "full_attention") continue;
    settings.refuse("layer_types", "Only full_attention and sliding_attention are supported.");
  }
  return sliding;
}

}  // namespace

void read_windows(const Config& config, const WindowRule& rule, Architecture& model) {
  config.ignore("sliding_window use_sliding_window max_window_layers layer_types");
  const bool is_off = config.is_explicit_null("sliding_window") ||
                      (rule.needs_switch && config.flag("use_sliding_window") != true);
  const int size =
      is_off ? 0
             : config.integer("sliding_window", 1, INT_MAX).value_or(rule.usual_size.value_or(0));
  std::vector<bool> sliding(model.layers.size());
  if (rule.follows_layer_types && config.has("layer_types")) {
    sliding = read_layer_types(config, model.layer_count());
    if (size == 0 && std::ranges::count(sliding, true) > 0) {
      config.refuse("layer_types",
                    fmt::format("Its sliding layers need a 'sliding_window'{}.",
                                rule.needs_switch ? " and 'use_sliding_window'" : ""));
    }
  } else {
    for (int i = 0; i < model.layer_count(); ++i)
      sliding[i] = !rule.has_window || rule.has_window(i);
  }
  for (int i = 0; i < model.layer_count(); ++i)
    model.layers[i].attention().window = sliding[i] ? size : 0;
}

void read_later_windows(const Config& config, Architecture& model) {
  const auto is_later = [&](int layer) {
    return config.flag("use_sliding_window") == true &&
           layer >= config.integer("max_window_layers", 0, INT_MAX).value_or(28);
  };
  read_windows(config, {.usual_size = 4096, .needs_switch = true, .has_window = is_later}, model);
}

}  // namespace octavo
