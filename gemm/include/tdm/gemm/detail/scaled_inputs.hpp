// The input policies for block-scaled formats. Scales travel through the ring beside the elements.
#pragma once

#include "tdm/gemm/detail/plain_inputs.hpp"
#include "tdm/gemm/detail/scaled_atom.hpp"

namespace tdm::gemm::detail {

/// `Rows` by `Bytes` of a byte matrix that is stored as R x Q tiles.
template <int Rows, int Bytes, int R, int Q, int StepK, bool Multicasts, class... Tags>
struct byte_input : input<std::uint8_t, Rows / R, Bytes * R, R, StepK, Multicasts, Tags...> {
  using base = input<std::uint8_t, Rows / R, Bytes * R, R, StepK, Multicasts, Tags...>;
  using base::base;
  using reader = byte_reader<typename base::view::buffer, R, Q>;
};

/// One side of the product. Preshuffled tiles need no padding: a wave reads them contiguously.
template <int Rows, int StepK, int Bits, int Block, bool ShuffledElements, bool ShuffledScales,
          bool Multicasts>
struct scaled_side {
  using elements_input =
      std::conditional_t<ShuffledElements,
                         byte_input<Rows, StepK * Bits / 8, 16, 16, StepK, Multicasts>,
                         byte_input<Rows, StepK * Bits / 8, 1, 1, StepK, Multicasts, padding_auto>>;
  using scales_input =
      byte_input<Rows, StepK / Block, ShuffledScales ? 32 : 1, 128 / Block, StepK, Multicasts>;
  using elements_window = typename elements_input::view;
  using scales_window = typename scales_input::view;

  TDM_DEVICE static auto fragments(const typename elements_window::buffer& e,
                                   const typename scales_window::buffer& s) {
    return stored_fragments<Bits, Block, typename elements_input::reader,
                            typename scales_input::reader>{{e}, {s}};
  }

  elements_input elements;
  scales_input scales;
};

template <element_format A, element_format B, scale_format ScaleA, scale_format ScaleB, int Block,
          input_layout Layout>
struct block_scaled {
  static constexpr bool shuffled = Layout == input_layout::preshuffled;

  template <class Tile, bool Multicasts>
  struct bound {
    using side_a = scaled_side<Tile::m, Tile::k, bits_of(A), Block, false, shuffled, Multicasts>;
    using side_b = scaled_side<Tile::n, Tile::k, bits_of(B), Block, shuffled, shuffled, Multicasts>;
    using windows =
        pipeline::operands<typename side_b::elements_window, typename side_a::elements_window,
                           typename side_b::scales_window, typename side_a::scales_window>;
    using atom = scaled_atom<A, B, ScaleA, ScaleB, Tile>;

    bound(const plan& /*chosen*/, const operands& from, const arguments& /*data*/)
        : a{decltype(a.elements)(from.a), decltype(a.scales)(from.a_scales)},
          b{decltype(b.elements)(from.b), decltype(b.scales)(from.b_scales)} {}

    template <class Use>
    TDM_DEVICE auto with_cursors(const work_item& item, const cluster_seat& seat, Use use) const {
      return use(b.elements.at(item, item.columns, seat.sharing_b),
                 a.elements.at(item, item.rows, seat.sharing_a),
                 b.scales.at(item, item.columns, seat.sharing_b),
                 a.scales.at(item, item.rows, seat.sharing_a));
    }

    TDM_DEVICE void multiply(atom& sums, const auto& of_b, const auto& of_a, const auto& scales_b,
                             const auto& scales_a) const {
      sums.step(side_a::fragments(of_a, scales_a), side_b::fragments(of_b, scales_b));
    }

    side_a a;
    side_b b;
  };
};

/// bf16 activations, quantised to MXFP4 in the main loop.
template <element_format B, scale_format ScaleB, input_layout Layout>
struct quantising {
  static constexpr bool shuffled = Layout == input_layout::preshuffled;

  template <class Tile, bool Multicasts>
  struct bound {
    using input_a = input<bf16, Tile::m, Tile::k, 1, Tile::k, Multicasts, padding_auto>;
    using side_b = scaled_side<Tile::n, Tile::k, bits_of(B), 32, shuffled, shuffled, Multicasts>;
    using windows = pipeline::operands<typename side_b::elements_window, typename input_a::view,
                                       typename side_b::scales_window>;
    using atom = scaled_atom<element_format::fp4, B, scale_format::e8m0, ScaleB, Tile>;

    bound(const plan& /*chosen*/, const operands& from, const arguments& data)
        : a(from.a),
          b{decltype(b.elements)(from.b), decltype(b.scales)(from.b_scales)},
          rules(data.rounding) {}

    template <class Use>
    TDM_DEVICE auto with_cursors(const work_item& item, const cluster_seat& seat, Use use) const {
      return use(b.elements.at(item, item.columns, seat.sharing_b),
                 a.at(item, item.rows, seat.sharing_a),
                 b.scales.at(item, item.columns, seat.sharing_b));
    }

    template <class Values>
    TDM_DEVICE void multiply(atom& sums, const auto& of_b, const Values& of_a,
                             const auto& scales_b) const {
      sums.step(quantised_fragments<Values>{of_a, rules}, side_b::fragments(of_b, scales_b));
    }

    input_a a;
    side_b b;
    rounding rules;
  };
};

}  // namespace tdm::gemm::detail
