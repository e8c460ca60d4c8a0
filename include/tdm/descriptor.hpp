// Descriptors in natural units, and constexpr encode and decode. Plain C++.
#pragma once

#include <optional>

#include "tdm/error.hpp"
#include "tdm/fields.hpp"
#include "tdm/limits.hpp"
#include "tdm/short_list.hpp"

namespace tdm {

struct pad_fields {
  std::uint64_t interval_bytes = 0;
  std::uint64_t amount_bytes = 0;
  friend constexpr bool operator==(const pad_fields&, const pad_fields&) = default;
};

struct iterate_fields {
  std::uint64_t count = 1;             ///< Passes, from 1.
  std::uint64_t lds_increment = 0;     ///< Elements.
  std::uint64_t global_increment = 0;  ///< Elements.
  friend constexpr bool operator==(const iterate_fields&, const iterate_fields&) = default;
};

struct gather_fields {
  std::uint64_t index_bits = 32;
  short_list<std::uint64_t, limits::max_gather_indices(16)> indices{};
  friend constexpr bool operator==(const gather_fields&, const gather_fields&) = default;
};

/// What a descriptor says. Unlike shapes elsewhere, these lists start with the contiguous
/// dimension. The rank is the length of `tile_dims`.
struct descriptor_fields {
  using dims = short_list<std::uint64_t, limits::max_rank>;

  bool valid = true;  ///< False is the null descriptor.
  std::uint64_t element_bytes = 1;
  std::uint64_t global_addr = 0;  ///< Of the tile's first element.
  std::uint64_t lds_addr = 0;
  dims tensor_dims{};  ///< Elements in bounds, counted from `global_addr`.
  dims strides{};      ///< Elements. `strides[k]` steps dimension k + 1.
  dims tile_dims{};
  std::optional<pad_fields> pad{};
  std::uint64_t workgroup_mask = 0;
  bool early_timeout = false;
  std::optional<std::uint64_t> barrier_addr{};  ///< LDS bytes.
  std::optional<iterate_fields> iterate{};
  std::optional<gather_fields> gather{};

