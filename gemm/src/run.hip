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

template <int... Index>
bool run_if_prebuilt(const call& what, std::integer_sequence<int, Index...> /*all*/) {
  return ((what.chosen.problem.inputs == detail::prebuilt_formats[Index].format &&
           (detail::run_prebuilt<current_target, Index>(what), true)) ||
          ...);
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
  constexpr int formats =
      arch::has_scaled_mma ? static_cast<int>(std::size(detail::prebuilt_formats)) : 2;
  if (!run_if_prebuilt(checked_call(chosen, data, scratch, stream),
                       std::make_integer_sequence<int, formats>{})) {
    throw invalid_argument(
        name_of(chosen.problem.inputs) +
        " has no prebuilt kernels; build them with run_as in tdm/gemm/kernels.hpp");
  }
}

template <target Chip>
void library<Chip>::quantise_on_device(const quantiser& how, const quantise_arguments& data,
                                       void* stream) {
  const std::int64_t blocks = detail::checked_blocks(how, data);
  const std::int64_t groups =
      integer::min<std::int64_t>(integer::ceil_div(blocks, quantise_kernel::threads), 65536);
  launch(quantise_kernel{how, data, blocks}, {groups, static_cast<stream_t>(stream)});
}

template struct library<current_target>;

}  // namespace tdm::gemm
