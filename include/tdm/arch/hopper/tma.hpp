// TMA's instructions, for each rank. Coordinates come row-major and are reversed here.
#pragma once

#include "tdm/arch/hopper/builtins.hpp"
#include "tdm/tags.hpp"
#include "tdm/tensor.hpp"

namespace tdm::detail::inline for_hopper {

/// What `createpolicy.fractional.L2::evict_*` returns for a fraction of 1.
TDM_HOST_DEVICE constexpr std::uint64_t l2_policy(cache_hint hint) {
  constexpr std::uint64_t evict_normal = 0x1000000000000000;
  constexpr std::uint64_t evict_first = 0x12f0000000000000;
  constexpr std::uint64_t evict_last = 0x14f0000000000000;
  switch (hint) {
    case cache_hint::regular:
    case cache_hint::near_non_temporal: return evict_normal;
    case cache_hint::high_temporal:
    case cache_hint::near_non_temporal_far_high: return evict_last;
    default: return evict_first;
  }
}

// Operands: %0 map, %1 shared address, %2 barrier, %3 policy, %4 mask, then the coordinates.
#define TDM_DETAIL_TMA_ASM(text)                                                               \
  asm volatile(text::"l"(map), "r"(lds), "r"(done), "l"(policy), "h"(mask), "r"(at[Rank - 1]), \
               "r"(at[Rank > 1 ? Rank - 2 : 0]), "r"(at[Rank > 2 ? Rank - 3 : 0]),             \
               "r"(at[Rank > 3 ? Rank - 4 : 0]), "r"(at[0])                                    \
               : "memory")

#define TDM_DETAIL_TMA(head, middle, tail)                                   \
  if constexpr (Rank == 1) {                                                 \
    TDM_DETAIL_TMA_ASM(head ".1d" middle "[%0, {%5}]" tail);                 \
  } else if constexpr (Rank == 2) {                                          \
    TDM_DETAIL_TMA_ASM(head ".2d" middle "[%0, {%5, %6}]" tail);             \
  } else if constexpr (Rank == 3) {                                          \
    TDM_DETAIL_TMA_ASM(head ".3d" middle "[%0, {%5, %6, %7}]" tail);         \
  } else if constexpr (Rank == 4) {                                          \
    TDM_DETAIL_TMA_ASM(head ".4d" middle "[%0, {%5, %6, %7, %8}]" tail);     \
  } else {                                                                   \
    TDM_DETAIL_TMA_ASM(head ".5d" middle "[%0, {%5, %6, %7, %8, %9}]" tail); \
  }

enum class tma_op : std::uint8_t { load, multicast, store, prefetch };

template <tma_op Op, int Rank>
TDM_DEVICE void tma(const void* map, const coordinates<Rank>& at, std::uint32_t lds,
                    std::uint32_t done, std::uint64_t policy, std::uint16_t mask) {
  if constexpr (Op == tma_op::load) {
    TDM_DETAIL_TMA("cp.async.bulk.tensor",
                   ".shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint [%1], ",
                   ", [%2], %3;")
  } else if constexpr (Op == tma_op::multicast) {
    TDM_DETAIL_TMA("cp.async.bulk.tensor",
                   ".shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster"
                   ".L2::cache_hint [%1], ",
                   ", [%2], %4, %3;")
  } else if constexpr (Op == tma_op::store) {
    TDM_DETAIL_TMA("cp.async.bulk.tensor", ".global.shared::cta.bulk_group.L2::cache_hint ",
                   ", [%1], %3;")
  } else {
    TDM_DETAIL_TMA("cp.async.bulk.prefetch.tensor", ".L2.global ", ";")
  }
}

#undef TDM_DETAIL_TMA
#undef TDM_DETAIL_TMA_ASM

}  // namespace tdm::detail::inline for_hopper
