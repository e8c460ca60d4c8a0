// Cuts a wave's share of a tile into transfers that the TDM can take.
#pragma once

#include "tdm/detail/placement.hpp"

namespace tdm::detail::inline for_gfx1250 {

/// A piece spans `run` steps of dimension `dim`, one step of those before it, and all of those
/// after it. It stays under 64 KiB, holds no more indices than a descriptor does, and starts where
/// the count towards the next gap starts.
template <class Spec>
struct pieces {
  using layout = typename Spec::layout;

  TDM_HOST_DEVICE static constexpr int step_bytes(int k) {
    return Spec::step_elements(k) * Spec::element_bytes;
  }

  static constexpr bool fits(int bytes) {
    // A padded store moves its gaps too.
    return layout::with_gaps(bytes) < limits::hanging_transfer_bytes;
  }

  static constexpr int find_dim() {
    int k = 0;
    while (!fits(step_bytes(k))) ++k;
    return k;
  }

  static constexpr int dim = find_dim();
  static constexpr int outer =
      Spec::share * Spec::step_elements(0) / (Spec::share_extent(dim) * Spec::step_elements(dim));

  static constexpr int find_run() {
    const int whole = Spec::share_extent(dim);
    const int unit = layout::pad_interval == 0 ? 1 : layout::pad_interval;
    int most = min(whole, (limits::hanging_transfer_bytes - 1) / step_bytes(dim));
    if (Spec::gathers && dim == 0) most = min(most, limits::max_gather_indices(Spec::index_bits));
    while (!fits(most * step_bytes(dim))) --most;
    if (outer > 1 && whole * step_bytes(dim) % unit != 0) return 0;
    while (most < whole && most * step_bytes(dim) % unit != 0) --most;
    return most;
  }

  static constexpr int run = find_run();
  static_assert(run > 0,
                "tdm::padding: this tile takes several transfers, and each must start on a pad "
                "interval; use an interval that divides a row");

  static constexpr int per_line = ceil_div(Spec::share_extent(dim), run);
  static constexpr int count = outer * per_line;

  TDM_HOST_DEVICE static constexpr int start(int piece, int k) {
    if (k > dim) return 0;
    if (k == dim) return piece % per_line * run;
    return piece / per_line / (Spec::step_elements(k) / Spec::step_elements(dim - 1)) %
           Spec::share_extent(k);
  }

  TDM_HOST_DEVICE static constexpr int extent(int piece, int k) {
    if (k < dim) return 1;
    return k == dim ? min(int{run}, Spec::share_extent(k) - start(piece, k))
                    : Spec::share_extent(k);
  }

  /// Bytes from the start of the share in LDS.
  TDM_HOST_DEVICE static constexpr unsigned lds_offset(int piece) {
    int bytes = 0;
    TDM_UNROLL
    for (int k = 0; k < Spec::rank; ++k) bytes += start(piece, k) * step_bytes(k);
    return layout::with_gaps(bytes);
  }
};

}  // namespace tdm::detail::inline for_gfx1250
