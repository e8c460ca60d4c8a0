// Which kernels exist. The planner and the code that instantiates them both read this.
#pragma once

#include <span>

#include "tdm/gemm/plan.hpp"

namespace tdm::gemm::detail {

// m, n, k, waves along m and n, producer waves, stages
// clang-format off
inline constexpr tiling gfx1250_tiles[] = {
    { 16,  32, 256, 1, 1, 2, 3},
    { 32,  32, 256, 2, 2, 0, 3},
    { 64,  64, 128, 2, 2, 0, 4},
    {128, 128, 128, 2, 2, 0, 3},
    {256, 256,  64, 2, 2, 0, 4},
};

// Preshuffled scales come in groups of 32 rows.
inline constexpr tiling gfx1250_scaled_tiles[] = {
    { 32,  32, 256, 2, 2, 0, 4},
    {128, 128, 256, 2, 2, 0, 3},
};

// wgmma takes 64 rows from one operand, over four waves. Where the waves lie along n, that operand
// is the weights.
inline constexpr tiling hopper_tiles[] = {
    { 16,  64, 128, 1, 4, 1, 5},
    { 16,  64, 256, 1, 4, 1, 5},
    { 32,  64, 128, 1, 4, 1, 4},
    { 32,  64, 256, 1, 4, 1, 4},
    { 48,  64, 128, 1, 4, 1, 7},
    { 96,  64, 128, 1, 4, 1, 5},
    {160,  64,  64, 1, 4, 1, 7},
    { 64,  16, 256, 4, 1, 1, 5},
    { 64,  32, 128, 4, 1, 1, 4},
    { 64,  32, 256, 4, 1, 1, 4},
    { 64,  48, 128, 4, 1, 1, 7},
    { 64,  64,  64, 4, 1, 1, 5},
    { 64,  64, 128, 4, 1, 1, 6},
    { 64,  96, 128, 4, 1, 1, 5},
    { 64, 128, 128, 4, 1, 1, 4},
    {128,  32, 128, 8, 1, 1, 5},
    {128,  48, 128, 8, 1, 1, 5},
    {128,  64, 128, 8, 1, 1, 4},
    {128,  80,  64, 8, 1, 1, 8},
    {128,  96,  64, 8, 1, 1, 8},
    {128, 112,  64, 8, 1, 1, 7},
    {128, 128,  64, 8, 1, 1, 7},
    {128, 160,  64, 8, 1, 1, 6},
    {128, 192,  64, 8, 1, 1, 5},
    {128, 224,  64, 8, 1, 1, 5},
    {128, 256,  64, 8, 1, 1, 4},
};

// With B as [K,N], wgmma needs its 64 columns at a time.
inline constexpr tiling hopper_kn_tiles[] = {
    { 16,  64, 128, 1, 4, 1, 5},
    { 32,  64, 128, 1, 4, 1, 4},
    { 64,  64, 128, 4, 1, 1, 6},
    {128, 128,  64, 8, 1, 1, 7},
    {128, 256,  64, 8, 1, 1, 4},
};

// These stand in for any of them when TMA cannot address an operand, and many waves do its work.
inline constexpr tiling hopper_unaligned_tiles[] = {
    { 16,  64, 128, 1, 4, 8, 3},
    {128, 128,  64, 8, 1, 8, 4},
};
// clang-format on

constexpr std::span<const tiling> tiles_for(target chip, bool scaled, input_layout layout) {
  if (chip == target::hopper && layout == input_layout::kn) return hopper_kn_tiles;
  if (chip == target::hopper) return scaled ? std::span<const tiling>{} : hopper_tiles;
  return scaled ? std::span<const tiling>(gfx1250_scaled_tiles) : gfx1250_tiles;
}

/// Which of the `hopper_unaligned_tiles` takes a plan's place.
constexpr const tiling& unaligned_tile_for(const plan& chosen) {
  const tiling& small = hopper_unaligned_tiles[0];
  const bool fits = chosen.splits == 1 || chosen.k_unit % small.k == 0;
  return hopper_unaligned_tiles[chosen.problem.m <= 3 * small.m && fits ? 0 : 1];
}

/// Split counts of the fused reduce. gfx1250 fixes a cluster's shape at compile time.
constexpr bool has_fused(target chip, const tiling& tile, int splits) {
  if (chip == target::hopper) return tile.m * tile.n <= 128 * 128 && splits >= 2 && splits <= 16;
  return tile.m <= 128 && (splits == 2 || splits == 4 || splits == 8);
}

/// On gfx1250 every cluster is two wide, and the grid's z is 1: 4x1 and 1x4 are reported to hang.
constexpr bool has_multicast(target chip, const tiling& tile, int peers_m, int peers_n) {
  if (chip == target::hopper) return tile.m * tile.n >= 128 * 128 || tile == hopper_tiles[0];
  return peers_n == 2 && peers_m == (tile.m >= 64 ? 2 : 1);
}

}  // namespace tdm::gemm::detail
