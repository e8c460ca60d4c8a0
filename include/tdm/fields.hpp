// The descriptor as the hardware reads it, and the one table of where its fields lie.
#pragma once

#include "tdm/config.hpp"

namespace tdm {

/// Groups 0 to 3 of a descriptor: 4, 8, 4 and 4 dwords, lowest first.
struct descriptor {
  static constexpr int size = 20;
  std::uint32_t words[size]{};

  friend constexpr bool operator==(const descriptor&, const descriptor&) = default;
};

/// Index in `descriptor::words` of a group's first dword. Group 4 is the end.
TDM_HOST_DEVICE constexpr int group_start(int group) {
  constexpr int starts[] = {0, 4, 12, 16, 20};
  return starts[group];
}

enum class direction : std::uint8_t { load, store };

/// Groups 2 and 3 are read in one of three ways.
enum class descriptor_mode : std::uint8_t { dense = 1, iterate = 2, gather = 4 };

// name, group, first bit, width, the modes in which it exists
// clang-format off
#define TDM_DETAIL_FIELDS(X)          \
  X(count,            0,   0,  2, 7)  \
  X(is_restore,       0,   2,  1, 7)  \
  X(is_store,         0,   3,  1, 7)  \
  X(nv,               0,   4,  1, 7)  \
  X(scope,            0,   5,  2, 7)  \
  X(th,               0,   7,  3, 7)  \
  X(user_null,        0,  10,  1, 7)  \
  X(reserved0,        0,  11, 19, 7)  \
  X(index_size,       0,  30,  1, 7)  \
  X(gather_mode,      0,  31,  1, 7)  \
  X(lds_addr,         0,  32, 32, 7)  \
  X(global_addr,      0,  64, 57, 7)  \
  X(reserved1,        0, 121,  5, 7)  \
  X(type,             0, 126,  2, 7)  \
  X(workgroup_mask,   1,   0, 16, 7)  \
  X(data_size,        1,  16,  2, 7)  \
  X(barrier_enable,   1,  18,  1, 7)  \
  X(iterate_enable,   1,  19,  1, 7)  \
  X(pad_enable,       1,  20,  1, 7)  \
  X(early_timeout,    1,  21,  1, 7)  \
  X(pad_interval,     1,  22,  3, 7)  \
  X(pad_amount,       1,  25,  7, 7)  \
  X(barrier_addr,     1,  32, 16, 7)  \
  X(tensor_dim0,      1,  48, 32, 7)  \
  X(tensor_dim1,      1,  80, 32, 7)  \
  X(tile_dim0,        1, 112, 16, 7)  \
  X(tile_dim1,        1, 128, 16, 7)  \
  X(tile_dim2,        1, 144, 16, 7)  \
  X(stride0,          1, 160, 48, 7)  \
  X(stride1,          1, 208, 48, 7)  \
  X(tensor_dim2,      2,   0, 32, 3)  \
  X(tensor_dim3,      2,  32, 32, 1)  \
  X(stride2,          2,  64, 48, 1)  \
  X(tile_dim3,        2, 112, 16, 1)  \
  X(lds_increment,    2,  32, 32, 2)  \
  X(global_increment, 2,  64, 48, 2)  \
  X(iterate_count,    2, 112, 16, 2)  \
  X(stride3,          3,   0, 48, 3)  \
  X(tensor_dim4,      3,  48, 32, 3)  \
  X(tile_dim4,        3,  80, 16, 3)  \
  X(reserved2,        3,  96, 32, 3)
// clang-format on

/// A raw field. Dimension 0 is the contiguous one, and `strideK` steps dimension K + 1.
enum class field : std::uint8_t {
#define TDM_DETAIL_NAME(name, ...) name,
  TDM_DETAIL_FIELDS(TDM_DETAIL_NAME)
#undef TDM_DETAIL_NAME
};

inline constexpr int field_count = static_cast<int>(field::reserved2) + 1;

struct field_info {
  const char* name;
  int group;
  int bit;  ///< Counted from the start of the group.
  int width;
  int modes;

