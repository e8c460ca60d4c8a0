// The kernels of prebuilt format number TDM_FORMAT.
#include "tdm/gemm/kernels.hpp"

#include "gemm/src/prebuilt.hpp"

namespace tdm::gemm::detail {

template <int Index>
void run_prebuilt(const plan& chosen, const arguments& data, workspace scratch, void* stream) {
  constexpr input_format format = prebuilt_formats[Index].format;
  if constexpr (format.scaled()) {
    if (chosen.problem.layout == input_layout::preshuffled) {
      run_as<format, input_layout::preshuffled>(chosen, data, scratch, stream);
      return;
    }
  }
  run_as<format>(chosen, data, scratch, stream);
}

template void run_prebuilt<TDM_FORMAT>(const plan&, const arguments&, workspace, void*);

}  // namespace tdm::gemm::detail
