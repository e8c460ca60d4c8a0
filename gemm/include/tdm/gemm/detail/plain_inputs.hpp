// The input policy for bf16 and f16: two windows.
#pragma once

#include "pipeline/pipeline.hpp"
#include "tdm/gemm/detail/operands.hpp"
#include "tdm/gemm/detail/work.hpp"

#if TDM_HIP
#include "tdm/gemm/detail/wmma_atom.hpp"
#else
#include "tdm/gemm/detail/wgmma_atom.hpp"
#endif

namespace tdm::gemm::detail {

#if TDM_HIP
/// One input of the kernel. A step moves `Rows` by `Columns` of its stored matrix, where a stored
/// row stands for `RowGroup` rows of the problem and those columns for `StepK` of K.
///
/// The batch goes into the address, which leaves a descriptor of two groups instead of four.
template <class T, int Rows, int Columns, int RowGroup, int StepK, bool Multicasts, class... Tags>
struct input {
  using shape = tile<Rows, Columns>;
  using view = std::conditional_t<Multicasts, window<T, shape, multicast<>, Tags...>,
                                  window<T, shape, Tags...>>;

  explicit input(const stored_matrix& from, int /*rows*/ = Rows, bool /*read_once*/ = false)
      : bound(view::bind(
            {static_cast<const T*>(from.data), {from.shape[1], from.shape[2]}, {from.pitch[1]}})),
        batch_pitch(from.pitch[0]) {}

  [[nodiscard]] TDM_DEVICE cursor<view> at(const work_item& item, const row_range& rows,
                                           [[maybe_unused]] unsigned peers) const {
    typename view::argument of_batch = bound;
    of_batch.data += item.batch * batch_pitch;
    view from{of_batch,
              {static_cast<int>(static_cast<unsigned>(rows.first) / RowGroup),
               static_cast<int>(static_cast<unsigned>(item.k_begin) / StepK) * Columns}};
    if constexpr (Multicasts) from.set_peers(peers);
    return from.template along<1>();
  }

  typename view::argument bound;
  std::int64_t batch_pitch;
};
#else
/// The rows come first, as only a window's first dimension can be cut short.
template <class T>
tensor<const T, 3> by_rows(const stored_matrix& from) {
  return {static_cast<const T*>(from.data),
          {from.shape[1], from.shape[0], from.shape[2]},
          {from.pitch[1], from.pitch[0]}};
}

template <class T>
bool tma_can_address(const operands& stored) {
  using tdm::detail::arch::tma_obstacle;
  return tma_obstacle(by_rows<T>(stored.a)).empty() && tma_obstacle(by_rows<T>(stored.b)).empty();
}

/// One input of the kernel. Only the plan's `rows` of each tile are loaded, since TMA takes three
/// times as long over a row that is out of bounds. The other rows give sums that are not stored.
template <class T, int Rows, int Columns, int RowGroup, int StepK, bool Multicasts, class... Tags>
struct input {
  using shape = tile<Rows, 1, Columns>;
  using view = std::conditional_t<Multicasts, window<T, shape, dynamic_rows, multicast<>, Tags...>,
                                  window<T, shape, dynamic_rows, Tags...>>;

  using engine = tdm::detail::window_access::engine_of<view>;
  using l2_fetch = tdm::detail::arch::l2_fetch;

  input(const stored_matrix& from, int rows, bool read_once)
      : bound(engine::bind(by_rows<T>(from), rows,
                           read_once ? l2_fetch::one_line : l2_fetch::two_lines)) {}

  [[nodiscard]] TDM_DEVICE cursor<view> at(const work_item& item, const row_range& rows,
                                           [[maybe_unused]] unsigned peers) const {
    view from{bound, {rows.first, item.batch, item.k_begin}};
    from.set_rows(rows.count);
    if constexpr (Multicasts) from.set_peers(peers, workgroup_id().x);
    return from.template along<2>();
  }

  TDM_DEVICE void warm_up() const { engine::warm_up(bound); }

  typename view::argument bound;
};
#endif

/// `Tags` are added to both windows.
template <class T, class... Tags>
struct plain {
  template <class Tile, bool Multicasts>
  struct bound {
    /// Where all waves load, each takes a part of both tiles, and the loop has no branch.
    using sharing = issuers<Tile::producers == 0 ? Tile::waves : TDM_CUDA ? Tile::producers : 1>;
    using input_a =
        input<T, Tile::m, Tile::k, 1, Tile::k, Multicasts, padding_auto, sharing, Tags...>;
    using input_b =
        input<T, Tile::n, Tile::k, 1, Tile::k, Multicasts, padding_auto, sharing, Tags...>;
    using windows = pipeline::operands<typename input_b::view, typename input_a::view>;

    bound(const plan& chosen, const operands& from, const arguments& /*data*/)
        : a(from.a, chosen.rows, false),
          b(from.b, chosen.columns, chosen.problem.m <= chosen.rows) {}

    /// Calls `use` with a cursor for each window. The weights go first: they come from furthest.
    template <class Use>
    TDM_DEVICE auto with_cursors(const work_item& item, const cluster_seat& seat, Use use) const {
      return use(b.at(item, item.columns, seat.sharing_b), a.at(item, item.rows, seat.sharing_a));
    }

    using atom = plain_atom<T, Tile>;

    template <class B, class A>
    TDM_DEVICE void multiply(atom& sums, const B& weights, const A& activations) const {
      sums.step(activations, weights);
    }

    input_a a;
    input_b b;
  };
};

}  // namespace tdm::gemm::detail
