// The inputs for block-scaled formats. Scales travel through the ring beside the elements.
#pragma once

#include <tuple>

#include "tdm/gemm/inputs/inputs.hpp"

#if TDM_GPU_COMPILER
namespace tdm::gemm {
namespace detail::inline TDM_TARGET {

template <element_format Format>
using element_of =
    std::tuple_element_t<static_cast<int>(Format) - static_cast<int>(element_format::fp8),
                         std::tuple<fp8_e4m3, fp8_e5m2, fp6_e2m3, fp6_e3m2, fp4>>;
template <scale_format Format>
using scale_of =
    std::tuple_element_t<static_cast<int>(Format), std::tuple<scale_e8m0, scale_e5m3, fp8_e4m3>>;

/// A byte matrix that lies in a buffer as R x Q tiles, one row of tiles to a row of the buffer.
/// It is `Linear` if the constant part of every place is made of whole tiles, or stays within one.
template <class Buffer, int R, int Q, bool Linear>
struct preshuffled_layout {
  static constexpr int chunk_bytes = Q;
  static constexpr bool is_linear = Linear;
  static constexpr int swizzle_bytes = 0;

  TDM_HOST_DEVICE static constexpr unsigned offset(unsigned row, unsigned byte) {
    return Buffer::layout::offset(row / R, byte / Q * R * Q + row % R * Q + byte % Q);
  }
};

/// `Rows` by `Count` elements a step, for `StepK` of K, from a byte matrix that is stored as R x Q
/// tiles. Row-major is R = 1.
template <class T, int Rows, int Count, int StepK, int R, int Q, bool Multicasts, class... Tags>
class packed_source {
  static constexpr int row_bytes = Count * element_bits<T> / 8;
  using source =
      matrix_source<std::uint8_t, Rows / R, row_bytes * R, Multicasts, any_alignment, Tags...>;

 public:
  using view = typename source::view;
  using layout =
      std::conditional_t<R == 1, typename view::buffer::layout,
                         preshuffled_layout<typename view::buffer, R, Q, element_bits<T> != 6>>;

  explicit packed_source(const stored_matrix& from) : source_(from) {}

  [[nodiscard]] TDM_DEVICE cursor<view> at(const work_item& item, extent rows,
                                           unsigned peers) const {
    return source_.at(item, {static_cast<int>(static_cast<unsigned>(rows.first) / R), Rows / R},
                      static_cast<int>(static_cast<unsigned>(item.k_begin) / StepK) * row_bytes * R,
                      peers);
  }

  TDM_DEVICE static tile_view<T, Rows, Count, layout> matrix(const typename view::buffer& tile) {
    return {tile.data()};
  }

 private:
  source source_;
};

/// One side of the product. Preshuffled tiles need no padding: a wave reads them contiguously.
template <class T, class Scale, int Rows, int StepK, int Block, bool ShuffledElements,
          bool ShuffledScales, bool Multicasts>
struct scaled_side {
  using elements_source =
      std::conditional_t<ShuffledElements, packed_source<T, Rows, StepK, StepK, 16, 16, Multicasts>,
                         packed_source<T, Rows, StepK, StepK, 1, 1, Multicasts, padding_auto>>;
  using scales_source = packed_source<Scale, Rows, StepK / Block, StepK, ShuffledScales ? 32 : 1,
                                      128 / Block, Multicasts>;
  using elements_window = typename elements_source::view;
  using scales_window = typename scales_source::view;

  /// Gives a wave's `PartRows` rows in pieces: `Count` of them, and 128 elements of K.
  template <int PartRows, int Count>
  TDM_DEVICE static auto pieces(const typename elements_window::buffer& e,
                                const typename scales_window::buffer& s, unsigned part) {
    return [&e, &s, part](int i, int slice) TDM_INLINE {
      return scaled(elements_source::matrix(e)
                        .template part<PartRows, StepK>(part, 0)
                        .template part<Count, 128>(i, slice),
                    scales_source::matrix(s)
                        .template part<PartRows, StepK / Block>(part, 0)
                        .template part<Count, 128 / Block>(i, slice));
    };
  }

