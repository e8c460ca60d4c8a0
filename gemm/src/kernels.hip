// The kernels of the prebuilt formats in object number TDM_OBJECT.
#include "tdm/gemm/kernels.hpp"

#include "gemm/src/prebuilt.hpp"

namespace tdm::gemm::detail {
namespace {

template <std::size_t Index>
bool run_if_format(const call& what) {
  if constexpr (prebuilt_formats[Index].object != TDM_OBJECT) {
    return false;
  } else {
    constexpr input_format format = prebuilt_formats[Index].format;
    if (kernel_format(what.chosen.problem.inputs) != format) return false;
    constexpr input_layout other = other_layout(current_target, format);
    const standard_epilogue epilogue(what);
    what.chosen.problem.layout == other
        ? launch_format<format, other>(what, epilogue)
        : launch_format<format, input_layout::row_major>(what, epilogue);
    return true;
  }
}

}  // namespace

template <target Chip, int Object>
bool run_prebuilt(const call& what) {
  return [&]<std::size_t... Index>(std::index_sequence<Index...> /*all*/) {
    return (run_if_format<Index>(what) || ...);
  }(std::make_index_sequence<std::size(prebuilt_formats)>{});
}

template bool run_prebuilt<current_target, TDM_OBJECT>(const call&);

}  // namespace tdm::gemm::detail
