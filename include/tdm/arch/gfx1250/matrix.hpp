// WMMA, and the conversion to FP4. Always by builtin: LLVM pads for hazards that the chip does not
// interlock.
#pragma once

#include "tdm/arch/gfx1250/builtins.hpp"
#include "tdm/numeric.hpp"

namespace tdm::detail::arch {

using float8 = vector<float, 8>;
using int16 = vector<int, 16>;

#if defined(__gfx1250__)
template <class Halves>
concept is_f16_operand = requires(Halves h, float8 c) {
  __builtin_amdgcn_wmma_f32_16x16x32_f16(false, h, false, h, 0, c, false, false);
};
#endif

/// `a * b^T + c` for 16 x 32 operands. A lane's j-th 16 bytes come from byte `32 * j + 16 * (lane
/// / 16)` of row `lane % 16`. Its result v is that of row `8 * (lane / 16) + v` of a and row
/// `lane % 16` of b.
template <class T, class Half = _Float16>
TDM_DEVICE float8 wmma([[maybe_unused]] int8 a, [[maybe_unused]] int8 b,
                       [[maybe_unused]] float8 c) {
#if defined(__gfx1250__)
  using halves = vector<Half, 16>;
  if constexpr (__is_same(T, bf16)) {
    using operand = vector<__bf16, 16>;
    return __builtin_amdgcn_wmma_f32_16x16x32_bf16(false, __builtin_bit_cast(operand, a), false,
                                                   __builtin_bit_cast(operand, b), 0, c, false,
                                                   false);
  } else if constexpr (is_f16_operand<halves>) {
    return __builtin_amdgcn_wmma_f32_16x16x32_f16(false, __builtin_bit_cast(halves, a), false,
                                                  __builtin_bit_cast(halves, b), 0, c, false,
                                                  false);
  } else {
    static_assert(!__is_same(Half, __fp16), "tdm: this compiler's WMMA builtins are unknown");
    return wmma<T, __fp16>(a, b, c);
  }
#else
  trap();
#endif
}

/// The same for 16 x 128 operands with block scales, which come from lanes 0 to 15. The formats are
/// the instruction's own codes. A 32-bit `Scales` means blocks of 32, and a 64-bit one blocks
/// of 16.
template <int FormatA, int FormatB, int ScaleA, int ScaleB, class Scales>
TDM_DEVICE float8 scaled_wmma([[maybe_unused]] int16 a, Scales scales_a, [[maybe_unused]] int16 b,
                              Scales scales_b, [[maybe_unused]] float8 c) {
  // A scale in an SGPR or an inline constant has another meaning.
  asm("" : "+v"(scales_a), "+v"(scales_b));
  if constexpr (sizeof(Scales) == 4) {
    TDM_DETAIL_ON_GFX1250(return __builtin_amdgcn_wmma_scale_f32_16x16x128_f8f6f4(
        FormatA, a, FormatB, b, 0, c, 0, ScaleA, scales_a, 0, ScaleB, scales_b, false, false));
  } else {
    TDM_DETAIL_ON_GFX1250(return __builtin_amdgcn_wmma_scale16_f32_16x16x128_f8f6f4(
        FormatA, a, FormatB, b, 0, c, 0, ScaleA, scales_a, 0, ScaleB, scales_b, false, false));
  }
}

/// Eight finite values to FP4: to nearest, ties to even, saturating.
TDM_DEVICE int to_fp4x8([[maybe_unused]] float8 values) {
  TDM_DETAIL_ON_GFX1250(
      return static_cast<int>(__builtin_amdgcn_cvt_scalef32_pk8_fp4_f32(values, 1.0F)));
}

/// The same value, which the optimiser can no longer take apart.
TDM_DEVICE unsigned opaque(unsigned value) {
  asm("" : "+v"(value));
  return value;
}

/// Makes the compiler wait here for a fragment, and so for all that were read before it. It would
/// otherwise wait for each in turn.
TDM_DEVICE void await([[maybe_unused]] int8 fragment) {
  TDM_DETAIL_ON_GFX1250(asm volatile("" ::"v"(fragment)));
}

/// The scheduler moves nothing across this.
TDM_DEVICE void schedule_barrier() { __builtin_amdgcn_sched_barrier(0); }

}  // namespace tdm::detail::arch