  elements_source elements;
  scales_source scales;
};

template <class Tile>
struct scaled_sums : tile_sums<Tile::m, Tile::n, Tile::waves_m, Tile::waves_n> {
  /// The weights stay in registers while the activations pass by, 16 rows at a time. With
  /// `InOrder`, the compiler keeps to that: reading further ahead would take a large tile past 256
  /// registers.
  template <bool InOrder, class A, class B>
  TDM_DEVICE void step(A a, B b) {
    meta::static_for<Tile::k / 128>([&](int slice) TDM_INLINE {
      constexpr int strips = Tile::m / Tile::waves_m / 16;
      if (strips > 1) arch::schedule_barrier();
      // As one fragment, 64 rows of FP8 are more than the compiler keeps in registers.
      constexpr int blocks = Tile::n / Tile::waves_n / 16;
      decltype(b(0, 0)) weights[blocks];
      meta::static_for<blocks>([&](int j) TDM_INLINE { weights[j] = b(j, slice); });
      auto coming = a(0, slice);
      meta::static_for<strips>([&](int i) TDM_INLINE {
        const auto activations = coming;
        if (InOrder && strips > 1) arch::schedule_barrier();
        if (i + 1 < strips) coming = a(i + 1, slice);
        if (InOrder && strips > 1) arch::schedule_barrier();
        meta::static_for<blocks>([&](int j)
                                     TDM_INLINE { add_block(i, j, activations, weights[j]); });
      });
    });
  }

  /// Adds a product to block (`i`, `j`) of 16 by 16 sums.
  template <class A, class B>
  TDM_DEVICE void add_block(int i, int j, const A& a, const B& b) {
    using block = fragment<float, 16, 16>;
    constexpr int rows = block::local_rows;
    constexpr int runs = block::runs;
    static_assert(block::run == decltype(this->part)::run);
    block sums;
    TDM_UNROLL
    for (int n = 0; n < rows * runs; ++n)
      sums.registers[n / runs][n % runs] =
          this->part.registers[i * rows + n / runs][j * runs + n % runs];
    mma(sums, a, b);
    TDM_UNROLL
    for (int n = 0; n < rows * runs; ++n)
      this->part.registers[i * rows + n / runs][j * runs + n % runs] =
          sums.registers[n / runs][n % runs];
  }

  TDM_DEVICE void finish() {}

  unsigned row = this->part_row();
  unsigned column = this->part_column();
};

/// Quantises 128 elements of K to MXFP4. With runs of 32, each lane holds whole blocks.
template <int Rows>
TDM_DEVICE auto quantised(const fragment<bf16, Rows, 128, 32>& values, rounding rules) {
  using values_type = fragment<bf16, Rows, 128, 32>;
  // The values have only 8 significant bits, so setting a float's lowest bit changes the rounding
  // only of ties, which then go away from zero.
  const unsigned nudge = rules.ties == tie_rule::away_from_zero ? 1 : 0;
  fragment<fp4, Rows, 128, 32> elements;
  block_scales<scale_e8m0, Rows, 4> scales;
  meta::static_for<values_type::local_rows>([&](int i) TDM_INLINE {
    unsigned own_scales = 0;
    meta::static_for<values_type::runs>([&](int run) TDM_INLINE {
      unsigned largest = 0;
      meta::static_for<16>([&](int w) TDM_INLINE {
        const unsigned pair = values.word(i, 16 * run + w);
        largest = max(largest, max(pair << 17, pair << 1));  // Without their signs.
      });
      largest = largest >> 1 & 0x7fff0000;
      const unsigned scale = e8m0_scale(largest, minifloat_of(element_format::fp4), rules.scale);
      const unsigned keep = scale == e8m0_nan ? 0 : ~0U;
      const float reciprocal = e8m0_reciprocal(scale & keep);
      meta::static_for<4>([&](int w) TDM_INLINE {
        arch::vector<float, 8> eight;
        meta::static_for<8>([&](int e) TDM_INLINE {
          const unsigned pair = values.word(i, 16 * run + 4 * w + e / 2) & keep;
          const float value =
              meta::bit_cast<float>(e % 2 == 0 ? pair << 16 : pair & 0xffff0000) * reciprocal;
          eight[e] = meta::bit_cast<float>(meta::bit_cast<unsigned>(value) | nudge);
        });
        elements.set_word(i, 4 * run + w, arch::pack_fp4x8(eight));
      });
      own_scales |= scale << (8 * arch::column_lanes * run);
    });
    own_scales <<= values_type::column(0) / 4;
    TDM_UNROLL
    for (int lanes = 1; lanes < arch::column_lanes; lanes *= 2)
      own_scales |= shuffle_xor(own_scales, lanes * arch::column_lane_stride);
    scales.set_word(i, 0, own_scales);
  });
  return scaled(elements, scales);
}

/// What the two kinds of block-scaled inputs have in common.
template <class Tile, bool Multicasts>
struct scaled_inputs_base {
  using tile = Tile;
  using narrow = bf16;
  using accumulator = scaled_sums<Tile>;
  static constexpr pipeline::tile_reads reads = pipeline::tile_reads::any;
  static constexpr bool multicasts = Multicasts;
  static constexpr bool has_factors = true;

