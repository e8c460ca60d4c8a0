// The inputs for quantised weights beside many rows of 16-bit activations.
#pragma once

#include "tdm/gemm/inputs/narrow.hpp"

#if TDM_GPU_COMPILER
namespace tdm::gemm::inline TDM_TARGET {

/// `narrow_inputs` for tiles of up to 256 rows on Hopper, with the same bits. A compute unit holds
/// only one such workgroup, so no other can hide the time that widening takes. Each step therefore
/// leaves its last product running, and the next step widens its first weights meanwhile.
///
/// On Hopper, TMA must be able to address the matrices.
template <input_format Format, class Tile, bool Repacked = false, bool Gathers = false,
          bool Paired = false>
class narrow_prefill_inputs
    : public narrow_inputs<Format, Tile, Repacked, assume_aligned, Gathers, Paired>,
      public late_release_base,
      public register_taking_base {
  using base = narrow_inputs<Format, Tile, Repacked, assume_aligned, Gathers, Paired>;
  static_assert(Format.weights_only(),
                "tdm::gemm::narrow_prefill_inputs: the activations must be bf16 or f16; for FP8, "
                "use fp8_block_inputs");

  /// The elements of K that are widened at once. The tallest tiles have registers for only 32.
  static constexpr int piece = integer::min(Format.block, Tile::m > 160 ? 32 : 64);

  /// For formats whose scales multiply sums: the block of K whose products are still running.
  struct running_block {
    typename base::part_type products{};
    typename base::for_each_row_of_b scales{};
  };
  struct no_running_block {};

 public:
  struct accumulator : base::accumulator {
    TDM_DEVICE void finish() {
      if constexpr (base::scales_sums)
        add_running_block();
      else
        group_wait(this->part);
      base::accumulator::finish();
    }

    TDM_DEVICE void add_running_block() {
      group_wait(running.products);
      this->part += running.products * running.scales;
    }

    std::conditional_t<base::scales_sums, running_block, no_running_block> running;
  };

  explicit narrow_prefill_inputs(const call& what) : base(what) {}

  template <lds_tile B, lds_tile A>
  TDM_DEVICE void multiply(accumulator& sums, const B& b, const A& a) const {
    if constexpr (base::scales_sums) {
      this->advance_scales(sums.scales);
      meta::static_for<Tile::k / piece>(
          [&](int j) TDM_INLINE { start_piece(sums, view_of(b), view_of(a), j); });
    } else {
      base::start_fp4_products(sums, b, a);
    }
  }

 private:
  /// Widens piece `j` of the step's weights and starts its product. The first piece of a block does
  /// the widening before it waits for the block ahead of it.
  template <class B, class A>
  TDM_DEVICE static void start_piece(accumulator& sums, const B& b, const A& a, int j) {
    auto& running = sums.running;
    const auto weights = base::template weights_of<piece>(sums.wave, sums.scales, b, j);
    const auto rows = a.template part<Tile::m, piece>(0, j);
    if (j * piece % Format.block == 0) {
      const auto scales = base::scales_of_block(sums.scales, j * piece / Format.block);
      sums.add_running_block();
      running.scales = scales;
      if constexpr (base::swapped) return group_product(running.products, weights, rows);
      running.products = {};
    }
    base::add_product(running.products, weights, rows);
    // wgmma reads the weights' registers until it ends. The next widening reuses those of the piece
    // before this one, so that product must have finished.
    group_wait<1>(sums.part);
  }
};

}  // namespace tdm::gemm::inline TDM_TARGET
#endif
