// The operands of a block-scaled product: narrow elements, and a scale for each block of K.
#pragma once

#include "tdm/math/load_store.hpp"

#if TDM_GPU_COMPILER
namespace tdm::inline TDM_TARGET {

/// `Rows` by `Count` scales in registers. Every lane holds all the scales of each of its rows.
template <class Scale, int Rows, int Count>
struct block_scales {
  static_assert(detail::is_one_of<Scale, scale_e8m0, scale_e5m3, fp8_e4m3>,
                "tdm::block_scales: a scale is scale_e8m0, scale_e5m3 or fp8_e4m3");
  static_assert(Rows % 16 == 0 && Count % 4 == 0,
                "tdm::block_scales: the rows must be a multiple of 16, and the count of 4");

  using element = Scale;
  static constexpr int rows = Rows;
  static constexpr int columns = Count;

  /// Scale `n` of this lane's `i`-th row, which is that of a fragment with as many rows.
  [[nodiscard]] TDM_DEVICE Scale get(int i, int n) const {
    return detail::from_code<Scale>(words[i][n / 4] >> (8 * (n % 4)));
  }
  /// Four of them, the first in the lowest byte.
  [[nodiscard]] TDM_DEVICE std::uint32_t word(int i, int n) const { return words[i][n]; }
  TDM_DEVICE void set_word(int i, int n, std::uint32_t value) { words[i][n] = value; }

  std::uint32_t words[Rows / arch::row_lanes][Count / 4];
};

/// The whole of a buffer or view of scales.
template <lds_tile Tile>
TDM_DEVICE auto load_scales(const Tile& tile) {
  const auto view = view_of(tile);
  using View = decltype(view);
  static_assert(!View::is_transposed,
                "tdm::load_scales: the scales of a row must lie side by side");
  constexpr int bytes =
      integer::min(integer::lowest_bit(View::columns), int{View::layout::chunk_bytes});
  block_scales<typename View::element, View::rows, View::columns> scales;
  TDM_UNROLL
  for (int at = 0; at < View::rows / arch::row_lanes * View::columns; at += bytes) {
    const int i = at / View::columns;
    detail::move_piece<true, bytes>(
        scales, i, at % View::columns,
        detail::address_in(view, detail::row_lane(), 0, i * arch::row_lanes, at % View::columns));
  }
  return scales;
}

/// An operand of `mma`, from `scaled`. The value of an element is its own times its block's scale.
template <class Elements, class Scales>
struct scaled_operand {
  Elements elements;
  Scales scales;
};

/// Joins elements, as a fragment or in LDS, with their scales, as `block_scales` or in LDS. A block
/// is as long as the columns of the one over those of the other: 32 or 16.
template <class Elements, class Scales>
TDM_DEVICE auto scaled(const Elements& elements, const Scales& scales) {
  if constexpr (lds_tile<Elements>) {
    return scaled(load(elements), scales);
  } else if constexpr (lds_tile<Scales>) {
    return scaled(elements, load_scales(scales));
  } else {
    static_assert(Elements::rows == Scales::rows && (Elements::columns == 32 * Scales::columns ||
                                                     Elements::columns == 16 * Scales::columns),
                  "tdm::scaled: each row needs one scale for every 32 or 16 elements");
    return scaled_operand<Elements, Scales>{elements, scales};
  }
}

}  // namespace tdm::inline TDM_TARGET
#endif
