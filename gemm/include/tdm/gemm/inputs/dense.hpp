// The inputs for bf16 and f16: two windows.
#pragma once

#include "tdm/gemm/inputs/inputs.hpp"

#if TDM_GPU_COMPILER
namespace tdm::gemm::inline TDM_TARGET {

/// A and B of type `T`, with B as [N,K] or, if `Kn`, as [K,N]. `Alignment` is `assume_aligned`,
/// for matrices of which `is_aligned` holds, or else `any_alignment`. With `Gathers`, A's rows are
/// those that the schedule lists. `Paired` is for `gating::separate`.
template <class T, class Tile, bool Kn = false, bool Multicasts = false,
          class Alignment = assume_aligned, bool Gathers = false, bool Paired = false>
class dense_inputs : public base_if<Paired, paired_base> {
  /// Where all waves load, each takes a part of both tiles, and the loop has no branch. Two
  /// producers take a tile each, and more share both.
  using sharing = issuers<Tile::producers == 0   ? Tile::waves
                          : Tile::producers <= 2 ? 1
                                                 : Tile::producers>;
  /// With gaps of 32 bytes, transposed reads need no exchange between lanes.
  using kn_padding = std::conditional_t<arch::swizzles_tiles, padding_auto, padding<Tile::n, 16>>;
  using source_a =
      activation_source<Gathers, T, Tile::m, Tile::k, Multicasts, padding_auto, sharing, Alignment>;
  using source_b = std::conditional_t<
      Kn, matrix_source<T, Tile::k, Tile::n, Multicasts, kn_padding, sharing, Alignment>,
      weight_source<Paired, T, Tile::n, Tile::k, Multicasts, padding_auto, sharing, Alignment>>;
  using buffer_a = typename source_a::view::buffer;
  using buffer_b = typename source_b::view::buffer;
  using matrix_b =
      std::conditional_t<Kn, tile_view<T, Tile::n, Tile::k, typename buffer_b::layout, true>,
                         buffer_b>;

 public:
  using tile = Tile;
  /// The weights are loaded first, since they come from memory while A is usually in L2.
  using operands = pipeline::operands<typename source_b::view, typename source_a::view>;
  using weight_window = typename source_b::view;
  using weights = std::integer_sequence<int, 0>;
  using narrow = T;
  using accumulator = tile_product<T, Tile::m, Tile::n, Tile::k, Tile::waves_m, Tile::waves_n>;
  static constexpr pipeline::tile_reads reads = accumulator::template is_async<buffer_a, matrix_b>
                                                    ? pipeline::tile_reads::group_mma_only
                                                    : pipeline::tile_reads::any;
  static constexpr bool multicasts = Multicasts;
  static constexpr bool has_factors = false;

  explicit dense_inputs(const call& what)
      : a_(what.a, what.chosen.rows),
        b_(what.b, Kn ? Tile::k : what.chosen.columns,
           Gathers || what.chosen.problem.m <= what.chosen.rows) {
    const problem& p = what.chosen.problem;
    if (p.inputs != (std::is_same_v<T, f16> ? formats::f16 : formats::bf16) ||
        (p.layout == input_layout::kn) != Kn)
      what.refuse_plan("the kernel's inputs must have that type, and its layout of B");
  }

  /// Whether a call's matrices can do without `any_alignment`.
  static bool is_aligned(const call& what) {
    return source_a::is_aligned(what.a) && source_b::is_aligned(what.b);
  }

  TDM_DEVICE void prefetch_arguments() const {
    b_.prefetch_argument();
    a_.prefetch_argument();
  }

  template <class Use>
  TDM_DEVICE auto with_sources(const work_item& item, Use use) const {
    const extent rows_of_b = Kn ? extent{item.k_begin, Tile::k} : item.columns;
    return use(
        b_.template at<Kn>(item, rows_of_b, Kn ? item.columns.first : item.k_begin, item.sharing_b),
        a_.at(item, item.rows, item.k_begin, item.sharing_a));
  }

  template <lds_tile A>
  TDM_DEVICE void multiply(accumulator& sums, const buffer_b& b, const A& a) const {
    if constexpr (Kn)
      sums.step(a, transposed(b));
    else
      sums.step(a, b);
  }

 private:
  source_a a_;
  source_b b_;
};

}  // namespace tdm::gemm::inline TDM_TARGET
#endif
