// Builds TMA's tensor maps on the host. The driver is reached through the runtime, not linked.
#pragma once

#include <cuda.h>
#include <cuda_runtime_api.h>

#include "tdm/error.hpp"
#include "tdm/fields.hpp"
#include "tdm/tensor.hpp"

namespace tdm::detail::inline for_hopper {

/// Why TMA cannot address this tensor; empty if it can.
template <class T, int Rank>
std::string tma_obstacle(const tensor<const T, Rank>& source) {
  const auto misalignment = reinterpret_cast<std::uintptr_t>(source.data) % 16;
  if (misalignment != 0) {
    return "the tensor starts " + std::to_string(misalignment) +
           " bytes past a multiple of 16; TMA needs 16-byte alignment";
  }
  for (int k = 0; k + 1 < Rank; ++k) {
    const std::int64_t bytes = source.pitch[k] * static_cast<std::int64_t>(sizeof(T));
    if (source.shape[k] > 1 && (bytes % 16 != 0 || bytes >= std::int64_t{1} << 40)) {
      return "pitch[" + std::to_string(k) + "] is " + std::to_string(bytes) +
             " bytes; TMA needs a multiple of 16 bytes, below 2^40";
    }
  }
  return {};
}

inline auto tensor_map_encoder() {
  static const auto encoder = [] {
    void* entry = nullptr;
    cudaDriverEntryPointQueryResult found{};
    const cudaError_t status = cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &entry,
                                                                12000, cudaEnableDefault, &found);
    if (status != cudaSuccess || entry == nullptr) {
      throw device_error(std::string("no CUDA driver with tensor maps: ") +
                         cudaGetErrorString(status));
    }
    return reinterpret_cast<decltype(&cuTensorMapEncodeTiled)>(entry);
  }();
  return encoder;
}

template <class T, int Rank>
CUtensorMap make_tensor_map(const tensor<const T, Rank>& source, const coordinates<Rank>& box,
                            int swizzle_bytes, bool read_once) {
  cuuint64_t shape[Rank];
  cuuint64_t pitch_bytes[Rank];
  cuuint32_t extents[Rank];
  cuuint32_t unit_steps[Rank];
  for (int k = 0; k < Rank; ++k) {
    const int reversed = Rank - 1 - k;
    shape[reversed] = source.shape[k];
    pitch_bytes[reversed] = source.shape[k] > 1 ? source.pitch[k] * sizeof(T) : 16;
    extents[reversed] = box[k];
    unit_steps[reversed] = 1;
  }
  constexpr CUtensorMapDataType types[] = {
      CU_TENSOR_MAP_DATA_TYPE_UINT8, CU_TENSOR_MAP_DATA_TYPE_UINT16, CU_TENSOR_MAP_DATA_TYPE_UINT32,
      CU_TENSOR_MAP_DATA_TYPE_UINT64};
  const CUtensorMapSwizzle swizzle = swizzle_bytes == 128  ? CU_TENSOR_MAP_SWIZZLE_128B
                                     : swizzle_bytes == 64 ? CU_TENSOR_MAP_SWIZZLE_64B
                                     : swizzle_bytes == 32 ? CU_TENSOR_MAP_SWIZZLE_32B
                                                           : CU_TENSOR_MAP_SWIZZLE_NONE;
  CUtensorMap map;
  const auto encode = [&] {
    return tensor_map_encoder()(
        &map, types[detail::log2(sizeof(T))], Rank, const_cast<T*>(source.data), shape,
        pitch_bytes + 1, extents, unit_steps, CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle,
        // A miss that fetches two lines hides latency; one is faster once memory is saturated.
        read_once ? CU_TENSOR_MAP_L2_PROMOTION_L2_128B : CU_TENSOR_MAP_L2_PROMOTION_L2_256B,
        CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  };
  CUresult status = encode();
  // A new thread has no context until it first uses the runtime. Choosing a device gives it one.
  if (int device = 0; status == CUDA_ERROR_INVALID_CONTEXT &&
                      cudaGetDevice(&device) == cudaSuccess &&
                      cudaSetDevice(device) == cudaSuccess) {
    status = encode();
  }
  if (status != CUDA_SUCCESS) {
    throw device_error("cuTensorMapEncodeTiled failed with status " + std::to_string(status));
  }
  return map;
}

}  // namespace tdm::detail::inline for_hopper
