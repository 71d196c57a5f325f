#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "base/json.h"

namespace octavo {

// The value of an option that is a JSON object, if it was given. Copies share it.
class JsonObject {
 public:
  JsonObject() = default;
  explicit JsonObject(Json object);
  // For the program's own text. A user's goes through its flag, which names what is wrong.
  static JsonObject parse(std::string_view text);

  explicit operator bool() const { return object_ != nullptr; }
  // Without keys if none was given.
  const Json& operator*() const;
  // Empty if none was given.
  std::string text() const;

 private:
  std::shared_ptr<const Json> object_;
};

}  // namespace octavo
