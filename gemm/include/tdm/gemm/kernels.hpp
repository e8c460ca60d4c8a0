// Instantiates the GEMM for a format that has no prebuilt kernels. Needs a GPU compiler.
#pragma once

#include "tdm/config.hpp"

#if TDM_HIP || TDM_CUDA
#include "tdm/gemm/detail/launch.hpp"
#include "tdm/gemm/detail/plain_inputs.hpp"
#if TDM_HIP
#include "tdm/gemm/detail/scaled_inputs.hpp"
#endif

namespace tdm::gemm {
namespace detail {

template <input_format F>
using plain_element = std::conditional_t<F.a == element_format::f16, f16, bf16>;

template <input_format F, input_layout Layout>
auto policy_for() {
  constexpr format_rule broken = broken_rule(F);
  static_assert(broken != format_rule::plain, TDM_GEMM_RULE_PLAIN);
  static_assert(broken != format_rule::block, TDM_GEMM_RULE_BLOCK);
  static_assert(broken != format_rule::fp4_scale, TDM_GEMM_RULE_FP4_SCALE);
  static_assert(broken != format_rule::same_scale, TDM_GEMM_RULE_SAME_SCALE);
  static_assert(broken != format_rule::quantise, TDM_GEMM_RULE_QUANTISE);
  static_assert(TDM_HIP || !F.scaled(),
                "tdm::gemm: Hopper has no block-scaled matrix instruction; use bf16 or f16 there");
  if constexpr (broken != format_rule::none || !F.scaled()) {
    return plain<plain_element<F>, tdm::detail::always_mapped>{};
#if TDM_HIP
  } else if constexpr (F.quantise_a) {
    return quantising<F.b, F.b_scale, Layout>{};
  } else {
    return block_scaled<F.a, F.b, F.a_scale, F.b_scale, F.block, Layout>{};
#endif
  }
}

}  // namespace detail

/// `run`, with the kernels of every tile and pipeline of `Format` built into the calling file.
template <input_format Format, input_layout Layout = input_layout::row_major>
void run_as(const plan& chosen, const arguments& data, workspace scratch = {},
            void* stream = nullptr) {
  using inputs = decltype(detail::policy_for<Format, Layout>());
  if (chosen.problem.inputs != Format || chosen.problem.layout != Layout) {
    throw invalid_argument("the plan is for " + name_of(chosen.problem.inputs) +
                           " and these kernels for " + name_of(Format) +
                           "; the two, and their layouts, must agree");
  }
  if constexpr (broken_rule(Format) == format_rule::none) {
    constexpr int tiles =
        static_cast<int>(detail::tiles_for(current_target, Format.scaled()).size());
    const detail::call what = detail::prepare(chosen, data, scratch, stream);
#if TDM_CUDA
    using element = detail::plain_element<Format>;
    if (!detail::tma_can_address<element>(what.stored))
      return detail::launch_unaligned<detail::plain<element, any_alignment>>(what);
#endif
    detail::launch_from_catalogue<inputs, Format.scaled()>(
        what, std::make_integer_sequence<int, tiles>{});
  }
}

}  // namespace tdm::gemm
#endif
