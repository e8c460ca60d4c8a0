// Where a window stands: the state that both targets keep.
#pragma once

#include "tdm/detail/indices.hpp"
#include "tdm/detail/window_spec.hpp"
#include "tdm/tensor.hpp"

namespace tdm::detail {

/// The TDM cannot clip at a low edge. This is the reason for refusing a tile that needs it.
#define TDM_DETAIL_LOW_EDGE                                                                   \
  "tdm::window: the origin is negative, so the tile crosses the low edge of the tensor; add " \
  "the tag tdm::halo, which gives zeros before that edge"

/// What is left of `extent` from `start` on. A negative start counts as past the end.
TDM_HOST_DEVICE constexpr unsigned remaining(unsigned extent, unsigned start) {
  // Not written as a saturating subtraction, which clang 22 gives to the vector unit.
  const auto left = static_cast<int>(extent - start);
  return start == 0 ? extent : (left | static_cast<int>(start)) < 0 ? 0 : left;
}

/// The mask that workgroup `self` issues. Without a second peer it is 0, and a set too large to
/// merge falls into groups of four.
TDM_HOST_DEVICE constexpr unsigned fold_peers(unsigned peers, int self) {
  const unsigned own = 1U << self;
  if ((peers & own) == 0) return 0;
  if (count_bits(peers) > limits::max_multicast_peers) {
    unsigned rest = peers;
    do {
      const unsigned before = rest;
      for (int i = 0; i < 4; ++i) rest &= rest - 1;
      peers = before ^ rest;
    } while ((peers & own) == 0);
  }
  return peers == own ? 0 : peers;
}

template <class Spec>
struct placement {
  /// In a gather, `origin[0]` is a position in the index list.
  coordinates<Spec::rank> origin{};
  any_index_list list{};
  int row_limit = Spec::pass_shape::extent(0);
  int issuer = 0;
  unsigned mask = 0;

  /// The first index of dimension 0 that this issuer moves.
  [[nodiscard]] TDM_HOST_DEVICE constexpr int first_row() const {
    return Spec::issuer_count == 1 ? 0 : issuer * Spec::share;
  }

  /// How much of the whole tile's dimension 0 is moved.
  [[nodiscard]] TDM_HOST_DEVICE constexpr int rows() const {
    constexpr unsigned all = Spec::pass_shape::extent(0);
    if constexpr (Spec::gathers) {
      return static_cast<int>(min(all, remaining(list.count, origin[0])));
    } else {
      return Spec::has_row_limit ? row_limit : static_cast<int>(all);
    }
  }

  /// How much of this issuer's share is moved.
  [[nodiscard]] TDM_HOST_DEVICE constexpr int own_rows() const {
    if constexpr (!Spec::rows_vary) return Spec::share;
    return static_cast<int>(min<unsigned>(Spec::share, remaining(rows(), first_row())));
  }

  /// In a gather: the index of a row of this issuer's share, or 0 if that row is not moved. An
  /// index too large for the descriptor's bits is clamped to the highest value that they hold.
  [[nodiscard]] TDM_HOST_DEVICE unsigned own_index(int row) const {
    if (row >= own_rows()) return 0;
    return min(list.at(origin[0] + first_row() + row), ~0U >> (32 - Spec::index_bits));
  }
};

}  // namespace tdm::detail
