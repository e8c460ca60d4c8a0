// The `kernel` that a `kernel_spec` names.
#pragma once

#include "tdm/gemm/detail/kernel_spec.hpp"
#include "tdm/gemm/parts.hpp"
#include "tdm/gemm/reducer/experts.hpp"

namespace tdm::gemm::detail::inline TDM_TARGET {

template <tiling T>
using shape_of = tile_shape<T.m, T.n, T.k, T.waves_m, T.waves_n, T.producers, T.stages>;

// Each of these functions is never called. It returns the type of one part.

template <kernel_spec S>
auto choose_inputs_without_norm() {
  constexpr input_format f = S.format;
  using tile = shape_of<S.tile>;
  using alignment = std::conditional_t<S.any_alignment, any_alignment, assume_aligned>;
  constexpr bool gathers = S.reducer == reducer_kind::experts;
  constexpr bool multicasts = S.reducer == reducer_kind::workspace && S.cluster_size != 1;
  constexpr bool shuffled = S.layout == input_layout::preshuffled;
  constexpr bool repacked = S.layout == input_layout::repacked;
  if constexpr (!f.scaled()) {
    return std::type_identity<dense_inputs<type_of<f.a>, tile, S.layout == input_layout::kn,
                                           multicasts, alignment, gathers, S.paired>>{};
  } else if constexpr (is_for_prefill(current_target, f, S.tile) && f.weights_only()) {
    return std::type_identity<narrow_prefill_inputs<f, tile, repacked, gathers, S.paired>>{};
  } else if constexpr (is_for_prefill(current_target, f, S.tile)) {
    return std::type_identity<fp8_block_inputs<tile, S.paired>>{};
  } else if constexpr (is_narrow(f)) {
    return std::type_identity<narrow_inputs<f, tile, repacked, alignment, gathers, S.paired>>{};
  } else if constexpr (f.quantise_a) {
    return std::type_identity<quantising_inputs<f.b, f.b_scale, tile, shuffled, multicasts>>{};
  } else {
    return std::type_identity<
        block_scaled_inputs<f.a, f.b, f.a_scale, f.b_scale, f.block, tile, shuffled, multicasts>>{};
  }
}

template <kernel_spec S>
auto choose_inputs() {
  using inputs = typename decltype(choose_inputs_without_norm<S>())::type;
  if constexpr (S.norm.rows == 0) {
    return std::type_identity<inputs>{};
  } else {
    return std::type_identity<normalising_inputs<inputs, S.norm.rows, S.norm.depth>>{};
  }
}

template <kernel_spec S>
auto choose_schedule() {
  if constexpr (S.reducer == reducer_kind::experts) {
    return std::type_identity<grouped_schedule>{};
  } else if constexpr (S.reducer == reducer_kind::cluster) {
    return std::type_identity<plain_schedule<>>{};
  } else {
    // With scales a kernel has more than two windows, and the state for a further tile no longer
    // fits in the scalar registers. So of those kernels, only Hopper's for prefill are persistent.
    constexpr bool can_persist =
        !S.format.scaled() || is_for_prefill(current_target, S.format, S.tile);
    return std::type_identity<tiled_schedule<can_persist && S.parts == 1, S.cluster_size>>{};
  }
}

template <kernel_spec S>
auto choose_reducer() {
  constexpr bool writes_only_c = S.stores == store_kind::plain || S.stores == store_kind::epilogue;
  if constexpr (S.reducer == reducer_kind::experts) {
    return std::type_identity<basic_experts_reduce<!writes_only_c>>{};
  } else if constexpr (S.reducer == reducer_kind::cluster) {
    return std::type_identity<cluster_reduce<S.cluster_size>>{};
  } else if constexpr (writes_only_c) {
    return std::type_identity<no_reduce>{};
  } else {
    return std::type_identity<workspace_reduce>{};
  }
}

template <kernel_spec S>
auto choose_stores() {
  if constexpr (S.stores == store_kind::any) {
    return std::type_identity<any_stores>{};
  } else if constexpr (S.stores == store_kind::partials) {
    return std::type_identity<partial_stores<type_of<S.stored_type>>>{};
  } else {
    // Unrolled over a large tile, a transcendental function would overflow the instruction cache.
    constexpr int sums_in_lane =
        S.tile.m * S.tile.n / (S.tile.waves_m * S.tile.waves_n * wave_size);
    constexpr bool is_short =
        S.epilogue.function <= activation::relu || S.epilogue.function == activation::relu2;
    return std::type_identity<
        vector_stores<type_of<S.stored_type>, is_short || sums_in_lane <= 64, S.has_factors>>{};
  }
}

template <kernel_spec S, class Epilogue>
using kernel_of = kernel<typename decltype(choose_inputs<S>())::type,
                         typename decltype(choose_schedule<S>())::type,
                         typename decltype(choose_reducer<S>())::type, Epilogue,
                         typename decltype(choose_stores<S>())::type>;

/// `Make(call, functor)` gives the epilogue for one weight.
template <kernel_spec S, auto Make>
const compiled_kernel* compiled() {
  using one = kernel_of<S, decltype(Make(std::declval<const call&>(), nullptr))>;
  using whole = std::conditional_t<S.parts == 1, one, side_by_side<one, S.parts>>;
  const launcher launch = [](const call* parts, const void* functor) {
    if constexpr (S.parts == 1) {
      one::launch(*parts, Make(*parts, functor));
    } else {
      whole::launch({parts, parts + S.parts},
                    [&](const call& what) { return Make(what, functor); });
    }
  };
  // NOLINTNEXTLINE(bugprone-dynamic-static-initializers): only the host runs this.
  static const compiled_kernel functions{launch, scratch_bytes<whole>};
  return &functions;
}

template <kernel_spec S>
auto own_epilogue([[maybe_unused]] const call& what, const void* /*functor*/) {
  if constexpr (S.stores == store_kind::plain) {
    return no_epilogue{};
  } else if constexpr (S.stores == store_kind::epilogue) {
    return fixed_epilogue<S.epilogue>(what);
  } else {
    return standard_epilogue(what);
  }
}

/// The functor's bytes may lie at any address.
template <class Epilogue>
Epilogue users_epilogue(const call& /*what*/, const void* functor) {
  struct bytes {
    unsigned char at[sizeof(Epilogue)];
  };
  return __builtin_bit_cast(Epilogue, *static_cast<const bytes*>(functor));
}

/// The kernel with the GEMM's own epilogue.
template <kernel_spec S>
const compiled_kernel* bundled() {
  return compiled<S, own_epilogue<S>>();
}

/// The kernel with an epilogue of the user's.
template <kernel_spec S, class Epilogue>
const compiled_kernel* with_functor() {
  return compiled<S, users_epilogue<Epilogue>>();
}

}  // namespace tdm::gemm::detail::inline TDM_TARGET
