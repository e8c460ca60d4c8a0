// wgmma: four warps multiply tiles that lie in shared memory with the 128-byte swizzle.
#pragma once

#include <type_traits>

#include "tdm/arch/hopper/builtins.hpp"
#include "tdm/numeric.hpp"

namespace tdm::detail::arch {

/// Describes rows of 128 bytes, in groups of eight, from a shared address on.
TDM_DEVICE std::uint64_t matrix_descriptor(std::uint32_t address) {
  constexpr std::uint64_t swizzle_128 = std::uint64_t{1} << 62;
  constexpr std::uint64_t group_stride = std::uint64_t{1024 / 16} << 32;
  return swizzle_128 | group_stride | ((address & 0x3ffff) / 16);
}

/// Keeps the compiler from touching the sums while the tensor cores own them.
template <int Count>
TDM_DEVICE void hold(float (&sums)[Count]) {
  TDM_UNROLL
  for (int i = 0; i < Count; ++i) asm volatile("" : "+f"(sums[i])::"memory");
}

TDM_DEVICE void wgmma_begin() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }

TDM_DEVICE void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <int Pending>
TDM_DEVICE void wgmma_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
}

template <class T>
TDM_DEVICE std::uint32_t rounded_pair(float low, float high) {
  std::uint32_t pair;
  if constexpr (std::is_same_v<T, bf16>) {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  } else {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  }
  return pair;
}

// These stores are predicated, since a branch for each would keep those of a tile from overlapping.

TDM_DEVICE void store_if(bool wanted, void* place, const std::uint32_t (&words)[2]) {
  asm volatile("{ .reg .pred p; setp.ne.b32 p, %0, 0; @p st.global.v2.b32 [%1], {%2, %3}; }" ::"r"(
                   int{wanted}),
               "l"(place), "r"(words[0]), "r"(words[1]));
}

TDM_DEVICE void store_if(bool wanted, void* place, const std::uint32_t (&words)[4]) {
  asm volatile(
      "{ .reg .pred p; setp.ne.b32 p, %0, 0; @p st.global.v4.b32 [%1], {%2, %3, %4, %5}; }" ::"r"(
          int{wanted}),
      "l"(place), "r"(words[0]), "r"(words[1]), "r"(words[2]), "r"(words[3]));
}

