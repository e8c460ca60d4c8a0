// What a GEMM kernel checks and decides before it is launched.
#pragma once

#include "tdm/gemm/inputs/normalising.hpp"
#include "tdm/gemm/reducer/none.hpp"

#if TDM_GPU_COMPILER
namespace tdm::gemm::detail::inline TDM_TARGET {

template <class Inputs, class Schedule, class Reducer, class Epilogue>
constexpr bool parts_fit() {
  static_assert(
      inputs_type<Inputs>,
      "tdm::gemm::kernel: the first argument must be an inputs_type, such as dense_inputs");
  static_assert(
      schedule_type<Schedule>,
      "tdm::gemm::kernel: the second argument must be a schedule_type, such as plain_schedule");
  static_assert(
      reducer_type<Reducer>,
      "tdm::gemm::kernel: the third argument must be a reducer_type, such as workspace_reduce");
  static_assert(epilogue_type<Epilogue>, TDM_GEMM_RULE_EPILOGUE);
  static_assert(
      Reducer::cluster_size == 1 || (Schedule::cluster_size == 1 && !Schedule::persistent),
      "tdm::gemm::kernel: a reducer with a cluster needs a plain schedule without multicast");
  static_assert(
      Inputs::multicasts == (Schedule::cluster_size != 1),
      "tdm::gemm::kernel: the inputs multicast if, and only if, the schedule has a cluster");
  return true;
}

/// What a kernel's parts do, as far as a call has to match it.
struct abilities {
  tiling tile;
  bool normalises, pairs_weights, applies_arguments, stores_itself, takes_pairs;
};

template <class Inputs, class Epilogue>
constexpr abilities abilities_of() {
  using quad_form = as_quad_epilogue<Epilogue>;
  return {Inputs::tile::value(),
          std::derived_from<Inputs, normalising_base>,
          std::derived_from<Inputs, paired_base>,
          quad_form::applies_arguments,
          quad_form::stores_itself,
          std::is_same_v<quad_form, for_each_pair<Epilogue>>};
}

/// Throws unless the plan is for the current device and for the kernel's tile, and the kernel
/// leaves out nothing that the call asks for.
inline void require_launchable(const call& what, const abilities& kernel) {
  require_supported_device();
  const plan& chosen = what.chosen;
  const device_properties& device = tdm::current_device();
  if (chosen.device.chip != current_target || chosen.device.compute_units != device.compute_units) {
    throw invalid_argument("the plan was made for another device, with " +
                           std::to_string(chosen.device.compute_units) +
                           " compute units; make it with current_device()");
  }
  if (chosen.cluster_size() > 1 && !device.clusters)
    what.refuse_plan(
        "it needs clusters, which this device does not have; make the plan with current_device()");
  if (chosen.tile != kernel.tile) what.refuse_plan("this kernel has another tile; use with_tile");
  const problem& p = chosen.problem;
  if (p.part_count() != 0) what.refuse_plan("a kernel takes one weight; use calls_of_parts");
  if (p.norm && !kernel.normalises) what.refuse_plan("this kernel has no norm; use launch_norm");
  if ((p.gate == gating::separate) != kernel.pairs_weights)
    what.refuse_plan("the kernel's inputs must be paired if, and only if, the gate is separate");
  if (what.data.without_c != kernel.stores_itself) {
    throw invalid_argument(kernel.stores_itself
                               ? "the epilogue stores its results itself; set without_c"
                               : "without_c is set, but the epilogue does not store its results");
  }
  if (kernel.takes_pairs && p.n % 2 != 0) refuse("N", p.n, "even, for an epilogue of pairs");
  if (!kernel.applies_arguments &&
      (what.data.alpha != 1 || !epilogue_form_of(what).has_only_alpha())) {
    throw invalid_argument(
        "alpha, a bias, an activation, a gate or a residual is given, but the kernel has an "
        "epilogue of its own; apply them there");
  }
}

inline constexpr int release_never = -2;
inline constexpr int release_at_once = -1;

/// When the kernel lets the next one in the stream start: one of the two values above, or the
/// number of steps that are then left to load.
///
/// The next kernel's early loads gain time only if they come while memory would otherwise be idle.
/// But a kernel with few weights is over in the time that a launch takes, so it releases at once.
inline int release_point(const plan& chosen, bool can_release_late) {
  // Even without overlap, the GEMM's own second launch may start early, but the caller's next
  // kernel may not.
  if (chosen.launches() == 2) return release_at_once;
  if (chosen.overlap == overlap::none) return release_never;
  const bool preloads = chosen.overlap == overlap::weights;
  const problem& p = chosen.problem;
  if (!can_release_late || p.batch * p.n * p.k < (preloads ? 6'000'000 : 3'000'000))
    return release_at_once;
  return preloads ? 1 : 0;
}

}  // namespace tdm::gemm::detail::inline TDM_TARGET
#endif
