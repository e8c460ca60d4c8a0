// Builds every kernel of a format into the calling file, and launches the one that a plan names.
#pragma once

#include "tdm/gemm/detail/kernel_of.hpp"

namespace tdm::gemm::detail::inline TDM_TARGET {

struct spec_list {
  kernel_spec at[64];
  int count = 0;
};

/// The general kernel of every plan that the planner can make for this format.
constexpr spec_list every_spec(const input_format& format, input_layout layout) {
  constexpr target chip = current_target;
  spec_list all{};
  const auto add = [&](const tiling& tile, reducer_kind reducer, int cluster) {
    all.at[all.count++] = {
        format,  layout,
        tile,    takes_any_alignment(chip, format, tile, false),
        reducer, arch::cluster_size_at_launch && cluster != 1 ? any_cluster_size : cluster};
  };
  const auto add_tile = [&](const tiling& tile, bool multicasts) {
    add(tile, reducer_kind::workspace, 1);
    if (multicasts && has_multicast(chip, format, tile, 2, 2)) {
      add(tile, reducer_kind::workspace, 4);
    } else if (multicasts && has_multicast(chip, format, tile, 1, 2)) {
      add(tile, reducer_kind::workspace, 2);
    }
    for (int splits = 2; splits <= (arch::cluster_size_at_launch ? 2 : 8); splits *= 2) {
      if (has_fused(chip, format, tile, splits)) add(tile, reducer_kind::cluster, splits);
    }
  };
  for (const tiling& tile : tiles_for(chip, format, layout)) add_tile(tile, true);
  for (const tiling& tile : prefill_tiles_for(chip, format)) add_tile(tile, false);
  for (const tiling& tile : unaligned_tiles_for(chip, format)) add_tile(tile, false);
  return all;
}

template <input_format F, input_layout Layout, class Epilogue>
void launch_from_catalogue(const call& what, const Epilogue& epilogue) {
  static constexpr spec_list all = every_spec(F, Layout);
  const kernel_spec wanted = general_spec(what.chosen, false);
  if (!can_load_operands(wanted, what)) {
    const plan other = with_tile(what.chosen, stand_in_tile(what.chosen));
    return launch_from_catalogue<F, Layout>(what.with(other), epilogue);
  }
  const bool found = [&]<int... I>(std::integer_sequence<int, I...> /*each*/) {
    return (
        (all.at[I] == wanted && (kernel_of<all.at[I], Epilogue>::launch(what, epilogue), true)) ||
        ...);
  }(std::make_integer_sequence<int, all.count>{});
  if (!found) throw invalid_argument("there is no kernel " + what.chosen.kernel_name());
}

/// The norm and each of several weights get a launch of their own here. `epilogue_of(call)` gives
/// the epilogue for one weight.
template <input_format F, input_layout Layout, class EpilogueOf>
void launch_format(const call& what, EpilogueOf epilogue_of) {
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
  if (p.gate == gating::separate)
    what.refuse_plan(
        "these kernels take no separate gate; use the library's run, or a kernel with paired "
        "inputs");
  if constexpr (F.a <= element_format::f16) {
    if (p.norm) {
      const call_after_norm after(what);
      launch_norm<type_of<F.a>>(what, after);
      return launch_format<F, Layout>(after.rest(), epilogue_of);
    }
  }
  if (p.part_count() != 0) {
    const calls_of_parts parts(what);
    for (const call& part : parts.calls()) launch_format<F, Layout>(part, epilogue_of);
  } else if constexpr (broken == format_rule::none) {
    launch_from_catalogue<kernel_format(F), Layout>(what, epilogue_of(what));
  }
}

}  // namespace tdm::gemm::detail::inline TDM_TARGET
