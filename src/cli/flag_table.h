// One command's flags as data, so that the command line and a config file are read alike.
#pragma once

#include <deque>
#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace octavo {

struct Flag {
  enum class Kind {
    kValue,
    // One or more values.
    kList,
    // One value, which `--name.key value` can also build.
    kJson,
    // `--name` or `--no-name`. Its value is "true" or "false".
    kSwitch,
  };

  Kind kind = Kind::kValue;
  // The first is the long name that the help shows.
  std::vector<std::string> names;
  std::string value_name;
  // Empty for a flag that the help leaves out.
  std::string help;
  std::string group;
  bool required = false;
  // Another flag that this one makes no sense without, or empty.
  std::string needs;
  // Throws a UsageError whose message goes on from the flag's name.
  std::function<void(const std::vector<std::string>&)> read;

  // Empty if the flag was not given.
  std::vector<std::string> values;
  // How messages name it: as the user did.
  std::string label;
  bool from_file = false;
};

class FlagTable {
 public:
  using Reader = std::function<void(const std::string&)>;

  // The heading of the flags that follow.
  void start_group(std::string name) { group_ = std::move(name); }

  // `names` has commas between them.
  template <class Value, class Parse>
  Flag& add(std::string_view names, const char* value_name, const char* help, Value& value,
            Parse parse) {
    return add_reader(Flag::Kind::kValue, names, value_name, help,
                      [&value, parse](const std::string& text) { value = parse(text); });
  }
  void add_switch(std::string_view names, const char* help, bool& value);
  void add_list(std::string_view names, const char* value_name, const char* help,
                std::vector<std::string>& values, std::string (*parse)(const std::string&));
  // The reader gets the last value.
  Flag& add_reader(Flag::Kind kind, std::string_view names, const char* value_name,
                   const char* help, Reader reader);

  // For flags that are seldom given: `find` calls it with a name that it lacks, and it may add one.
  void on_unknown_name(Reader add_flag) { on_unknown_name_ = std::move(add_flag); }

  struct Match {
    // Null if there is no such flag.
    Flag* flag = nullptr;
    // The name was `--no-` and that of a switch.
    bool negated = false;
  };
  // `name` has its dashes. In it, `_` equals `-`.
  Match find(std::string name);

  std::deque<Flag>& flags() { return flags_; }

  // Runs the reader of each flag that was given, those from a file first.
  void read_values();

 private:
  Flag& add_flag(Flag::Kind kind, std::string_view names, const char* value_name, const char* help);
  Flag* find_exactly(const std::string& name);
  Flag* find_or_add(const std::string& name);

  std::string group_ = "Options";
  std::deque<Flag> flags_;
  Reader on_unknown_name_;
};

// Rewrites vLLM's spellings as ones that CLI11 knows: `--max_model_len`, `-tp`, `-O3`, `--no-x`,
// `--x.key value` and other names for the same flag. Unknown flags stay. Switches get their
// values here.
std::vector<std::string> respell_arguments(const std::vector<std::string>& arguments,
                                           FlagTable& table);

// Gives the values of one of a file's `models` to a table of its own. Throws a UsageError.
using ListedModel = std::function<void(FlagTable&)>;

// Gives a value from the YAML file to each flag that has none. Throws a UsageError.
std::vector<ListedModel> read_config_file(const std::string& path, FlagTable& table);

}  // namespace octavo
