#pragma once

#include <dlfcn.h>

#include <string>
#include <utility>

#include "base/error.h"

namespace octavo {

// A library that is opened at run time, so that Octavo starts on a machine without it. It is never
// closed, since a driver's threads may outlive any use of it.
class SharedLibrary {
 public:
  // If that fails, `fault` says why.
  explicit SharedLibrary(std::string name, int visibility = RTLD_LOCAL)
      : name_(std::move(name)),
        handle_(::dlopen(name_.c_str(), RTLD_NOW | visibility)),
        fault_(handle_ == nullptr ? ::dlerror() : "") {}

  bool is_open() const { return handle_ != nullptr; }
  const std::string& fault() const { return fault_; }

  bool has(const char* symbol) const { return ::dlsym(handle_, symbol) != nullptr; }

  // Throws an InputError if the library lacks it.
  template <class Function>
  Function* find(const char* symbol) const {
    if (!has(symbol)) throw_input_error("{} has no {}. Install a newer version.", name_, symbol);
    return reinterpret_cast<Function*>(::dlsym(handle_, symbol));
  }

 private:
  std::string name_;
  void* handle_;
  std::string fault_;
};

}  // namespace octavo

// The address of a function that a header declares, with its type. A header may map the name to a
// versioned one, which this follows.
#define OCTAVO_FIND(library, function) (library).find<decltype(function)>(OCTAVO_NAME_OF(function))
#define OCTAVO_NAME_OF(function) #function
