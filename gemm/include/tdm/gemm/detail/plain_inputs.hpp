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

/// One input of the kernel. A step moves `Rows` by `Columns` of its stored matrix, where a stored
/// row stands for `RowGroup` rows of the problem and those columns for `StepK` of K.
///
/// The batch is a dimension of Hopper's tensor map. On gfx1250 it goes into the address, which
/// leaves a descriptor of two groups instead of four.
template <class T, int Rows, int Columns, int RowGroup, int StepK, bool Multicasts, class... Tags>
struct input {
  using shape = std::conditional_t<TDM_CUDA, tile<1, Rows, Columns>, tile<Rows, Columns>>;
  using view = std::conditional_t<Multicasts, window<T, shape, any_alignment, multicast<>, Tags...>,
                                  window<T, shape, any_alignment, Tags...>>;

#if TDM_CUDA
  explicit input(const stored_matrix& from)
      : bound(view::bind({static_cast<const T*>(from.data), from.shape, {from.pitch[0], from.pitch[1]}})),
        batch_step(from.shape[0] > 1 ? 1 : 0) {}
#else
  explicit input(const stored_matrix& from)
      : bound(view::bind({static_cast<const T*>(from.data), {from.shape[1], from.shape[2]}, {from.pitch[1]}})),
        batch_step(from.pitch[0]) {}
#endif

  [[nodiscard]] TDM_DEVICE cursor<view> at(const work_item& item, int first_row, [[maybe_unused]] unsigned peers) const {
    const auto row = static_cast<int>(static_cast<unsigned>(first_row) / RowGroup);
    const int column = static_cast<int>(static_cast<unsigned>(item.k_begin) / StepK) * Columns;
#if TDM_CUDA
    view from{bound, {item.batch * static_cast<int>(batch_step), row, column}};
#else
    typename view::argument of_batch = bound;
    of_batch.data += item.batch * batch_step;
    view from{of_batch, {row, column}};
#endif
    if constexpr (Multicasts) from.set_peers(peers);
    return from.template along<view::rank - 1>();
  }

  typename view::argument bound;
  std::int64_t batch_step;
};

template <class T>
struct plain {
  template <class Tile, bool Multicasts>
  struct bound {
    /// Where all waves load, each takes a part of both tiles, and the loop has no branch.
    using sharing = issuers<Tile::producers == 0 ? Tile::waves : 1>;
    using input_a = input<T, Tile::m, Tile::k, 1, Tile::k, Multicasts, padding_auto, sharing>;
    using input_b = input<T, Tile::n, Tile::k, 1, Tile::k, Multicasts, padding_auto, sharing>;
    using windows = pipeline::operands<typename input_b::view, typename input_a::view>;

    bound(const operands& from, const arguments& /*data*/) : a(from.a), b(from.b) {}

    /// Calls `use` with a cursor for each window. The weights go first: they come from furthest.
    template <class Use>
    TDM_DEVICE auto with_cursors(const work_item& item, const cluster_seat& seat, Use use) const {
      return use(b.at(item, item.column, seat.sharing_b), a.at(item, item.row, seat.sharing_a));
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
