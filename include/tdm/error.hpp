// The exceptions that host code throws.
#pragma once

#include <stdexcept>
#include <string>
#include <string_view>

namespace tdm {

/// Base of everything that tdm throws.
class __attribute__((visibility("default"))) error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A request was refused before anything ran. The message names the field, value and limit.
class __attribute__((visibility("default"))) invalid_argument : public error {
 public:
  using error::error;
};

/// A value that is out of its range, with the parts of the message apart.
class __attribute__((visibility("default"))) range_error : public invalid_argument {
 public:
  __attribute__((cold, noinline)) range_error(std::string_view name, std::string given,
                                              std::string_view allowed)
      : invalid_argument(std::string(name) + " is " + given + "; it must be " +
                         std::string(allowed)),
        field(name),
        value(std::move(given)),
        limit(allowed) {}

  std::string field;
  std::string value;
  std::string limit;
};

/// The runtime reported a failure, or the simulator found a fault.
class __attribute__((visibility("default"))) device_error : public error {
 public:
  using error::error;
};

/// Throws `range_error`: "`field` is `value`; it must be `limit`".
template <class Value>
[[noreturn]] __attribute__((cold, noinline)) void refuse(std::string_view field, Value value,
                                                         std::string_view limit) {
  throw range_error(field, std::to_string(value), limit);
}

namespace detail {
/// Out of line, since strings that are built at each check are slow to compile.
template <class Value>
[[noreturn]] __attribute__((cold, noinline)) void refuse_range(std::string_view field, Value value,
                                                               Value low, Value high) {
  refuse(field, value, std::to_string(low).append(" to ").append(std::to_string(high)));
}
}  // namespace detail

/// Throws `range_error` unless `value` lies from `low` to `high`.
template <class Value>
constexpr void require_range(std::string_view field, Value value, std::type_identity_t<Value> low,
                             std::type_identity_t<Value> high) {
  if (value < low || value > high) detail::refuse_range(field, value, low, high);
}

namespace detail {
using tdm::refuse;
using tdm::require_range;
}  // namespace detail
}  // namespace tdm
