// Which tile and which stretch of K a workgroup computes.
#pragma once

#include "tdm/gemm/plan.hpp"
#include "tdm/tdm.hpp"

namespace tdm::gemm::detail {

using tdm::detail::ceil_div;
using tdm::detail::min;
using tdm::detail::round_up;
using tdm::detail::static_for;

/// Divides numbers below 2^31 by a multiplication, since a division would delay the first load.
class divisor {
 public:
  divisor() = default;
  explicit divisor(std::int64_t by) : by_(static_cast<int>(by)) {
    while (std::int64_t{1} << shift_ < by) ++shift_;
    magic_ = static_cast<std::uint32_t>((((std::int64_t{1} << shift_) - by) << 32) / by + 1);
  }

  [[nodiscard]] TDM_HOST_DEVICE int value() const { return by_; }

  [[nodiscard]] TDM_HOST_DEVICE int quotient(int number) const {
    const auto n = static_cast<std::uint32_t>(number);
    return static_cast<int>((static_cast<std::uint32_t>(std::uint64_t{n} * magic_ >> 32) + n) >>
                            shift_);
  }

  /// Leaves the quotient in `number`, and returns the remainder.
  TDM_HOST_DEVICE int take(int& number) const {
    const int whole = number;
    number = quotient(whole);
    return whole - number * by_;
  }

 private:
  int by_ = 1;
  int shift_ = 0;
  std::uint32_t magic_ = 1;
};

struct row_range {
  int first;
  int count;
};

struct work_item {
  int batch;
  row_range rows;     ///< Of A and C.
  row_range columns;  ///< Of C, and so rows of B.
  int split;
  int k_begin;
  int k_end;
};

/// A workgroup's place in its cluster.
struct cluster_seat {
  int split = 0;
  int m = 0;
  int n = 0;
  unsigned sharing_a = 0;
  unsigned sharing_b = 0;
};

/// Numbers the clusters' work. A few rows of tiles go first, then the columns, so that workgroups
/// that run together find each other's operands in L2.
class work_map {
 public:
  explicit work_map(const plan& p)
      : tile_m_(p.rows),
        tile_n_(p.columns),
        peers_m_(p.peers_m),
        peers_n_(p.peers_n),
        k_(static_cast<int>(p.problem.k)),
        k_unit_(p.k_unit),
        units_each_(ceil_div(k_, k_unit_) / p.splits),
        longer_splits_(ceil_div(k_, k_unit_) % p.splits),
        inner_splits_(p.fused ? p.splits : 1),
        outer_splits_(p.fused ? 1 : p.splits),
        columns_(static_cast<int>(ceil_div(p.problem.n, std::int64_t{tile_n_} * p.peers_n))),
        count_(static_cast<int>(p.workgroups() / p.cluster_size())) {
    const std::int64_t rows = ceil_div(p.problem.m, std::int64_t{tile_m_} * p.peers_m);
    std::int64_t band = min<std::int64_t>(rows, 16 / p.peers_m);
    while (rows % band != 0) --band;
    band_ = divisor(band);
    bands_ = static_cast<int>(rows / band);
    in_band_ = divisor(band * columns_);
    in_split_ = divisor(rows * columns_);
    in_batch_ = divisor(rows * columns_ * outer_splits_);
  }

  [[nodiscard]] TDM_HOST_DEVICE int count() const { return count_; }
  /// Splits within a cluster.
  [[nodiscard]] TDM_HOST_DEVICE const divisor& fused_splits() const { return inner_splits_; }
  /// Splits that go through the workspace.
  [[nodiscard]] TDM_HOST_DEVICE int separate_splits() const { return outer_splits_; }

  /// In a cluster that multicasts, ranks run along N and then along M.
  [[nodiscard]] TDM_HOST_DEVICE cluster_seat seat(int rank) const {
    const int n = peers_n_.take(rank);
    const int across = peers_n_.value();
    return {0, rank, n, ((1U << across) - 1) << (rank * across),
            (peers_m_ > 1 ? 1U << across | 1 : 1U) << n};
  }

  /// A cluster at the edge keeps all its workgroups. One with no tile loads zeros and stores
  /// nothing, so no mask ever names an absent peer.
  [[nodiscard]] TDM_HOST_DEVICE work_item item(int number, const cluster_seat& at) const {
    // Four divisions of the same number, so that none waits for another.
    const int of_column = band_.quotient(number);
    const int of_band = in_band_.quotient(number);
    const int of_split = in_split_.quotient(number);
    const int batch = in_batch_.quotient(number);
    const int column = ((of_column - of_band * columns_) * peers_n_.value() + at.n) * tile_n_;
    const int row =
        (((of_band - of_split * bands_ - of_column) * band_.value() + number) * peers_m_ + at.m) *
        tile_m_;
    const int split = of_split - batch * outer_splits_ + at.split;
    const auto k_of = [&](int s) {
      return min((s * units_each_ + min(s, longer_splits_)) * k_unit_, k_);
    };
    return {batch, {row, tile_m_}, {column, tile_n_}, split, k_of(split), k_of(split + 1)};
  }

 private:
  int tile_m_, tile_n_;
  int peers_m_;
  divisor peers_n_;
  int k_, k_unit_;
  int units_each_, longer_splits_;
  divisor inner_splits_;
  int outer_splits_, columns_, count_, bands_;
  divisor band_, in_band_, in_split_, in_batch_;
};

}  // namespace tdm::gemm::detail
