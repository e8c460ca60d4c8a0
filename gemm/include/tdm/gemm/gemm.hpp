// Runs a planned GEMM. Link tdm::gemm; this header needs no GPU compiler.
#pragma once

#include <span>

#include "tdm/arch/traits.hpp"
#include "tdm/gemm/plan.hpp"
#include "tdm/gemm/quantise.hpp"

namespace tdm::gemm {

/// The default for a pitch. It means that the matrix has no gaps.
inline constexpr std::int64_t dense = -1;

/// Row-major device memory. Pitches count elements, but bytes for those of 6 and 4 bits.
/// An input whose `batch_pitch` is 0 is shared by all batches.
template <class Void>
struct matrix {
  Void* data = nullptr;
  std::int64_t pitch = dense;
  std::int64_t batch_pitch = dense;
};

struct bias_vector {
  const void* data = nullptr;  ///< N values, or null for none.
  data_type type = data_type::f32;
  std::int64_t batch_pitch = 0;
};

/// With `problem::norm`, each row of A is replaced by `a / sqrt(mean(a^2) + eps) * gain`, which is
/// computed in f32 and rounded once to A's type. A itself does not change.
struct rms_norm {
  const void* gain = nullptr;       ///< K values.
  data_type type = data_type::f32;  ///< Only a gain of A's type can be fused; see `fuses_norm`.
  float eps = 1e-6F;
};

/// With `gating::separate`: the gate's weights. Each has the type and the pitches of the same
/// member of `arguments`, which is then the up projection's, and is given only if that one is.
struct gate_weights {
  const void* b = nullptr;
  const void* b_scales = nullptr;
  const void* bias = nullptr;
};

/// One of several weights, and its result. The members mean what they do in `arguments`.
struct weight_part {
  matrix<const void> b{};
  matrix<void> c{};
  bias_vector bias{};
  matrix<const void> b_scales{};
  const float* b_factor = nullptr;
};

/// The device memory of one call, and what happens to each sum:
/// `C = activation(alpha * A * B^T + bias) + residual`, in f32 and rounded once. C and the
/// workspace may share no byte with each other or with an input, except that the residual may be C
/// itself.
struct arguments {
  matrix<const void> a{};
  matrix<const void> b{};
  matrix<void> c{};
  bias_vector bias{};
  matrix<const void> a_scales{};
  matrix<const void> b_scales{};
  /// NVFP4's per-tensor factors, in device memory; null is 1. They multiply the sum in f32, before
  /// the bias.
  const float* a_factor = nullptr;
  const float* b_factor = nullptr;
  gemm::rounding rounding{};  ///< For `input_format::quantise_a`.
  float alpha = 1;
  gemm::activation activation = gemm::activation::none;
  /// Of C's shape and type, or null for none. It may be C itself; a pitch of 0 repeats one row.
  matrix<const void> residual{};
  /// 1 if each batch has a `b_factor` of its own, as experts have.
  std::int64_t b_factor_batch_pitch = 0;
  /// With a gate: the factor of those rows of B that are gates, where it differs from `b_factor`.
  /// It has the same batch pitch.
  const float* b_gate_factor = nullptr;
  /// With a gate: C is `activation(min(gate, limit)) * clamp(value, -limit, limit)`.
  std::optional<float> limit{};
  rms_norm norm{};
  gate_weights gate{};
  /// One for each of `problem::parts`. `b`, `c`, `bias`, `b_scales` and `b_factor` are then left
  /// out, and there is no residual.
  std::span<const weight_part> parts{};
  /// There is no C, since the kernel has an epilogue that stores its results itself.
  bool without_c = false;
};

/// Device memory that the caller owns, aligned to 16 bytes. Its contents never matter. Calls that
/// may run at the same time need one each.
struct workspace {
  void* data = nullptr;
  std::size_t bytes = 0;
};

/// The calls of one target's library. A program that links both libraries can name each from plain
/// C++: `library<target::hopper>::run(...)`. The free functions below describe them.
template <target Chip>
struct __attribute__((visibility("default"))) library {
  TDM_GEMM_API static device_model current_device();
  TDM_GEMM_API static void load(const plan& chosen, const arguments& like, workspace scratch = {});
  TDM_GEMM_API static void run(const plan& chosen, const arguments& data, workspace scratch = {},
                               void* stream = nullptr);
  TDM_GEMM_API static void quantise_on_device(const quantiser& how, const quantise_arguments& data,
                                              void* stream = nullptr);
};

#if !TDM_GPU_COMPILER
// In plain C++ these are the calls of the library that is linked, or of the first of two.

/// The calling thread's device. Throws `invalid_argument` if the kernels cannot run on it. A plan
/// that is made for it has its kernels loaded, from a pack, the cache or the compiler.
TDM_GEMM_API device_model current_device();

/// Loads the kernel that holds only the code for calls like this one: with the same steps in the
/// epilogue, and the same alignment. `run` then takes it for all such calls; it is faster than the
/// plan's general kernel, and gives the same bits. Nothing is launched, and no memory is read.
/// Throws what `run` would.
TDM_GEMM_API void load(const plan& chosen, const arguments& like, workspace scratch = {});

/// Queues the GEMM on a `hipStream_t` or `cudaStream_t`. It neither allocates on the device nor
/// synchronises, so a graph can capture it. Throws `invalid_argument` before anything is launched,
/// or `device_error`.
TDM_GEMM_API void run(const plan& chosen, const arguments& data, workspace scratch = {},
                      void* stream = nullptr);

/// Queues `quantise` for device memory. It gives the same bytes as on the host.
TDM_GEMM_API void quantise_on_device(const quantiser& how, const quantise_arguments& data,
                                     void* stream = nullptr);
#else
// Under a GPU compiler they are those of that compiler's target.
inline namespace TDM_TARGET {

inline device_model current_device() { return library<current_target>::current_device(); }

inline void load(const plan& chosen, const arguments& like, workspace scratch = {}) {
  library<current_target>::load(chosen, like, scratch);
}

inline void run(const plan& chosen, const arguments& data, workspace scratch = {},
                void* stream = nullptr) {
  library<current_target>::run(chosen, data, scratch, stream);
}

inline void quantise_on_device(const quantiser& how, const quantise_arguments& data,
                               void* stream = nullptr) {
  library<current_target>::quantise_on_device(how, data, stream);
}

}  // namespace TDM_TARGET
#endif

}  // namespace tdm::gemm
