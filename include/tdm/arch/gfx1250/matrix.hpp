// WMMA, and how its operands come from LDS. Always by builtin: LLVM pads for hazards that the chip
// does not interlock.
//
// A block is 16 rows of 32 bytes, and four registers in each lane. Lane l holds 16 bytes of row
// `l % 16`, from byte `16 * (l / 16)` on.
#pragma once

#include "tdm/arch/gfx1250/builtins.hpp"
#include "tdm/minifloat.hpp"

namespace tdm::arch::detail::inline for_gfx1250 {

/// The distance between lanes that hold neighbouring rows, and neighbouring runs of one row.
inline constexpr int row_lane_stride = 1;
inline constexpr int column_lane_stride = 16;

/// How many neighbouring elements of this width the matrix unit wants in one lane.
TDM_HOST_DEVICE constexpr int native_run(int bits) { return bits >= 16 ? 8 : bits == 8 ? 16 : 32; }

using block = vector<std::uint32_t, 4>;

/// Each lane gives the address of its own 16 bytes.
TDM_DEVICE block load_block(const unsigned char* place) {
  return *reinterpret_cast<const block*>(place);
}

/// The reverse of `load_block`.
TDM_DEVICE void store_block(unsigned char* place, block words) {
  *reinterpret_cast<block*>(place) = words;
}

/// Only Hopper defines this.
__device__ void store_block_transposed(unsigned char* place, block words);

/// Each group of eight lanes gives eight rows of eight 16-bit elements, and gets their columns.
TDM_DEVICE block load_block_transposed([[maybe_unused]] const unsigned char* place) {
  TDM_DETAIL_ON_GFX1250(return __builtin_bit_cast(
      block, __builtin_amdgcn_ds_load_tr16_b128_v8i16((lds_pointer<vector<short, 8>>)place)));
}

/// Transposes a 2 x 2 block that lies across lanes l and `l ^ Mask`: the lower lane's `second`
/// changes places with the upper lane's `first`.
template <int Mask>
TDM_DEVICE void swap_across_lanes([[maybe_unused]] std::uint32_t& first,
                                  [[maybe_unused]] std::uint32_t& second) {
  static_assert(Mask == 8 || Mask == 16);
  if constexpr (Mask == 16) {
    TDM_DETAIL_ON_GFX1250(const auto both =
                              __builtin_amdgcn_permlane16_swap(first, second, false, false);
                          first = both[0]; second = both[1]);
  } else {
    [[maybe_unused]] constexpr int xor_8 = 0x168;
    TDM_DETAIL_ON_GFX1250(
        const std::uint32_t old = first;
        first = __builtin_amdgcn_update_dpp(first, second, xor_8, 0xf, 0xc, false);
        second = __builtin_amdgcn_update_dpp(second, old, xor_8, 0xf, 0x3, false));
  }
}

#if TDM_GFX1250
template <class Halves>
concept is_f16_operand = requires(Halves h, vector<float, 8> c) {
  __builtin_amdgcn_wmma_f32_16x16x32_f16(false, h, false, h, 0, c, false, false);
};
#endif

/// `c + a * b^T`, for 16 x 16 sums and two blocks of each operand. B is the instruction's first
/// operand, so that a lane holds eight neighbouring columns of one row.
template <class A, class B, class Sum, class Half = _Float16>
TDM_DEVICE vector<Sum, 8> mma([[maybe_unused]] vector<std::uint32_t, 8> a,
                              [[maybe_unused]] vector<std::uint32_t, 8> b,
                              [[maybe_unused]] vector<Sum, 8> c) {
#if TDM_GFX1250
  using halves = vector<Half, 16>;
  using words = vector<int, 8>;
  [[maybe_unused]] const auto first = __builtin_bit_cast(words, b);
  [[maybe_unused]] const auto second = __builtin_bit_cast(words, a);
  constexpr bool e4m3_first = std::is_same_v<B, fp8_e4m3>;
  constexpr bool e4m3_second = std::is_same_v<A, fp8_e4m3>;
  if constexpr (std::is_same_v<A, bf16>) {
    using operand = vector<__bf16, 16>;
    return __builtin_amdgcn_wmma_f32_16x16x32_bf16(false, __builtin_bit_cast(operand, b), false,
                                                   __builtin_bit_cast(operand, a), 0, c, false,
                                                   false);
  } else if constexpr (std::is_same_v<A, f16> && is_f16_operand<halves>) {
    return __builtin_amdgcn_wmma_f32_16x16x32_f16(false, __builtin_bit_cast(halves, b), false,
                                                  __builtin_bit_cast(halves, a), 0, c, false,
                                                  false);
  } else if constexpr (std::is_same_v<A, f16>) {
    static_assert(!std::is_same_v<Half, __fp16>, "tdm: this compiler's WMMA builtins are unknown");
    return mma<A, B, Sum, __fp16>(a, b, c);
  } else if constexpr (std::is_integral_v<A>) {
    return __builtin_bit_cast(
        vector<Sum, 8>,
        __builtin_amdgcn_wmma_i32_16x16x64_iu8(std::is_signed_v<B>, first, std::is_signed_v<A>,
                                               second, __builtin_bit_cast(words, c), false, false));
  } else if constexpr (e4m3_first && e4m3_second) {
    return __builtin_amdgcn_wmma_f32_16x16x64_fp8_fp8(first, second, 0, c, false, false);
  } else if constexpr (e4m3_first) {
    return __builtin_amdgcn_wmma_f32_16x16x64_fp8_bf8(first, second, 0, c, false, false);
  } else if constexpr (e4m3_second) {
    return __builtin_amdgcn_wmma_f32_16x16x64_bf8_fp8(first, second, 0, c, false, false);
  } else {
    return __builtin_amdgcn_wmma_f32_16x16x64_bf8_bf8(first, second, 0, c, false, false);
  }
#else
  trap();
#endif
}

/// The numbers by which the instruction knows an element and a scale.
template <class T>
inline constexpr int element_code = std::is_same_v<T, fp8_e4m3>   ? 0
                                    : std::is_same_v<T, fp8_e5m2> ? 1
                                    : std::is_same_v<T, fp6_e2m3> ? 2
                                    : std::is_same_v<T, fp6_e3m2> ? 3
                                                                  : 4;
template <class T>
inline constexpr int scale_code = std::is_same_v<T, scale_e8m0>   ? 0
                                  : std::is_same_v<T, scale_e5m3> ? 1
                                                                  : 2;

/// The same for 128 elements of K with block scales. One word of scales means blocks of 32, and two
/// mean blocks of 16.
template <class A, class B, class ScaleA, class ScaleB, class Scales>
TDM_DEVICE vector<float, 8> scaled_mma([[maybe_unused]] vector<std::uint32_t, 16> a, Scales of_a,
                                       [[maybe_unused]] vector<std::uint32_t, 16> b, Scales of_b,
                                       [[maybe_unused]] vector<float, 8> c) {
  using words [[maybe_unused]] = vector<int, 16>;
  using scale_word = std::conditional_t<sizeof(Scales) == 4, int, long>;
  auto scales_a = __builtin_bit_cast(scale_word, of_a);
  auto scales_b = __builtin_bit_cast(scale_word, of_b);
  // A scale in an SGPR or an inline constant has another meaning. With a statement for each, all
  // the products that share a scale share its register.
  asm("" : "+v"(scales_a));
  asm("" : "+v"(scales_b));
  if constexpr (sizeof(Scales) == 4) {
    TDM_DETAIL_ON_GFX1250(return __builtin_amdgcn_wmma_scale_f32_16x16x128_f8f6f4(
        element_code<B>, __builtin_bit_cast(words, b), element_code<A>,
        __builtin_bit_cast(words, a), 0, c, 0, scale_code<ScaleB>, scales_b, 0, scale_code<ScaleA>,
        scales_a, false, false));
  } else {
    TDM_DETAIL_ON_GFX1250(return __builtin_amdgcn_wmma_scale16_f32_16x16x128_f8f6f4(
        element_code<B>, __builtin_bit_cast(words, b), element_code<A>,
        __builtin_bit_cast(words, a), 0, c, 0, scale_code<ScaleB>, scales_b, 0, scale_code<ScaleA>,
        scales_a, false, false));
  }
}

/// Only a chip that `has_group_mma` defines this.
template <class T>
struct group_unit;

/// The same value, which the optimiser can no longer take apart, but can still move out of a loop.
TDM_DEVICE unsigned opaque(unsigned value) {
  // This puts each byte back where it was. Assembly would count as convergent, and stay in the
  // loop.
  return __builtin_amdgcn_perm(0, value, 0x03020100);
}

/// The value if the compiler knows it, and else 0.
TDM_DEVICE unsigned if_constant(unsigned value) { return __builtin_constant_p(value) ? value : 0; }

/// Makes the compiler wait here for registers that were read from LDS, and so for all that were
/// read before them. It would otherwise wait for each in turn.
TDM_DEVICE void wait_for_registers([[maybe_unused]] vector<std::uint32_t, 8> words) {
  TDM_DETAIL_ON_GFX1250(asm volatile("" ::"v"(words)));
}

/// Waits for all but the last `Pending` LDS accesses. It only spares the compiler its own waits,
/// which it still adds wherever they are needed.
template <int Pending>
TDM_DEVICE void wait_for_lds_reads() {
  TDM_DETAIL_ON_GFX1250(s_wait_dscnt(Pending < 63 ? Pending : 63));
}

/// The compiler's scheduler moves nothing across this.
TDM_DEVICE void schedule_barrier() { __builtin_amdgcn_sched_barrier(0); }

template <int Kinds>
TDM_DEVICE void schedule_barrier_except() {
  __builtin_amdgcn_sched_barrier(Kinds);
}

template <int Kinds, int Count>
TDM_DEVICE void schedule_group() {
  __builtin_amdgcn_sched_group_barrier(Kinds, Count, 0);
}

template <int Level>
TDM_DEVICE void set_priority() {
  __builtin_amdgcn_s_setprio(Level);
}

}  // namespace tdm::arch::detail::inline for_gfx1250
