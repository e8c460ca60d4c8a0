// The formats whose kernels the library holds.
#pragma once

#include "tdm/gemm/call.hpp"

namespace tdm::gemm::detail {

/// gemm/CMakeLists.txt compiles kernels.hip once for each object, so that they build in parallel.
inline constexpr int prebuilt_objects = 6;

struct prebuilt_format {
  input_format format;  ///< A `kernel_format`.
  int object;
};

/// FP8 weights whose scales change every `block` elements of K, or less often.
constexpr input_format with_fp8_weights(const input_format& activations, int block) {
  input_format format = with_weights(activations, weight_format::fp8_block);
  format.block = block;
  return format;
}

inline constexpr prebuilt_format prebuilt_formats[] = {
    {formats::bf16, 0},
    {formats::f16, 1},
    {formats::mxfp8, 2},
    {formats::mxfp4, 2},
    {formats::mxfp8_mxfp4, 2},
    {formats::nvfp4, 3},
    {formats::bf16_mxfp4, 3},
    {with_fp8_weights(formats::bf16, 128), 4},
    {with_fp8_weights(formats::bf16, 32), 4},
    {with_weights(formats::bf16, weight_format::mxfp4), 4},
    {with_weights(formats::bf16, weight_format::nvfp4), 4},
    {formats::fp8_block, 5},
    {with_fp8_weights(formats::f16, 128), 5},
    {with_fp8_weights(formats::f16, 32), 5},
    {with_weights(formats::f16, weight_format::mxfp4), 5},
    {with_weights(formats::f16, weight_format::nvfp4), 5}};

/// Returns whether the object has the plan's format.
template <target Chip, int Object>
bool run_prebuilt(const call& what);

/// The same for the two objects of experts.hip.
template <target Chip, int Object>
bool run_prebuilt_experts(const call& what);

}  // namespace tdm::gemm::detail