  [[nodiscard]] constexpr int rank() const { return tile_dims.size(); }
  friend constexpr bool operator==(const descriptor_fields&, const descriptor_fields&) = default;
};

namespace detail {

constexpr void set_checked(descriptor& d, field which, std::uint64_t value) {
  require_range(info(which).name, value, 0, info(which).max());
  set(d, which, value);
}

constexpr void encode_shape(descriptor& d, const descriptor_fields& f) {
  require_range("the length of tile_dims", f.rank(), 1, limits::max_rank);
  if (f.tensor_dims.size() != f.rank()) {
    refuse("the length of tensor_dims", f.tensor_dims.size(),
           std::to_string(f.rank()) + ", as that of tile_dims");
  }
  if (f.strides.size() != f.rank() - 1) {
    refuse("the length of strides", f.strides.size(),
           std::to_string(f.rank() - 1) + ": dimension 0 has no stride");
  }
  for (int k = 0; k < f.rank(); ++k) {
    set_checked(d, tensor_dim_field(k), f.tensor_dims[k]);
    set_checked(d, tile_dim_field(k), f.tile_dims[k]);
    if (k > 0) set_checked(d, stride_field(k - 1), f.strides[k - 1]);
  }
}

constexpr void encode_pad(descriptor& d, const pad_fields& pad) {
  if (!limits::is_pad_interval(pad.interval_bytes)) {
    refuse("pad.interval_bytes", pad.interval_bytes, "a power of two from 8 to 1024");
  }
  if (!limits::is_pad_amount(pad.amount_bytes)) {
    refuse("pad.amount_bytes", pad.amount_bytes, "a multiple of 4 from 4 to 512");
  }
  set_padding(d, pad.interval_bytes, pad.amount_bytes);
}

constexpr void encode_iterate(descriptor& d, const iterate_fields& iterate, int rank) {
  if (rank > 3) refuse("the rank", rank, "at most 3 with iterate, which takes dimension 3's bits");
  require_range("iterate.count", iterate.count, 1, info(field::iterate_count).max() + 1);
  set(d, field::iterate_enable, 1);
  set(d, field::iterate_count, iterate.count - 1);
  set_checked(d, field::lds_increment, iterate.lds_increment);
  set_checked(d, field::global_increment, iterate.global_increment);
}

constexpr void encode_gather(descriptor& d, const gather_fields& gather,
                             const descriptor_fields& f) {
  if (f.rank() != 2) refuse("the rank", f.rank(), "2 with gather");
  if (f.iterate) throw invalid_argument("iterate and gather share group 2; give only one");
  if (gather.index_bits != 16 && gather.index_bits != 32) {
    refuse("gather.index_bits", gather.index_bits, "16 or 32");
  }
  const int bits = static_cast<int>(gather.index_bits);
  const int count = gather.indices.size();
  require_range("the length of gather.indices", count, 0, limits::max_gather_indices(bits));
  if (f.tile_dims[1] != static_cast<std::uint64_t>(count)) {
    refuse("tile_dim1", f.tile_dims[1], std::to_string(count) + ", the length of gather.indices");
  }
  set(d, field::gather_mode, 1);
  set(d, field::index_size, bits == 32 ? 1 : 0);
  for (int j = 0; j < count; ++j) {
    require_range("an entry of gather.indices", gather.indices[j], 0, index_info(bits, j).max());
    write_bits(d, index_info(bits, j), gather.indices[j]);
  }
}

constexpr int rank_of(const descriptor& d) {
  if (mode_of(d) == descriptor_mode::gather) return 2;
  int rank = mode_of(d) == descriptor_mode::iterate ? 3 : limits::max_rank;
  while (rank > 1 && get(d, tile_dim_field(rank - 1)) == 0) --rank;
  return rank;
}

constexpr gather_fields decode_gather(const descriptor& d) {
  const int bits = get(d, field::index_size) != 0 ? 32 : 16;
  gather_fields gather{.index_bits = static_cast<std::uint64_t>(bits)};
  const int count = static_cast<int>(get(d, field::tile_dim1));
  for (int j = 0; j < count && j < limits::max_gather_indices(bits); ++j) {
    gather.indices.push_back(read_bits(d, index_info(bits, j)));
  }
  return gather;
}

}  // namespace detail

/// Packs the fields. Throws `invalid_argument` only for what does not fit its field: whether the
/// result is safe to issue is a question for `validate`.
constexpr descriptor encode(const descriptor_fields& f) {
  descriptor d;
  if (!limits::is_element_size(f.element_bytes)) {
    detail::refuse("element_bytes", f.element_bytes, "1, 2, 4 or 8");
  }
  set(d, field::count, f.valid ? 1 : 0);
  set(d, field::type, detail::descriptor_type);
  set(d, field::data_size, detail::log2(f.element_bytes));
  set(d, field::early_timeout, f.early_timeout ? 1 : 0);
  detail::set_checked(d, field::global_addr, f.global_addr);
  detail::set_checked(d, field::lds_addr, f.lds_addr);
  detail::set_checked(d, field::workgroup_mask, f.workgroup_mask);
  detail::encode_shape(d, f);
  if (f.pad) detail::encode_pad(d, *f.pad);
  if (f.barrier_addr) {
    if (*f.barrier_addr % 8 != 0 || *f.barrier_addr / 8 > info(field::barrier_addr).max()) {
      detail::refuse("barrier_addr", *f.barrier_addr, "a multiple of 8 from 0 to 524280");
    }
    detail::set_barrier(d, *f.barrier_addr);
  }
  if (f.iterate) detail::encode_iterate(d, *f.iterate, f.rank());
  if (f.gather) detail::encode_gather(d, *f.gather, f);
  return d;
}

/// Reads the words as the hardware does. Bits that it ignores, and reserved ones, are left out.
constexpr descriptor_fields decode(const descriptor& d) {
  descriptor_fields f;
  f.valid = get(d, field::count) != 0;
  f.element_bytes = std::uint64_t{1} << get(d, field::data_size);
  f.global_addr = get(d, field::global_addr);
  f.lds_addr = get(d, field::lds_addr);
  f.workgroup_mask = get(d, field::workgroup_mask);
  f.early_timeout = get(d, field::early_timeout) != 0;
  const int rank = detail::rank_of(d);
  for (int k = 0; k < rank; ++k) {
    f.tensor_dims.push_back(get(d, tensor_dim_field(k)));
    f.tile_dims.push_back(get(d, tile_dim_field(k)));
    if (k > 0) f.strides.push_back(get(d, stride_field(k - 1)));
  }
  if (get(d, field::pad_enable) != 0) {
    f.pad = pad_fields{std::uint64_t{8} << get(d, field::pad_interval),
                       4 * (get(d, field::pad_amount) + 1)};
  }
  if (get(d, field::barrier_enable) != 0) f.barrier_addr = 8 * get(d, field::barrier_addr);
  if (mode_of(d) == descriptor_mode::iterate) {
    f.iterate = iterate_fields{get(d, field::iterate_count) + 1, get(d, field::lds_increment),
                               get(d, field::global_increment)};
  }
  if (mode_of(d) == descriptor_mode::gather) f.gather = detail::decode_gather(d);
  return f;
}

}  // namespace tdm
