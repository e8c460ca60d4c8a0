// Adds up one tile over the workgroups of a cluster, as a split-K GEMM needs.
#pragma once

#include "tdm/arch/math.hpp"

#if TDM_GPU_COMPILER
namespace tdm::inline TDM_TARGET {

/// Each of the cluster's 2 to 16 workgroups has a `tile_sums` of the same tile. Each gets a share
/// of the total, added in f32 and in the order of the ranks, so every run gives the same bits.
///
/// Use it once in a kernel object. All waves make it and call `announce`, after they have made any
/// ring. Those that have sums call `begin`, best before their main loop. Then all waves call
/// `send`, and those that have sums call `for_each_total`.
///
/// If the cluster's size is a constant, give it as `Size`: all of a wave's reads then overlap.
template <class Sums, int Size = 0>
class cluster_sum {
  using exchange = detail::cluster_exchange<Sums::quads, Sums::waves>;
  /// A unit is one quad of each lane of one wave. Workgroup `u % size` adds up unit u.
  static constexpr int units = Sums::quads * Sums::waves;

 public:
  /// Place it in LDS.
  using storage = typename exchange::storage;
  /// A large tile needs this much more LDS from `send` on. A ring that has finished can lend it.
  static constexpr std::size_t borrowed_bytes = exchange::borrowed_bytes;
  /// The global memory that each workgroup needs. Its contents never matter.
  static constexpr std::size_t workspace_bytes = exchange::workspace_bytes;

  /// `size` is that of the cluster, and `rank` this workgroup's place in it.
  TDM_DEVICE cluster_sum(storage& lds, void* borrowed, int rank, const integer::fast_divisor& size)
      : exchange_(lds, borrowed), divisor_(size), rank_(rank) {}

  TDM_DEVICE void announce() { exchange_.announce(); }

  TDM_DEVICE void begin() {
    size_ = arch::latency_bound_output ? arch::uniform(divisor_.value()) : divisor_.value();
    exchange_.begin(rank_, divisor_);
  }

  /// `workspace` is aligned to 16 bytes, and has `workspace_bytes` for each workgroup of this
  /// cluster. A wave that only loads passes false for `has_sums`.
  TDM_DEVICE void send(const Sums& sums, void* workspace, bool has_sums = true) {
    exchange_.send(sums, has_sums, rank_, size_, workspace);
  }

  /// Calls `use(quad_place, quad)`, in all lanes at once, for this wave's share of the totals.
  template <class Use>
  TDM_DEVICE void for_each_total(Use use) {
    if constexpr (Size != 0) {
      add_all_then(use);
    } else {
      add_each_and(use);
    }
  }

 private:
  TDM_DEVICE static quad_place place_of(int unit) {
    quad_place at = Sums::place(static_cast<unsigned>(unit) / Sums::waves,
                                static_cast<unsigned>(unit) % Sums::waves);
    arch::compute_here(at.row);
    arch::compute_here(at.column);
    return at;
  }

  template <class Use>
  TDM_DEVICE void add_all_then(Use use) {
    constexpr int stride = Sums::waves * Size;
    constexpr int most = integer::ceil_div(units, stride);
    const int first = exchange_.wave() * Size + rank_;
    if (first >= units) return;
    quad totals[most];
    meta::static_for<most>([&](int i) TDM_INLINE {
      // Past its last unit a wave adds up its first again, which spares it a branch.
      const bool exists = units % stride == 0 || first + i * stride < units;
      const quad* const part = exchange_.first_part(exists ? first + i * stride : first, rank_);
      totals[i] = part[0];
      meta::static_for<Size - 1>(
          [&](int other) TDM_INLINE { totals[i] += part[(other + 1) * exchange::part_pitch]; });
    });
    // The totals move down through the registers, so that there is one copy of `use`.
    TDM_NO_UNROLL
    for (int unit = first, i = 0; i < most && unit < units; unit += stride, ++i) {
      use(place_of(unit), Sums::gather_columns(totals[0]));
      meta::static_for<most - 1>([&](int j) TDM_INLINE { totals[j] = totals[j + 1]; });
    }
  }

  template <class Use>
  TDM_DEVICE void add_each_and(Use use) {
    TDM_NO_UNROLL
    for (int unit = exchange_.wave() * size_ + rank_; unit < units; unit += Sums::waves * size_) {
      const quad_place at = place_of(unit);
      use(at, Sums::gather_columns(size_ <= 4   ? total_of<2, 4>(unit)
                                   : size_ <= 8 ? total_of<5, 8>(unit)
                                                : total_of<9, 16>(unit)));
    }
  }

  /// For a cluster whose size lies in a range. All the reads overlap, and no branch follows the
  /// wait for the parts.
  template <int Least, int Most>
  TDM_DEVICE quad total_of(int unit) {
    const quad* const part = exchange_.first_part(unit, rank_);
    quad parts[Most] = {};
    meta::static_for<Most>([&](int i) TDM_INLINE {
      if (i < Least || i < size_) parts[i] = part[i * exchange::part_pitch];
    });
    meta::static_for<Most - 1>([&](int i) TDM_INLINE { parts[0] += parts[i + 1]; });
    return parts[0];
  }

  exchange exchange_;
  const integer::fast_divisor& divisor_;
  int rank_;
  int size_ = 0;
};

}  // namespace tdm::inline TDM_TARGET
#endif
