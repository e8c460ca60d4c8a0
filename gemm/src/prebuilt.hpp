// The formats whose kernels the library holds.
#pragma once

#include "tdm/gemm/call.hpp"

namespace tdm::gemm::detail {

struct named_format {
  std::string_view name;
  input_format format;
};

/// gemm/CMakeLists.txt compiles kernels.hip once for each of these, by its place here.
inline constexpr named_format prebuilt_formats[] = {{"bf16", formats::bf16},
                                                    {"f16", formats::f16},
                                                    {"mxfp8", formats::mxfp8},
                                                    {"mxfp4", formats::mxfp4},
                                                    {"nvfp4", formats::nvfp4},
                                                    {"mxfp8_mxfp4", formats::mxfp8_mxfp4},
                                                    {"bf16_mxfp4", formats::bf16_mxfp4}};

template <target Chip, int Index>
void run_prebuilt(const call& what);

}  // namespace tdm::gemm::detail
