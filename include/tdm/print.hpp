// Descriptors as text, field by field.
#pragma once

#include <ostream>
#include <string>
#include <vector>

#include "tdm/fields.hpp"
#include "tdm/limits.hpp"

namespace tdm {

struct field_difference {
  std::string name;
  std::uint64_t left;
  std::uint64_t right;
};

namespace detail {

/// Calls `visit(name, field_info)` for every bit of a descriptor in the mode that `d` has.
template <class Visit>
void for_each_field(const descriptor& d, Visit visit) {
  const descriptor_mode mode = mode_of(d);
  for (int i = 0; i < field_count; ++i) {
    const field_info where = info(static_cast<field>(i));
    if (where.exists_in(mode)) visit(std::string(where.name), where);
  }
  if (mode != descriptor_mode::gather) return;
  const int bits = get(d, field::index_size) != 0 ? 32 : 16;
  for (int j = 0; j < limits::max_gather_indices(bits); ++j) {
    visit("index" + std::to_string(j), index_info(bits, j));
  }
}

}  // namespace detail

/// The raw fields that differ, named as in the mode of `right`. Empty only for equal words.
inline std::vector<field_difference> differences(const descriptor& left, const descriptor& right) {
  std::vector<field_difference> found;
  detail::for_each_field(right, [&](const std::string& name, const field_info& where) {
    const std::uint64_t a = detail::read_bits(left, where);
    const std::uint64_t b = detail::read_bits(right, where);
    if (a != b) found.push_back({name, a, b});
  });
  return found;
}

/// Prints the raw fields that are not zero.
inline std::ostream& operator<<(std::ostream& out, const descriptor& d) {
  const char* separator = "";
  out << '{';
  detail::for_each_field(d, [&](const std::string& name, const field_info& where) {
    if (const std::uint64_t value = detail::read_bits(d, where)) {
      out << separator << name << '=' << value;
      separator = " ";
    }
  });
  return out << '}';
}

}  // namespace tdm
