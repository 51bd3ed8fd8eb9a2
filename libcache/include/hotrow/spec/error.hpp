#pragma once

#include <memory>
#include <sstream>
#include <stdexcept>
#include <string>

#include "hotrow/spec/fault.hpp"

namespace hotrow {

// Bad arguments, configs and files throw std::invalid_argument.

/// A key out of range or broken offsets, found in a batch that had already been accepted.
class DataError : public std::runtime_error, public Fault {
 public:
  explicit DataError(const std::string& message, const Fault& fault = {},
                     const std::string& name = {})
      : std::runtime_error(message), Fault(fault), name_(std::make_shared<std::string>(name)) {}

  /// The name of the backing table that lacks the key. Empty for the other kinds.
  const std::string& table_name() const { return *name_; }

 private:
  std::shared_ptr<const std::string> name_;  // Unlike a string, it is copied without throwing.
};

/// A CUDA call failed, or no GPU is usable.
struct GpuError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

template <class... Parts>
std::string concat(const Parts&... parts) {
  std::ostringstream text;
  (text << ... << parts);
  return text.str();
}

template <class... Parts>
[[noreturn]] void refuse(const Parts&... message) {
  throw std::invalid_argument(concat(message...));
}

template <class... Parts>
void require(bool holds, const Parts&... message) {
  if (!holds) [[unlikely]] {
    refuse(message...);
  }
}

}  // namespace hotrow
