// mma.sync, and how its operands come from shared memory.
//
// A block is 16 rows of 32 bytes, and four registers in each lane. Lane l holds 4 bytes from byte
// `4 * (l % 4)` on: of row `l / 4`, of the row 8 below it, and of both again 16 bytes further.
#pragma once

#include "tdm/arch/hopper/builtins.hpp"
#include "tdm/minifloat.hpp"

namespace tdm::arch::detail::inline for_hopper {

/// The distance between lanes that hold neighbouring rows, and neighbouring runs of one row.
inline constexpr int row_lane_stride = 4;
inline constexpr int column_lane_stride = 1;

/// How many neighbouring elements of this width the matrix unit wants in one lane. It takes none
/// below 8 bits, and those fill whole registers.
TDM_HOST_DEVICE constexpr int native_run(int bits) {
  return bits >= 16 ? 2 : bits == 6 ? 16 : 32 / bits;
}

using block = vector<std::uint32_t, 4>;

#define TDM_DETAIL_LDMATRIX(name, modifier)                                                     \
  TDM_DEVICE block name(const unsigned char* place) {                                           \
    block words;                                                                                \
    asm volatile("ldmatrix.sync.aligned.m8n8.x4" modifier ".shared.b16 {%0, %1, %2, %3}, [%4];" \
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])               \
                 : "r"(lds_offset(place))                                                       \
                 : "memory");                                                                   \
    return words;                                                                               \
  }
/// Lane l gives the address of row `l % 16`, from byte `16 * (l / 16)` on.
TDM_DETAIL_LDMATRIX(load_block, "")
/// Each group of eight lanes gives eight rows of eight 16-bit elements, which arrive transposed.
TDM_DETAIL_LDMATRIX(load_block_transposed, ".trans")
#undef TDM_DETAIL_LDMATRIX

#define TDM_DETAIL_STMATRIX(name, modifier)                                                     \
  TDM_DEVICE void name(unsigned char* place, const block& words) {                              \
    asm volatile("stmatrix.sync.aligned.m8n8.x4" modifier ".shared.b16 [%0], {%1, %2, %3, %4};" \
                 :                                                                              \
                 : "r"(lds_offset(place)), "r"(words[0]), "r"(words[1]), "r"(words[2]),         \
                   "r"(words[3])                                                                \
                 : "memory");                                                                   \
  }
/// The reverses of `load_block` and `load_block_transposed`.
TDM_DETAIL_STMATRIX(store_block, "")
TDM_DETAIL_STMATRIX(store_block_transposed, ".trans")
#undef TDM_DETAIL_STMATRIX

/// Transposes a 2 x 2 block that lies across lanes l and `l ^ Mask`: the lower lane's `second`
/// changes places with the upper lane's `first`.
template <int Mask>
TDM_DEVICE void swap_across_lanes(std::uint32_t& first, std::uint32_t& second) {
  const bool upper = (thread_id() & Mask) != 0;
  const std::uint32_t received = __shfl_xor_sync(all_lanes, upper ? first : second, Mask);
  first = upper ? received : first;
  second = upper ? second : received;
}

#define TDM_DETAIL_MMA(TypeA, TypeB, text, kind)                                                  \
  if constexpr (std::is_same_v<A, TypeA> && std::is_same_v<B, TypeB>)                             \
  asm("mma.sync.aligned." text " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : kind(c[2 * n]), kind(c[2 * n + 1]), kind(c[2 * n + 4]), kind(c[2 * n + 5])                \
      : "r"(a[k]), "r"(a[k + 1]), "r"(a[k + 2]), "r"(a[k + 3]), "r"(b[k + n]), "r"(b[k + n + 2]))

/// `c + a * b^T`, for 16 x 16 sums and two blocks of each operand. A lane's first four sums are of
/// its upper row.
template <class A, class B, class Sum>
TDM_DEVICE vector<Sum, 8> mma(vector<std::uint32_t, 8> a, vector<std::uint32_t, 8> b,
                              vector<Sum, 8> c) {
  TDM_UNROLL
  for (int part = 0; part < 4; ++part) {
    const int k = part / 2 * 4;
    const int n = part % 2;
    TDM_DETAIL_MMA(bf16, bf16, "m16n8k16.row.col.f32.bf16.bf16.f32", "+f");
    TDM_DETAIL_MMA(f16, f16, "m16n8k16.row.col.f32.f16.f16.f32", "+f");
    TDM_DETAIL_MMA(fp8_e4m3, fp8_e4m3, "m16n8k32.row.col.f32.e4m3.e4m3.f32", "+f");
    TDM_DETAIL_MMA(fp8_e4m3, fp8_e5m2, "m16n8k32.row.col.f32.e4m3.e5m2.f32", "+f");
    TDM_DETAIL_MMA(fp8_e5m2, fp8_e4m3, "m16n8k32.row.col.f32.e5m2.e4m3.f32", "+f");
    TDM_DETAIL_MMA(fp8_e5m2, fp8_e5m2, "m16n8k32.row.col.f32.e5m2.e5m2.f32", "+f");
    TDM_DETAIL_MMA(std::int8_t, std::int8_t, "m16n8k32.row.col.s32.s8.s8.s32", "+r");
    TDM_DETAIL_MMA(std::int8_t, std::uint8_t, "m16n8k32.row.col.s32.s8.u8.s32", "+r");
    TDM_DETAIL_MMA(std::uint8_t, std::int8_t, "m16n8k32.row.col.s32.u8.s8.s32", "+r");
    TDM_DETAIL_MMA(std::uint8_t, std::uint8_t, "m16n8k32.row.col.s32.u8.u8.s32", "+r");
  }
  return c;
}
#undef TDM_DETAIL_MMA

/// Only a chip that `has_scaled_mma` defines this.
template <class A, class B, class ScaleA, class ScaleB, class Scales>
__device__ vector<float, 8> scaled_mma(vector<std::uint32_t, 16>, Scales, vector<std::uint32_t, 16>,
                                       Scales, vector<float, 8>);

// ptxas needs none of the hints that gfx1250's compiler does.
TDM_DEVICE unsigned opaque(unsigned value) { return value; }
TDM_DEVICE unsigned if_constant(unsigned /*value*/) { return 0; }
TDM_DEVICE void wait_for_registers(vector<std::uint32_t, 8> /*words*/) {}
template <int Pending>
TDM_DEVICE void wait_for_lds_reads() {}
TDM_DEVICE void schedule_barrier() {}
template <int Kinds>
TDM_DEVICE void schedule_barrier_except() {}
template <int Kinds, int Count>
TDM_DEVICE void schedule_group() {}
template <int Level>
TDM_DEVICE void set_priority() {}

}  // namespace tdm::arch::detail::inline for_hopper
