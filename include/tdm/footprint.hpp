// Which bytes a descriptor moves. The validator, the simulator and the pictures all read this.
#pragma once

#include "tdm/descriptor.hpp"

namespace tdm {

/// Bytes that are contiguous both in global memory and in LDS.
struct byte_run {
  std::uint64_t global_addr;
  std::uint64_t lds_addr;
  std::uint64_t bytes;
  bool in_bounds;  ///< If not, a load writes zeros and a store does nothing.
};

namespace detail {

// Sizes saturate: five 16-bit extents and a pass count overflow 64 bits.
constexpr std::uint64_t saturating_multiply(std::uint64_t a, std::uint64_t b) {
  return b != 0 && a > UINT64_MAX / b ? UINT64_MAX : a * b;
}

constexpr std::uint64_t saturating_add(std::uint64_t a, std::uint64_t b) {
  return a > UINT64_MAX - b ? UINT64_MAX : a + b;
}

constexpr std::uint64_t pass_count(const descriptor_fields& f) {
  return f.iterate ? f.iterate->count : 1;
}

/// Where the byte numbered `dense` of the tile lies, from the start of the tile in LDS.
constexpr std::uint64_t with_gaps(const descriptor_fields& f, direction way, std::uint64_t dense) {
  if (!f.pad || way == direction::store) return dense;
  return saturating_add(dense,
                        saturating_multiply(dense / f.pad->interval_bytes, f.pad->amount_bytes));
}

/// Calls `visit` for a run that starts at byte `dense` of the tile, cut at each gap.
template <class Visit>
constexpr void visit_between_gaps(const descriptor_fields& f, direction way, std::uint64_t dense,
                                  byte_run run, Visit& visit) {
  while (run.bytes > 0) {
    std::uint64_t bytes = run.bytes;
    if (f.pad && way == direction::load) {
      const std::uint64_t to_gap = f.pad->interval_bytes - dense % f.pad->interval_bytes;
      if (to_gap < bytes) bytes = to_gap;
    }
    visit(byte_run{run.global_addr, f.lds_addr + with_gaps(f, way, dense), bytes, run.in_bounds});
    dense += bytes;
    run.global_addr += bytes;
    run.bytes -= bytes;
  }
}

}  // namespace detail

/// Bytes in one pass over the tile, without gaps.
constexpr std::uint64_t tile_bytes(const descriptor_fields& f) {
  std::uint64_t bytes = f.element_bytes;
  for (const std::uint64_t extent : f.tile_dims) bytes = detail::saturating_multiply(bytes, extent);
  return bytes;
}

/// One past the last LDS byte that the transfer covers; `lds_addr` if it covers none.
constexpr std::uint64_t lds_end(const descriptor_fields& f, direction way) {
  if (!f.valid || tile_bytes(f) == 0) return f.lds_addr;
  const std::uint64_t last_pass =
      f.iterate ? (f.iterate->count - 1) * f.iterate->lds_increment * f.element_bytes : 0;
  const std::uint64_t last = detail::saturating_add(last_pass, tile_bytes(f) - 1);
  return detail::saturating_add(f.lds_addr + 1, detail::with_gaps(f, way, last));
}

/// Calls `visit(byte_run)` for the whole tile, in element order. The time grows with the tile, so
/// check `lds_end` first. Every pass of an iteration gets the bounds of the first: nothing is known
/// to cut a later one short.
template <class Visit>
constexpr void for_each_run(const descriptor_fields& f, direction way, Visit visit) {
  if (!f.valid || tile_bytes(f) == 0) return;
  const std::uint64_t size = f.element_bytes;
  const std::uint64_t row_bytes = f.tile_dims[0] * size;
  const std::uint64_t live_bytes =
      f.tensor_dims[0] < f.tile_dims[0] ? f.tensor_dims[0] * size : row_bytes;
  const std::uint64_t rows = f.gather ? f.gather->indices.size() : tile_bytes(f) / row_bytes;

  for (std::uint64_t pass = 0; pass < detail::pass_count(f); ++pass) {
    std::uint64_t dense = f.iterate ? pass * f.iterate->lds_increment * size : 0;
    const std::uint64_t base =
        f.global_addr + (f.iterate ? pass * f.iterate->global_increment * size : 0);
    std::uint64_t at[limits::max_rank]{};
    for (std::uint64_t row = 0; row < rows; ++row, dense += row_bytes) {
      std::uint64_t address = base;
      std::uint64_t live = live_bytes;
      for (int k = 1; k < f.rank(); ++k) {
        const std::uint64_t x = f.gather ? f.gather->indices[static_cast<int>(row)] : at[k];
        address += x * f.strides[k - 1] * size;
        if (x >= f.tensor_dims[k]) live = 0;
      }
      detail::visit_between_gaps(f, way, dense, {address, 0, live, true}, visit);
      detail::visit_between_gaps(f, way, dense + live, {address + live, 0, row_bytes - live, false},
                                 visit);
      for (int k = 1; k < f.rank() && ++at[k] == f.tile_dims[k]; ++k) at[k] = 0;
    }
  }
}

}  // namespace tdm
