// Finds the kernel that a plan names, among those of the catalogue.
#pragma once

#include "tdm/gemm/detail/catalogue.hpp"
#include "tdm/gemm/kernel.hpp"

namespace tdm::gemm::detail::inline TDM_TARGET {

template <tiling T>
using shape_of = tile_shape<T.m, T.n, T.k, T.waves_m, T.waves_n, T.producers, T.stages>;

template <input_format F, input_layout Layout, class Tile, bool Multicasts,
          class Alignment = assume_aligned, bool Gathers = false>
auto inputs_for() {
  constexpr bool shuffled = Layout == input_layout::preshuffled;
  if constexpr (!F.scaled()) {
    using element = std::conditional_t<F.a == element_format::f16, f16, bf16>;
    return std::type_identity<
        dense_inputs<element, Tile, Layout == input_layout::kn, Multicasts, Alignment, Gathers>>{};
  } else if constexpr (is_narrow(F)) {
    return std::type_identity<
        narrow_inputs<F, Tile, Layout == input_layout::repacked, Alignment, Gathers>>{};
  } else if constexpr (F.quantise_a) {
    return std::type_identity<quantising_inputs<F.b, F.b_scale, Tile, shuffled, Multicasts>>{};
  } else {
    return std::type_identity<
        block_scaled_inputs<F.a, F.b, F.a_scale, F.b_scale, F.block, Tile, shuffled, Multicasts>>{};
  }
}

/// The kernels of one tile.
template <input_format F, input_layout Layout, tiling T, class Alignment = assume_aligned>
struct tile_kernels {
  template <bool Multicasts>
  using inputs =
      typename decltype(inputs_for<F, Layout, shape_of<T>, Multicasts, Alignment>())::type;

  /// With more than two windows, what a further tile needs no longer fits in the scalar registers.
  template <int Peers>
  using schedule = tiled_schedule<!F.scaled(), Peers>;

  /// Returns whether this tile has the plan's kernel.
  template <class Epilogue>
  static bool launch(const call& what, const Epilogue& epilogue) {
    const plan& chosen = what.chosen;
    if (chosen.tile != T) return false;
    if (chosen.cluster_size() == 1)
      return kernel<inputs<false>, schedule<1>, workspace_reduce, Epilogue>::launch(what, epilogue),
             true;
    if constexpr (std::is_same_v<Alignment, assume_aligned> &&
                  (has_multicast(current_target, F, T, 1, 2) ||
                   has_multicast(current_target, F, T, 2, 2))) {
      constexpr int peers = arch::cluster_size_at_launch                ? any_cluster_size
                            : has_multicast(current_target, F, T, 2, 2) ? 4
                                                                        : 2;
      if (!chosen.fused)
        return kernel<inputs<true>, schedule<peers>, workspace_reduce, Epilogue>::launch(what,
                                                                                         epilogue),
               true;
    }
    if constexpr (!has_fused(current_target, F, T, 2)) {
      return false;
    } else if constexpr (arch::cluster_size_at_launch) {
      return launch_fused<any_cluster_size>(what, epilogue);
    } else {
      return launch_fused<2>(what, epilogue) || launch_fused<4>(what, epilogue) ||
             launch_fused<8>(what, epilogue);
    }
  }

 private:
  template <int Splits, class Epilogue>
  static bool launch_fused(const call& what, const Epilogue& epilogue) {
    if (!what.chosen.fused || (Splits != any_cluster_size && what.chosen.splits != Splits))
      return false;
    kernel<inputs<false>, plain_schedule<>, cluster_reduce<Splits>, Epilogue>::launch(what,
                                                                                      epilogue);
    return true;
  }
};

/// Returns whether one of the tiles, of the usual ones or else of those with a path around TMA, has
/// the plan's kernel.
template <input_format F, input_layout Layout, bool Aligned, class Epilogue>
bool launch_among_tiles(const call& what, const Epilogue& epilogue) {
  static constexpr std::span<const tiling> tiles =
      Aligned ? tiles_for(current_target, F, Layout) : unaligned_tiles_for(current_target, F);
  using alignment = std::conditional_t<Aligned, assume_aligned, any_alignment>;
  return [&]<std::size_t... Index>(std::index_sequence<Index...> /*all*/) {
    return (tile_kernels<F, Layout, tiles[Index], alignment>::launch(what, epilogue) || ...);
  }(std::make_index_sequence<tiles.size()>{});
}

template <input_format F, input_layout Layout, class Epilogue>
bool launch_from_catalogue(const call& what, const Epilogue& epilogue) {
  constexpr bool has_other_path = !unaligned_tiles_for(current_target, F).empty();
  if constexpr (has_other_path) {
    using inputs = typename tile_kernels<F, Layout, unaligned_tiles_for(current_target, F)[0],
                                         any_alignment>::template inputs<false>;
    if (has_short_fp8_blocks(F) || !inputs::is_aligned(what)) {
      // The plan's splits, and so its bits.
      const plan other = with_tile(what.chosen, unaligned_tile_for(what.chosen));
      return launch_among_tiles<F, Layout, false>(
          checked_call(other, what.data, what.scratch, what.stream), epilogue);
    }
  }
  if constexpr (has_other_path && has_short_fp8_blocks(F))
    return false;
  else
    return launch_among_tiles<F, Layout, true>(what, epilogue);
}

template <input_format F, input_layout Layout, class Epilogue>
void launch_format(const call& what, const Epilogue& epilogue) {
  constexpr format_rule broken = broken_rule(F);
  static_assert(broken != format_rule::plain, TDM_GEMM_RULE_PLAIN);
  static_assert(broken != format_rule::block, TDM_GEMM_RULE_BLOCK);
  static_assert(broken != format_rule::fp4_scale, TDM_GEMM_RULE_FP4_SCALE);
  static_assert(broken != format_rule::same_scale, TDM_GEMM_RULE_SAME_SCALE);
  static_assert(broken != format_rule::quantise, TDM_GEMM_RULE_QUANTISE);
  static_assert(broken != format_rule::weights, TDM_GEMM_RULE_WEIGHTS);
  const problem& p = what.chosen.problem;
  if (kernel_format(p.inputs) != kernel_format(F) || p.layout != Layout) {
    throw invalid_argument("the plan is for " + name_of(p.inputs) + " and these kernels for " +
                           name_of(F) + "; the two, and their layouts, must agree");
  }
  if constexpr (broken == format_rule::none) {
    if (!launch_from_catalogue<kernel_format(F), Layout>(what, epilogue))
      throw invalid_argument("there is no kernel " + what.chosen.kernel_name());
  }
}

}  // namespace tdm::gemm::detail::inline TDM_TARGET