  scaled_inputs_base(const call& what, const input_format& format, bool shuffled) {
    const problem& p = what.chosen.problem;
    if (p.inputs != format || (p.layout == input_layout::preshuffled) != shuffled)
      what.refuse_plan("the kernel's inputs must have that format, and its layout");
  }

  TDM_DEVICE void prefetch_arguments() const {}
};

}  // namespace detail::inline TDM_TARGET

inline namespace TDM_TARGET {

/// A and B in block-scaled formats. With `Shuffled`, B and all scales are preshuffled.
template <element_format A, element_format B, scale_format ScaleA, scale_format ScaleB, int Block,
          class Tile, bool Shuffled = false, bool Multicasts = false>
class block_scaled_inputs : public detail::scaled_inputs_base<Tile, Multicasts> {
  using side_a = detail::scaled_side<detail::element_of<A>, detail::scale_of<ScaleA>, Tile::m,
                                     Tile::k, Block, false, Shuffled, Multicasts>;
  using side_b = detail::scaled_side<detail::element_of<B>, detail::scale_of<ScaleB>, Tile::n,
                                     Tile::k, Block, Shuffled, Shuffled, Multicasts>;

 public:
  using operands =
      pipeline::operands<typename side_b::elements_window, typename side_a::elements_window,
                         typename side_b::scales_window, typename side_a::scales_window>;
  using weights = std::integer_sequence<int, 0, 2>;

  explicit block_scaled_inputs(const call& what)
      : detail::scaled_inputs_base<Tile, Multicasts>(what, {A, B, ScaleA, ScaleB, Block}, Shuffled),
        a_{decltype(a_.elements)(what.a), decltype(a_.scales)(what.a_scales)},
        b_{decltype(b_.elements)(what.b), decltype(b_.scales)(what.b_scales)} {}

  template <class Use>
  TDM_DEVICE auto with_sources(const work_item& item, Use use) const {
    return use(b_.elements.at(item, item.columns, item.sharing_b),
               a_.elements.at(item, item.rows, item.sharing_a),
               b_.scales.at(item, item.columns, item.sharing_b),
               a_.scales.at(item, item.rows, item.sharing_a));
  }

  template <class Sums>
  TDM_DEVICE void multiply(Sums& sums, const auto& b, const auto& a, const auto& scales_b,
                           const auto& scales_a) const {
    sums.template step<true>(
        side_a::template pieces<Sums::wave_rows, 16>(a, scales_a, sums.row),
        side_b::template pieces<Sums::wave_columns, 16>(b, scales_b, sums.column));
  }

 private:
  side_a a_;
  side_b b_;
};

/// A in bf16, quantised to MXFP4 in the main loop, and B block-scaled.
template <element_format B, scale_format ScaleB, class Tile, bool Shuffled = false,
          bool Multicasts = false>
class quantising_inputs : public detail::scaled_inputs_base<Tile, Multicasts> {
  using source_a = matrix_source<bf16, Tile::m, Tile::k, Multicasts, padding_auto, any_alignment>;
  using side_b = detail::scaled_side<detail::element_of<B>, detail::scale_of<ScaleB>, Tile::n,
                                     Tile::k, 32, Shuffled, Shuffled, Multicasts>;

 public:
  using operands = pipeline::operands<typename side_b::elements_window, typename source_a::view,
                                      typename side_b::scales_window>;
  using weights = std::integer_sequence<int, 0, 2>;

  explicit quantising_inputs(const call& what)
      : detail::scaled_inputs_base<Tile, Multicasts>(
            what, {element_format::fp4, B, scale_format::e8m0, ScaleB, 32, true}, Shuffled),
        a_(what.a),
        b_{decltype(b_.elements)(what.b), decltype(b_.scales)(what.b_scales)},
        rules_(what.data.rounding) {}

  template <class Use>
  TDM_DEVICE auto with_sources(const work_item& item, Use use) const {
    return use(b_.elements.at(item, item.columns, item.sharing_b),
               a_.at(item, item.rows, item.k_begin, item.sharing_a),
               b_.scales.at(item, item.columns, item.sharing_b));
  }

  template <class Sums>
  TDM_DEVICE void multiply(Sums& sums, const auto& b, const auto& a, const auto& scales_b) const {
    sums.template step<false>(
        [&](int i, int slice) TDM_INLINE {
          return detail::quantised(
              load<32>(view_of(a)
                           .template part<Sums::wave_rows, Tile::k>(sums.row, 0)
                           .template part<16, 128>(i, slice)),
              rules_);
        },
        side_b::template pieces<Sums::wave_columns, 16>(b, scales_b, sums.column));
  }

 private:
  source_a a_;
  side_b b_;
  rounding rules_;
};

}  // namespace TDM_TARGET
}  // namespace tdm::gemm
#endif
