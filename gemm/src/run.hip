// The library's entry points, and the kernels that all formats share.
#include "gemm/src/prebuilt.hpp"
#include "tdm/gemm/reducer/workspace.hpp"

namespace tdm::gemm {
namespace {

struct quantise_kernel {
  static constexpr int waves = 4;
  static constexpr std::int64_t threads = std::int64_t{waves} * wave_size;
  struct storage {};

  TDM_DEVICE void operator()(storage& /*lds*/, grid_place place) const {
    for (std::int64_t block = place.index * threads + thread_id(); block < blocks;
         block += place.count * threads) {
      detail::quantise_block(how, data, block);
    }
  }

  quantiser how;
  quantise_arguments data;
  std::int64_t blocks;
};

/// A wave for each block, since an activation's quantiser stands between two GEMMs.
struct quantise_fp8_kernel {
  static constexpr int waves = 4;
  struct storage {};

  TDM_DEVICE void operator()(storage& /*lds*/, grid_place place) const {
    for (std::int64_t block = place.index * waves + wave_id(); block < blocks;
         block += std::int64_t{place.count} * waves) {
      detail::quantise_fp8_block(
          how, data, block, lane_id(), wave_size, [](std::uint32_t own) TDM_INLINE {
            return wave_reduce(
                own, [](std::uint32_t x, std::uint32_t y) TDM_INLINE { return x > y ? x : y; });
          });
    }
  }

  quantiser how;
  quantise_arguments data;
  std::int64_t blocks;
};

/// Without all formats, the library holds only the first object of kernels.hip.
constexpr bool all_formats = TDM_ALL_FORMATS != 0;

[[maybe_unused]] invalid_argument left_out(const std::string& what) {
  return invalid_argument("this build has only the bf16 GEMM; for " + what +
                          ", configure it with -DTDM_ALL_FORMATS=ON");
}

template <int... Object>
bool run_if_prebuilt(const call& what, std::integer_sequence<int, Object...> /*all*/) {
  return (detail::run_prebuilt<current_target, Object>(what) || ...);
}

}  // namespace

void detail::sum_partials(const call& what, const standard_epilogue& epilogue) {
  sum_partials<standard_epilogue>(what, epilogue);
}

template <target Chip>
device_model library<Chip>::current_device() {
  require_supported_device();
  require_safe_compiler();
  const device_properties& device = tdm::current_device();
  return {Chip, device.compute_units, device.clusters};
}

template <target Chip>
void library<Chip>::run(const plan& chosen, const arguments& data, workspace scratch,
                        void* stream) {
  constexpr std::make_integer_sequence<int, all_formats ? detail::prebuilt_objects : 1> objects;
  if (run_if_prebuilt(checked_call(chosen, data, scratch, stream), objects)) return;
  if constexpr (!all_formats) throw left_out(name_of(chosen.problem.inputs));
  throw invalid_argument(
      name_of(chosen.problem.inputs) +
      " has no prebuilt kernels; build them with run_as in tdm/gemm/kernels.hpp");
}

template <target Chip>
void library<Chip>::quantise_on_device(const quantiser& how, const quantise_arguments& data,
                                       void* stream) {
  const std::int64_t blocks = detail::checked_blocks(how, data);
  if (how.scale == scale_format::f32) {
    const std::int64_t groups = integer::ceil_div(blocks, quantise_fp8_kernel::waves);
    launch(quantise_fp8_kernel{how, data, blocks},
           {integer::min<std::int64_t>(groups, 65536), static_cast<stream_t>(stream),
            overlap::launch});
    return;
  }
  const std::int64_t groups =
      integer::min<std::int64_t>(integer::ceil_div(blocks, quantise_kernel::threads), 65536);
  launch(quantise_kernel{how, data, blocks}, {groups, static_cast<stream_t>(stream)});
}

template <target Chip>
void experts_library<Chip>::run(const experts_plan& chosen, const arguments& data,
                                const routing& routes, workspace scratch, void* stream) {
  if (chosen.problem.tokens == 0) return;
  const call what = checked_call(chosen, data, routes, scratch, stream);
  if constexpr (!all_formats) {
    throw left_out("experts");
  } else if (!detail::run_prebuilt_experts<Chip, 0>(what) &&
             !detail::run_prebuilt_experts<Chip, 1>(what)) {
    throw invalid_argument("the plan was made for another device; make it with current_device()");
  }
}

template struct library<current_target>;
template struct experts_library<current_target>;

}  // namespace tdm::gemm