  [[nodiscard]] TDM_HOST_DEVICE constexpr std::uint64_t max() const {
    return (std::uint64_t{1} << width) - 1;
  }
  [[nodiscard]] constexpr bool exists_in(descriptor_mode mode) const {
    return (modes & static_cast<int>(mode)) != 0;
  }
};

TDM_HOST_DEVICE constexpr field_info info(field which) {
  switch (which) {
#define TDM_DETAIL_ROW(name, ...) \
  case field::name: return {#name, __VA_ARGS__};
    TDM_DETAIL_FIELDS(TDM_DETAIL_ROW)
#undef TDM_DETAIL_ROW
  }
  return {};
}
#undef TDM_DETAIL_FIELDS

TDM_HOST_DEVICE constexpr field tensor_dim_field(int dim) {
  constexpr field all[] = {field::tensor_dim0, field::tensor_dim1, field::tensor_dim2,
                           field::tensor_dim3, field::tensor_dim4};
  return all[dim];
}

TDM_HOST_DEVICE constexpr field tile_dim_field(int dim) {
  constexpr field all[] = {field::tile_dim0, field::tile_dim1, field::tile_dim2, field::tile_dim3,
                           field::tile_dim4};
  return all[dim];
}

TDM_HOST_DEVICE constexpr field stride_field(int index) {
  constexpr field all[] = {field::stride0, field::stride1, field::stride2, field::stride3};
  return all[index];
}

namespace detail {

// No field spans more than two dwords.
TDM_HOST_DEVICE constexpr std::uint64_t read_bits(const descriptor& d, field_info where) {
  const int word = group_start(where.group) + where.bit / 32;
  const int shift = where.bit % 32;
  std::uint64_t pair = d.words[word];
  if (shift + where.width > 32) pair |= std::uint64_t{d.words[word + 1]} << 32;
  return (pair >> shift) & where.max();
}

TDM_HOST_DEVICE constexpr void write_bits(descriptor& d, field_info where, std::uint64_t value) {
  const int word = group_start(where.group) + where.bit / 32;
  const int shift = where.bit % 32;
  const std::uint64_t mask = where.max() << shift;
  value &= where.max();
  d.words[word] = (d.words[word] & ~static_cast<std::uint32_t>(mask)) |
                  (static_cast<std::uint32_t>(value) << shift);
  if (shift + where.width > 32) {
    d.words[word + 1] = (d.words[word + 1] & ~static_cast<std::uint32_t>(mask >> 32)) |
                        static_cast<std::uint32_t>(value >> (32 - shift));
  }
}

/// In gather mode groups 2 and 3 are one array of row indices.
TDM_HOST_DEVICE constexpr field_info index_info(int index_bits, int position) {
  return {"index", 2, index_bits * position, index_bits, 4};
}

}  // namespace detail

TDM_HOST_DEVICE constexpr std::uint64_t get(const descriptor& d, field which) {
  return detail::read_bits(d, info(which));
}

/// Writes the low bits of a raw value. `encode` is the form that refuses what does not fit.
TDM_HOST_DEVICE constexpr void set(descriptor& d, field which, std::uint64_t value) {
  detail::write_bits(d, info(which), value);
}

constexpr descriptor_mode mode_of(const descriptor& d) {
  if (get(d, field::gather_mode) != 0) return descriptor_mode::gather;
  return get(d, field::iterate_enable) != 0 ? descriptor_mode::iterate : descriptor_mode::dense;
}

namespace detail {

TDM_HOST_DEVICE constexpr int log2(std::uint64_t power_of_two) {
  int exponent = 0;
  for (; power_of_two > 1; power_of_two >>= 1) ++exponent;
  return exponent;
}

inline constexpr int descriptor_type = 2;

TDM_HOST_DEVICE constexpr void set_padding(descriptor& d, std::uint64_t interval_bytes,
                                           std::uint64_t amount_bytes) {
  set(d, field::pad_enable, 1);
  set(d, field::pad_interval, log2(interval_bytes / 8));
  set(d, field::pad_amount, amount_bytes / 4 - 1);
}

TDM_HOST_DEVICE constexpr void set_barrier(descriptor& d, std::uint64_t lds_byte) {
  set(d, field::barrier_enable, 1);
  set(d, field::barrier_addr, lds_byte / 8);
}

}  // namespace detail
}  // namespace tdm
