// The inputs for quantised weights beside many rows of 16-bit activations.
#pragma once

#include "tdm/gemm/inputs/narrow.hpp"

#if TDM_GPU_COMPILER
namespace tdm::gemm::inline TDM_TARGET {

/// `narrow_inputs` for tiles of up to 256 rows on Hopper, with the same bits. A compute unit holds
/// only one such workgroup, so no other can hide the time that widening takes.
///
/// Where the scales multiply the weights, as FP4's do, each step leaves its last product running,
/// and the next step widens its first weights meanwhile.
///
/// Where the scales multiply sums, as FP8's do, a block of weights is widened once and stays in
/// registers. It meets A in bands of rows. The products of a band go into sums of their own, which
/// are then scaled and added to the tile's sums.
///
/// On Hopper, TMA must be able to address the matrices.
template <input_format Format, class Tile, bool Repacked = false, bool Gathers = false,
          bool Paired = false>
class narrow_prefill_inputs
    : public narrow_inputs<Format, Tile, Repacked, assume_aligned, Gathers, Paired>,
      public base_if<!detail::scales_multiply_sums(Format), late_release_base>,
      public register_taking_base {
  using base = narrow_inputs<Format, Tile, Repacked, assume_aligned, Gathers, Paired>;
  static_assert(Format.weights_only(),
                "tdm::gemm::narrow_prefill_inputs: the activations must be bf16 or f16; for FP8, "
                "use fp8_block_inputs");

  /// The tallest band whose products fit in registers beside the tile's sums and a block of
  /// weights. Producer waves that gather rows keep more of the registers for themselves.
  static constexpr int tallest_band = !Gathers ? 192 : Tile::m > 224 ? 64 : 160;
  static constexpr int bands =
      base::scales_sums && base::swapped ? integer::ceil_div(Tile::m, tallest_band) : 1;
  static constexpr int band = Tile::m / bands;
  static_assert(Tile::m % (16 * bands) == 0,
                "tdm::gemm::narrow_prefill_inputs: with FP8 weights, a tile of more than 160 rows "
                "may be multiplied in two bands, so its rows must be a multiple of 32");

  /// A band's products over one block of K, which have not yet been added to the tile's sums.
  struct unscaled_band {
    std::conditional_t<bands == 1, typename base::part_type, fragment<float, 16, band>> products{};
    typename base::for_each_row_of_b scales{};
  };
  struct no_band {};

 public:
  struct accumulator : base::accumulator {
    TDM_DEVICE void finish() {
      if constexpr (base::scales_sums)
        add_band(bands - 1);
      else
        group_wait(this->part);
      base::accumulator::finish();
    }

    TDM_DEVICE void add_band(int i) {
      const auto& [products, scales] = latest;
      if constexpr (bands == 1)
        this->part += products * scales;
      else
        set_columns(this->part, i, columns_of<band>(this->part, i) + products * scales);
    }

    std::conditional_t<base::scales_sums, unscaled_band, no_band> latest;
  };

  explicit narrow_prefill_inputs(const call& what) : base(what) {}

  template <lds_tile B, lds_tile A>
  TDM_DEVICE void multiply(accumulator& sums, const B& b, const A& a) const {
    if constexpr (base::scales_sums) {
      this->advance_scales(sums.scales);
      meta::static_for<Tile::k / base::block>(
          [&](int n) TDM_INLINE { multiply_block(sums, view_of(b), view_of(a), n); });
    } else {
      base::start_fp4_products(sums, b, a);
    }
  }

 private:
  /// Multiplies block `n` of the step. Its last band is scaled only after the next block's weights
  /// have been asked for, which hides the latency of LDS.
  template <class B, class A>
  TDM_DEVICE static void multiply_block(accumulator& sums, const B& b, const A& a, int n) {
    constexpr int block = base::block;
    auto& products = sums.latest.products;
    const auto weights = base::template weights_of<block>(sums.wave, sums.scales, b, n);
    const auto scales = base::scales_of_block(sums.scales, n);
    sums.add_band(bands - 1);
    sums.latest.scales = scales;

    if constexpr (base::swapped) {
      // The first band takes the weights in pieces, so it can start before all are widened.
      constexpr int piece = integer::min(block, 64);
      meta::static_for<block / piece>([&](int j) TDM_INLINE {
        const auto rows = a.template part<band, piece>(0, n * block / piece + j);
        if (j == 0)
          group_product(products, columns_of<piece>(weights, j), rows);
        else
          group_mma(products, columns_of<piece>(weights, j), rows);
      });
    } else {
      products = {};
      base::add_product(products, weights, a.template part<band, block>(0, n));
    }
    group_wait(products);

    meta::static_for<bands - 1>([&](auto done) TDM_INLINE {
      sums.add_band(done);
      // Otherwise the compiler starts a band before it has scaled the one before, and spills.
      arch::split_schedule(sums.scales.k < 0);
      group_product(products, weights, a.template part<band, block>(done + 1, n));
      group_wait(products);
    });
  }
};

}  // namespace tdm::gemm::inline TDM_TARGET
#endif
