// Saves values to a file, or restores them, for one and the same program. A type lists its fields
// once, in a member `pass(Archive&)`, which serves both ways.
#pragma once

#include <algorithm>
#include <optional>
#include <set>
#include <string>
#include <type_traits>
#include <vector>

#include "base/error.h"
#include "base/mapped_file.h"
#include "checkpoint/output_file.h"

namespace octavo {

class Archive {
 public:
  explicit Archive(OutputFile& to) : to_(&to) {}
  explicit Archive(const MappedFile& from) : from_(&from) {}

  bool restores() const { return from_ != nullptr; }

  template <class... Values>
  void operator()(Values&... values) {
    (pass(values), ...);
  }

 private:
  template <class Value>
  void pass(Value& value) {
    if constexpr (std::is_trivially_copyable_v<Value>) {
      pass_bytes(std::as_writable_bytes(std::span(&value, 1)));
    } else if constexpr (requires { value.pass(*this); }) {
      value.pass(*this);
    } else {
      size_t size = value.size();
      pass(size);
      if (restores() && size > from_->bytes().size()) refuse();
      value.resize(size);
      if constexpr (std::is_trivially_copyable_v<typename Value::value_type>) {
        pass_bytes(std::as_writable_bytes(std::span(value)));
      } else {
        for (auto& item : value) pass(item);
      }
    }
  }

  void pass(std::set<std::string>& names) {
    std::vector<std::string> list(names.begin(), names.end());
    pass(list);
    if (restores()) names = {list.begin(), list.end()};
  }

  void pass_bytes(std::span<std::byte> bytes) {
    if (!restores()) {
      to_->write_at(offset_, bytes);
    } else if (bytes.size() > from_->bytes().size() - offset_ ||
               !from_->copy(from_->bytes().subspan(offset_, bytes.size()), bytes.data())) {
      refuse();
    }
    offset_ += bytes.size();
  }

  [[noreturn]] void refuse() const {
    throw_input_error("{} is damaged. Run the command again, and it starts afresh.",
                      from_->path().string());
  }

  OutputFile* to_ = nullptr;
  const MappedFile* from_ = nullptr;
  size_t offset_ = 0;
};

}  // namespace octavo
