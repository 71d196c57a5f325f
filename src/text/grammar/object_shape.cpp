#include "text/grammar/object_shape.h"

#include <algorithm>
#include <set>

#include "text/utf8.h"

namespace octavo::grammar {
namespace {

bool is_forbidden(const Schema* schema) { return schema != nullptr && schema->types == 0; }

class Shaper {
 public:
  Shaper(const Conjunction& all, Patterns& patterns, Budget& budget)
      : all_(all), patterns_(patterns), budget_(budget) {
    bool describes_keys = false;
    for (const auto& [schema, is_rival] : all.terms) {
      if (is_rival) continue;
      has_patterns_ |= !schema->pattern_properties.empty();
      describes_keys |= schema->property_order.has_value();
      invites_any_key_ |=
          schema->additional_properties != nullptr && !is_forbidden(schema->additional_properties);
    }
    invites_any_key_ |= !describes_keys && !has_patterns_;
  }

  std::optional<ObjectShape> shape() && {
    read_property_names();
    list_names();
    for (const std::string& name : required_) {
      if (!seen_.contains(name) || !allows_key(name)) return std::nullopt;
    }
    for (const std::string& name : names_) {
      if (!allows_key(name)) continue;
      shape_.named.push_back({name, value_of(name), required_.contains(name)});
    }
    if (is_open()) list_unnamed();
    shape_.count = all_.count(&Schema::property_count);
    if (shape_.count.min <= required_.size()) shape_.count.min = 0;
    // Two unnamed keys may be the same, so only the first is sure to count.
    if (!shape_.unnamed.empty() && shape_.count.min > required_.size() + 1 && !all_.has_rival()) {
      throw_input_error(
          "schema at {}: 'minProperties' is supported only up to one more than the required "
          "properties, unless all properties are named.",
          all_.terms[0].schema->path);
    }
    return std::move(shape_);
  }

 private:
  // Keys that the same patterns match.
  struct Region {
    ObjectShape::Unnamed part;
    bool invited = false;
    bool matched = false;
  };

  bool is_open() const { return invites_any_key_ || has_patterns_; }

  bool allows_key(const std::string& name) const {
    return shape_.key_length.holds(count_characters(name)) && keys_.accepts(name);
  }

  void read_property_names() {
    Conjunction rule;
    for (const auto& [schema, is_rival] : all_.terms) {
      if (schema->property_names != nullptr) rule.add({schema->property_names, is_rival}, budget_);
    }
    if (!rule.choices.empty()) {
      throw_input_error("schema at {}: 'anyOf' and 'oneOf' are not supported in 'propertyNames'.",
                        rule.choices[0].owner.schema->path);
    }
    shape_.key_length = rule.count(&Schema::length);
    const auto values = listed_values(rule, patterns_, budget_);
    if (!values && (rule.types() & kString) != 0) {
      keys_ = patterns_.of_all(rule);
      return;
    }
    std::vector<std::string> words;
    for (const auto& [text, value] : values.value_or(std::map<std::string, Scalar>())) {
      if (value.type == kString) words.push_back(value.string);
    }
    keys_ = Dfa::of_words(words, budget_);
  }

  void add_names(const std::vector<std::string>& names) {
    for (const std::string& name : names) {
      budget_.spend(16 + name.size());
      if (seen_.insert(name).second) names_.push_back(name);
    }
  }

  void list_names() {
    for (const auto& [schema, is_rival] : all_.terms) {
      if (schema->property_order && (!is_rival || is_open())) add_names(*schema->property_order);
    }
    for (const auto& [schema, is_rival] : all_.terms) {
      if (!is_rival || is_open()) add_names(schema->required);
      budget_.spend(4 * schema->required.size());
      required_.insert(schema->required.begin(), schema->required.end());
    }
  }

  Terms value_of(const std::string& name) {
    Terms terms;
    for (const auto& [schema, is_rival] : all_.terms) {
      budget_.spend(4);
      const size_t before = terms.size();
      if (schema->properties.contains(name))
        terms.push_back({schema->properties.at(name), is_rival});
      for (const auto& [pattern, value] : schema->pattern_properties) {
        if (patterns_.matches(pattern, true, name)) terms.push_back({value, is_rival});
      }
      if (terms.size() == before && schema->additional_properties != nullptr) {
        terms.push_back({schema->additional_properties, is_rival});
      }
    }
    return terms;
  }

  // A key that matches in only some dialects is on neither side.
  std::vector<Region> split(const std::vector<Region>& regions, const std::string& pattern,
                            Term value) {
    const Dfa others = complement(patterns_.of(pattern, true), budget_);
    std::vector<Region> halves;
    const auto keep = [&](Region half, const Dfa& side) {
      budget_.spend(16 + half.part.value.size());
      half.part.keys = intersect(half.part.keys, side, budget_);
      if (std::ranges::any_of(half.part.keys.states, &Dfa::State::accepts)) {
        halves.push_back(std::move(half));
      }
    };
    for (Region region : regions) {
      keep(region, others);
      region.part.value.push_back(value);
      region.matched = true;
      region.invited |= !value.is_rival;
      keep(std::move(region), patterns_.of(pattern, false));
    }
    return halves;
  }

  void list_unnamed() {
    const Dfa not_named = complement(Dfa::of_words(names_, budget_), budget_);
    std::vector<Region> regions{{{intersect(keys_, not_named, budget_)}, invites_any_key_}};
    for (const auto& [schema, is_rival] : all_.terms) {
      for (const auto& [pattern, value] : schema->pattern_properties) {
        regions = split(regions, pattern, {value, is_rival});
      }
      budget_.spend(regions.size());
      for (Region& region : regions) {
        if (!region.matched && schema->additional_properties != nullptr) {
          region.part.value.push_back({schema->additional_properties, is_rival});
        }
        region.matched = false;
      }
    }
    for (Region& region : regions) {
      const auto forbids = [](Term term) { return is_forbidden(term.schema); };
      if (region.invited && std::ranges::none_of(region.part.value, forbids)) {
        shape_.unnamed.push_back(std::move(region.part));
      }
    }
  }

  const Conjunction& all_;
  Patterns& patterns_;
  Budget& budget_;
  // A schema that lists its keys gets no others, unless it describes those too.
  bool invites_any_key_ = false;
  bool has_patterns_ = false;
  Dfa keys_;
  std::vector<std::string> names_;
  std::set<std::string> seen_;
  std::set<std::string> required_;
  ObjectShape shape_;
};

}  // namespace

std::optional<ObjectShape> shape_object(const Conjunction& all, Patterns& patterns,
                                        Budget& budget) {
  return Shaper(all, patterns, budget).shape();
}

}  // namespace octavo::grammar
