// Cuts a wave's share of a tile into equal boxes that TMA can take.
#pragma once

#include "tdm/detail/placement.hpp"

namespace tdm::detail::inline for_hopper {

template <class Spec>
struct boxes {
  using layout = typename Spec::layout;
  static constexpr int rank = Spec::rank;
  static constexpr int max_extent = 256;

  TDM_HOST_DEVICE static constexpr int largest_divisor(int whole) {
    int part = min(whole, int{max_extent});
    while (whole % part != 0) --part;
    return part;
  }

  /// A box lands in one contiguous place, so once a dimension is cut, those before it span 1. A
  /// swizzled tile is the exception: each strip of its columns is such a place.
  TDM_HOST_DEVICE static constexpr coordinates<rank> find_box() {
    coordinates<rank> box{};
    bool whole_so_far = true;
    for (int k = rank - 1; k >= 0; --k) {
      const int whole = Spec::share_extent(k);
      if (k == rank - 1 && layout::swizzle_bytes != 0) {
        box[k] = layout::swizzle_bytes / Spec::element_bytes;
        continue;
      }
      box[k] = whole_so_far && !(Spec::gathers && k == 0) ? largest_divisor(whole) : 1;
      whole_so_far = box[k] == whole && whole_so_far;
    }
    return box;
  }

  template <int K>
  static constexpr int extent = find_box()[K];

  static constexpr int find_bytes() {
    int product = Spec::element_bytes;
    for (int k = 0; k < rank; ++k) product *= find_box()[k];
    return product;
  }

  static constexpr int bytes = find_bytes();
  static constexpr int pass_bytes = Spec::share * Spec::step_elements(0) * Spec::element_bytes;
  static constexpr int count = Spec::passes * pass_bytes / bytes;

  /// TMA cannot pad, moves rows in units of 16 bytes, and lands each box on a multiple of 128.
  static constexpr bool possible =
      layout::pad_interval == 0 && extent<rank - 1> * Spec::element_bytes % 16 == 0 &&
      Spec::share_extent(rank - 1) % extent<rank - 1> == 0 &&
      (bytes % 128 == 0 ||
       (Spec::issuer_count == 1 &&
        count == (layout::swizzle_bytes == 0
                      ? 1
                      : Spec::pass_shape::extent(rank - 1) / extent<rank - 1>)));
};

}  // namespace tdm::detail::inline for_hopper