// The instruction names every register of the sums, so each width needs its own text.
#define TDM_DETAIL_FOUR(i) "+f"(d[i]), "+f"(d[(i) + 1]), "+f"(d[(i) + 2]), "+f"(d[(i) + 3])
#define TDM_DETAIL_EIGHT(i) TDM_DETAIL_FOUR(i), TDM_DETAIL_FOUR((i) + 4)
#define TDM_DETAIL_SUMS8 TDM_DETAIL_EIGHT(0)
#define TDM_DETAIL_SUMS16 TDM_DETAIL_SUMS8, TDM_DETAIL_EIGHT(8)
#define TDM_DETAIL_SUMS24 TDM_DETAIL_SUMS16, TDM_DETAIL_EIGHT(16)
#define TDM_DETAIL_SUMS32 TDM_DETAIL_SUMS24, TDM_DETAIL_EIGHT(24)
#define TDM_DETAIL_SUMS40 TDM_DETAIL_SUMS32, TDM_DETAIL_EIGHT(32)
#define TDM_DETAIL_SUMS48 TDM_DETAIL_SUMS40, TDM_DETAIL_EIGHT(40)
#define TDM_DETAIL_SUMS56 TDM_DETAIL_SUMS48, TDM_DETAIL_EIGHT(48)
#define TDM_DETAIL_SUMS64 TDM_DETAIL_SUMS56, TDM_DETAIL_EIGHT(56)
#define TDM_DETAIL_SUMS72 TDM_DETAIL_SUMS64, TDM_DETAIL_EIGHT(64)
#define TDM_DETAIL_SUMS80 TDM_DETAIL_SUMS72, TDM_DETAIL_EIGHT(72)
#define TDM_DETAIL_SUMS88 TDM_DETAIL_SUMS80, TDM_DETAIL_EIGHT(80)
#define TDM_DETAIL_SUMS96 TDM_DETAIL_SUMS88, TDM_DETAIL_EIGHT(88)
#define TDM_DETAIL_SUMS104 TDM_DETAIL_SUMS96, TDM_DETAIL_EIGHT(96)
#define TDM_DETAIL_SUMS112 TDM_DETAIL_SUMS104, TDM_DETAIL_EIGHT(104)
#define TDM_DETAIL_SUMS120 TDM_DETAIL_SUMS112, TDM_DETAIL_EIGHT(112)
#define TDM_DETAIL_SUMS128 TDM_DETAIL_SUMS120, TDM_DETAIL_EIGHT(120)
#define TDM_DETAIL_NAMES8 "%0,%1,%2,%3,%4,%5,%6,%7"
#define TDM_DETAIL_NAMES16 TDM_DETAIL_NAMES8 ",%8,%9,%10,%11,%12,%13,%14,%15"
#define TDM_DETAIL_NAMES24 TDM_DETAIL_NAMES16 ",%16,%17,%18,%19,%20,%21,%22,%23"
#define TDM_DETAIL_NAMES32 TDM_DETAIL_NAMES24 ",%24,%25,%26,%27,%28,%29,%30,%31"
#define TDM_DETAIL_NAMES40 TDM_DETAIL_NAMES32 ",%32,%33,%34,%35,%36,%37,%38,%39"
#define TDM_DETAIL_NAMES48 TDM_DETAIL_NAMES40 ",%40,%41,%42,%43,%44,%45,%46,%47"
#define TDM_DETAIL_NAMES56 TDM_DETAIL_NAMES48 ",%48,%49,%50,%51,%52,%53,%54,%55"
#define TDM_DETAIL_NAMES64 TDM_DETAIL_NAMES56 ",%56,%57,%58,%59,%60,%61,%62,%63"
#define TDM_DETAIL_NAMES72 TDM_DETAIL_NAMES64 ",%64,%65,%66,%67,%68,%69,%70,%71"
#define TDM_DETAIL_NAMES80 TDM_DETAIL_NAMES72 ",%72,%73,%74,%75,%76,%77,%78,%79"
#define TDM_DETAIL_NAMES88 TDM_DETAIL_NAMES80 ",%80,%81,%82,%83,%84,%85,%86,%87"
#define TDM_DETAIL_NAMES96 TDM_DETAIL_NAMES88 ",%88,%89,%90,%91,%92,%93,%94,%95"
#define TDM_DETAIL_NAMES104 TDM_DETAIL_NAMES96 ",%96,%97,%98,%99,%100,%101,%102,%103"
#define TDM_DETAIL_NAMES112 TDM_DETAIL_NAMES104 ",%104,%105,%106,%107,%108,%109,%110,%111"
#define TDM_DETAIL_NAMES120 TDM_DETAIL_NAMES112 ",%112,%113,%114,%115,%116,%117,%118,%119"
#define TDM_DETAIL_NAMES128 TDM_DETAIL_NAMES120 ",%120,%121,%122,%123,%124,%125,%126,%127"

#define TDM_DETAIL_WGMMA_AS(type, width, count, descriptors)                       \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" #width "k16.f32." type "." type \
               " {" TDM_DETAIL_NAMES##count "}, " descriptors ", 1, 1, 1, 0, 0;"   \
               : TDM_DETAIL_SUMS##count                                            \
               : "l"(a), "l"(b))

#define TDM_DETAIL_WGMMA(width, count, descriptors)                            \
  template <class T>                                                           \
  TDM_DEVICE void wgmma(float (&d)[count], std::uint64_t a, std::uint64_t b) { \
    if constexpr (std::is_same_v<T, bf16>) {                                   \
      TDM_DETAIL_WGMMA_AS("bf16", width, count, descriptors);                  \
    } else {                                                                   \
      TDM_DETAIL_WGMMA_AS("f16", width, count, descriptors);                   \
    }                                                                          \
  }

// `d += a * b^T`, for 64 rows of a, twice as many rows of b as `d` has registers, and 16 columns.
TDM_DETAIL_WGMMA(16, 8, "%8, %9")
TDM_DETAIL_WGMMA(32, 16, "%16, %17")
TDM_DETAIL_WGMMA(48, 24, "%24, %25")
TDM_DETAIL_WGMMA(64, 32, "%32, %33")
TDM_DETAIL_WGMMA(80, 40, "%40, %41")
TDM_DETAIL_WGMMA(96, 48, "%48, %49")
TDM_DETAIL_WGMMA(112, 56, "%56, %57")
TDM_DETAIL_WGMMA(128, 64, "%64, %65")
TDM_DETAIL_WGMMA(160, 80, "%80, %81")
TDM_DETAIL_WGMMA(192, 96, "%96, %97")
TDM_DETAIL_WGMMA(224, 112, "%112, %113")
TDM_DETAIL_WGMMA(256, 128, "%128, %129")

}  // namespace tdm::detail::arch
