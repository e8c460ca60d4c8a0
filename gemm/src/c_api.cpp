// The C interface, and the C++ calls of plain C++, for the target that TDM_GEMM_CHIP names.
#include <cstring>

#include "tdm/gemm/gemm.h"
#include "tdm/gemm/gemm.hpp"

using namespace tdm::gemm;
using tdm::require_range;

using own_library = library<tdm::target::TDM_GEMM_CHIP>;

device_model tdm::gemm::current_device() { return own_library::current_device(); }

void tdm::gemm::run(const plan& chosen, const arguments& data, workspace scratch, void* stream) {
  own_library::run(chosen, data, scratch, stream);
}

void tdm::gemm::quantise_on_device(const quantiser& how, const quantise_arguments& data,
                                   void* stream) {
  own_library::quantise_on_device(how, data, stream);
}

struct tdm_gemm_library {
  decltype(&own_library::current_device) current_device;
  decltype(&own_library::run) run;
};

const tdm_gemm_library* TDM_GEMM_LIBRARY() {
  static constexpr tdm_gemm_library calls{own_library::current_device, own_library::run};
  return &calls;
}

struct tdm_gemm_plan {
  const tdm_gemm_library* library;
  plan chosen;
  std::string description;
};

namespace {

thread_local std::string last_error;

template <class Body>
tdm_status guarded(Body body) {
  try {
    body();
    return TDM_OK;
  } catch (const std::exception& failure) {
    last_error = failure.what();
    return dynamic_cast<const tdm::invalid_argument*>(&failure) != nullptr ? TDM_INVALID_ARGUMENT
                                                                           : TDM_DEVICE_ERROR;
  }
}

/// A structure from an older header is shorter. The fields that it lacks are zero.
template <class Structure>
Structure completed(const Structure* given, const std::string& name) {
  if (given == nullptr) throw tdm::invalid_argument(name + " is null");
  require_range(name + ".size", given->size, 2 * sizeof(std::size_t), sizeof(Structure));
  Structure whole{};
  std::memcpy(&whole, given, given->size);
  return whole;
}

std::int64_t or_dense(std::int64_t pitch) { return pitch == 0 ? dense : pitch; }

matrix<const void> converted(const tdm_matrix& m) {
  return {m.data, or_dense(m.pitch), m.shared != 0 ? 0 : or_dense(m.batch_pitch)};
}

options options_of(const tdm_gemm_problem& p) {
  require_range("reduce", p.reduce, TDM_REDUCE_ANY, TDM_REDUCE_FUSED);
  require_range("multicast", p.multicast, TDM_MULTICAST_ANY, TDM_MULTICAST_ON);
  require_range("overlap", p.overlap, TDM_OVERLAP_LAUNCH, TDM_OVERLAP_WEIGHTS);
  constexpr tdm::overlap overlaps[] = {tdm::overlap::launch, tdm::overlap::none,
                                       tdm::overlap::weights};
  options how{.split_k = p.split_k,
              .batch_invariant = p.batch_invariant != 0,
              .clusters = p.no_clusters == 0,
              .partials = p.bf16_partials != 0 ? data_type::bf16 : data_type::f32,
              .overlap = overlaps[p.overlap]};
  if (p.reduce != TDM_REDUCE_ANY)
    how.reduce = p.reduce == TDM_REDUCE_FUSED ? reduction::fused : reduction::workspace;
  if (p.multicast != TDM_MULTICAST_ANY) how.multicast = p.multicast == TDM_MULTICAST_ON;
  return how;
}

}  // namespace

tdm_status tdm_gemm_plan_create(const tdm_gemm_problem* problem, tdm_gemm_plan** plan) {
  return guarded([&] {
    if (plan == nullptr) throw tdm::invalid_argument("plan is null");
    *plan = nullptr;
    const tdm_gemm_problem p = completed(problem, "problem");
    require_range("output", p.output, TDM_BF16, TDM_F32);
    require_range("gate", p.gate, TDM_GATE_NONE, TDM_GATE_INTERLEAVED);
    if (p.preshuffled != 0 && p.b_is_kn != 0)
      throw tdm::invalid_argument("preshuffled and b_is_kn are both set; B has one layout");
    const tdm_gemm_library* const calls = p.library != nullptr ? p.library : TDM_GEMM_LIBRARY();
    const auto chosen = make_plan(
        {p.m, p.n, p.k, p.batch == 0 ? 1 : p.batch,
         format_named(p.format != nullptr ? p.format : "bf16"), static_cast<data_type>(p.output),
         p.preshuffled != 0 ? input_layout::preshuffled
         : p.b_is_kn != 0   ? input_layout::kn
                            : input_layout::row_major,
         static_cast<gating>(p.gate)},
        calls->current_device(), options_of(p));
    *plan = new tdm_gemm_plan{calls, chosen, describe(chosen)};
  });
}

void tdm_gemm_plan_destroy(tdm_gemm_plan* plan) { delete plan; }
size_t tdm_gemm_workspace_size(const tdm_gemm_plan* plan) {
  return plan != nullptr ? plan->chosen.workspace_bytes : 0;
}
const char* tdm_gemm_plan_description(const tdm_gemm_plan* plan) {
  return plan != nullptr ? plan->description.c_str() : "";
}
const char* tdm_last_error() { return last_error.c_str(); }

tdm_status tdm_gemm_run(const tdm_gemm_plan* plan, const tdm_gemm_arguments* arguments,
                        void* workspace, size_t workspace_size, void* stream) {
  return guarded([&] {
    if (plan == nullptr) throw tdm::invalid_argument("plan is null");
    const tdm_gemm_arguments a = completed(arguments, "arguments");
    require_range("scale_rule", a.scale_rule, TDM_SCALE_ROUND_UP, TDM_SCALE_EVEN);
    constexpr scale_rule rules[] = {scale_rule::round_up, scale_rule::ocp, scale_rule::even};
    const data_type bias_type =
        a.bias_has_output_type != 0 ? plan->chosen.problem.output : data_type::f32;
    require_range("activation", a.activation, TDM_ACTIVATION_NONE, TDM_ACTIVATION_GPT_OSS);
    plan->library->run(plan->chosen,
                       {converted(a.a),
                        converted(a.b),
                        {a.c, or_dense(a.c_pitch), or_dense(a.c_batch_pitch)},
                        {a.bias, bias_type, a.bias_batch_pitch},
                        converted(a.a_scales),
                        converted(a.b_scales),
                        a.a_factor,
                        a.b_factor,
                        {rules[a.scale_rule],
                         a.ties_away_from_zero != 0 ? tie_rule::away_from_zero : tie_rule::to_even},
                        a.has_alpha != 0 ? a.alpha : 1,
                        static_cast<activation>(a.activation),
                        converted(a.residual)},
                       {workspace, workspace_size}, stream);
  });
}
