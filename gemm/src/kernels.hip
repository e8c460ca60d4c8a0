// The kernels of prebuilt format number TDM_FORMAT.
#include "tdm/gemm/kernels.hpp"

#include "gemm/src/prebuilt.hpp"

namespace tdm::gemm::detail {

template <target Chip, int Index>
void run_prebuilt(const call& what) {
  constexpr input_format format = prebuilt_formats[Index].format;
  constexpr input_layout other = format.scaled() ? input_layout::preshuffled : input_layout::kn;
  const standard_epilogue epilogue(what);
  what.chosen.problem.layout == other
      ? launch_format<format, other>(what, epilogue)
      : launch_format<format, input_layout::row_major>(what, epilogue);
}

template void run_prebuilt<current_target, TDM_FORMAT>(const call&);

}  // namespace tdm::gemm::detail
