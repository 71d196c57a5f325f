#include "model/families.h"

#include <algorithm>

#include "base/error.h"

namespace octavo {

#define OCTAVO_FAMILY(name) Family name##_family();
#include "families.inc"
#undef OCTAVO_FAMILY

namespace {

const std::vector<Family>& families() {
  static const std::vector<Family> all = {
#define OCTAVO_FAMILY(name) name##_family(),
#include "families.inc"
#undef OCTAVO_FAMILY
  };
  return all;
}

}  // namespace

std::vector<ModelType> known_model_types() {
  std::vector<ModelType> types;
  for (const Family& family : families()) {
    types.insert(types.end(), family.types.begin(), family.types.end());
  }
  return types;
}

const Family& find_family(const ModelConfig& config) {
  const auto family = std::ranges::find_if(families(), [&](const Family& each) {
    return std::ranges::count(each.types, config.model_type, &ModelType::name) > 0;
  });
  OCTAVO_CHECK(family != families().end());
  return *family;
}

}  // namespace octavo
