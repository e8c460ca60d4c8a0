// The schedules that deal out the tiles of a plan, in an order that suits L2.
#pragma once

#include "tdm/gemm/schedule/work_item.hpp"
#include "tdm/integer.hpp"

namespace tdm::gemm {

/// Numbers the clusters' work. A few rows of tiles go first, then the columns, so that workgroups
/// that run together find each other's operands in L2.
template <bool Persistent, int Peers>
class tiled_schedule {
  using divisor = integer::fast_divisor;

 public:
  static constexpr bool persistent = Persistent;
  static constexpr int cluster_size = Peers;

  explicit tiled_schedule(const call& what) : tiled_schedule(what.chosen) {}

  explicit tiled_schedule(const plan& p)
      : tile_m_(p.rows),
        tile_n_(p.columns),
        peers_m_(p.peers_m),
        peers_n_(p.peers_n),
        splits_(p),
        outer_splits_(p.fused ? 1 : p.splits),
        columns_(
            static_cast<int>(integer::ceil_div(p.problem.n, std::int64_t{tile_n_} * p.peers_n))),
        count_(static_cast<int>(p.workgroups() / p.cluster_size())) {
    // A cluster size of 0 stands for any size but 1.
    const int peers = p.peers_m * p.peers_n;
    if (Peers == 0 ? peers == 1 : peers != Peers)
      refuse("the plan's count of multicast peers", peers, "that of the schedule");
    const std::int64_t rows = integer::ceil_div(p.problem.m, std::int64_t{tile_m_} * p.peers_m);
    std::int64_t band = integer::min<std::int64_t>(rows, 16 / p.peers_m);
    while (rows % band != 0) --band;
    band_ = divisor(band);
    bands_ = static_cast<int>(rows / band);
    in_band_ = divisor(band * columns_);
    in_split_ = divisor(rows * columns_);
    in_batch_ = divisor(rows * columns_ * outer_splits_);
  }

  [[nodiscard]] TDM_HOST_DEVICE int count() const { return count_; }

  /// A cluster at the edge keeps all its workgroups. One with no tile loads zeros and stores
  /// nothing, so no mask ever names an absent peer.
  [[nodiscard]] TDM_HOST_DEVICE work_item item(int number, int rank) const {
    // In a cluster that multicasts, ranks run along N and then along M. In any other, they are the
    // splits.
    int m = Peers == 1 ? 0 : rank;
    const int n = Peers == 1 ? 0 : peers_n_.divide(m);
    const int across = Peers == 1 ? 1 : peers_n_.value();
    const int down = Peers == 1 ? 1 : peers_m_;
    // All four quotients come from `number` itself, so that no division waits for another.
    const int of_column = band_.quotient(number);
    const int of_band = in_band_.quotient(number);
    const int of_split = in_split_.quotient(number);
    const int batch = in_batch_.quotient(number);
    const int column = ((of_column - of_band * columns_) * across + n) * tile_n_;
    const int row =
        (((of_band - of_split * bands_ - of_column) * band_.value() + number) * down + m) * tile_m_;
    const int split = of_split - batch * outer_splits_ + (Peers == 1 ? rank : 0);
    return {batch,
            {row, tile_m_},
            {column, tile_n_},
            split,
            splits_.begin(split),
            splits_.begin(split + 1),
            rank,
            ((1U << across) - 1) << (m * across),
            (down > 1 ? 1U << across | 1 : 1U) << n};
  }

 private:
  int tile_m_, tile_n_;
  int peers_m_;
  divisor peers_n_;
  k_splits splits_;
  int outer_splits_, columns_, count_, bands_;
  divisor band_, in_band_, in_split_, in_batch_;
};

/// One workgroup for each item. `Peers` workgroups share their loads by multicast.
template <int Peers = 1>
using plain_schedule = tiled_schedule<false, Peers>;

/// Only as many workgroups as fit on the chip. Each goes on to further items, and with producer
/// waves it loads the next while it writes the last.
template <int Peers = 1>
using persistent_schedule = tiled_schedule<true, Peers>;

}  // namespace tdm::gemm
