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
    {128, 128, 128, 2, 2, 2, 3},
    {256, 256,  64, 2, 2, 0, 4},
    // The deep tiles. A small product is bound by latency, and these keep most of K in flight.
    { 16,  16, 512, 1, 1, 2, 8},
    { 32,  32, 512, 2, 2, 2, 4},
};

// The splits of every plan start at multiples of 64, so the second of these tiles can run any of them.
inline constexpr tiling gfx1250_stand_in_tiles[] = {
    { 16,  32, 256, 1, 1, 2, 3},
    {128, 128,  64, 2, 2, 0, 4},
};

// Preshuffled scales come in groups of 32 rows.
inline constexpr tiling gfx1250_scaled_tiles[] = {
    { 32,  32, 256, 2, 1, 2, 4},
    {128, 128, 256, 2, 2, 2, 3},
};

// With narrow weights, each wave widens 16 rows of them, or 32 in the tiles for prefill.
inline constexpr tiling gfx1250_narrow_tiles[] = {
    { 16,  64, 256, 1, 4, 2, 4},
    { 64, 128, 256, 1, 8, 2, 3},
    {128, 256, 256, 1, 8, 2, 3},
};
// FP8 beside 16-bit activations takes more LDS. The largest tile then has only two stages, and a processor holds only one workgroup of the second tile. So this list has a further tile between those two.
inline constexpr tiling gfx1250_fp8_weights_tiles[] = {
    { 16,  64, 256, 1, 4, 2, 4},
    { 64, 128, 256, 1, 8, 2, 3},
    {128, 128, 256, 1, 4, 2, 3},
    {128, 256, 256, 1, 8, 2, 2},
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

// With B as [K,N], wgmma reads B in strips of 64 columns.
inline constexpr tiling hopper_kn_tiles[] = {
    { 16,  64, 128, 1, 4, 1, 5},
    { 32,  64, 128, 1, 4, 1, 4},
    { 64,  64, 128, 4, 1, 1, 6},
    {128, 128,  64, 8, 1, 1, 7},
    {128, 256,  64, 8, 1, 1, 4},
};

// Block scales are applied after widening. That checks the formats on silicon, and is not fast.
inline constexpr tiling hopper_scaled_tiles[] = {
    { 32,  32, 128, 2, 2, 0, 4},
};

// Widening is bound by the instructions that it takes, so these are shallow, to let several
// workgroups share a compute unit. f16, and FP4 that is not repacked, have only the first two.
inline constexpr tiling hopper_fp8_tiles[] = {
    { 16, 128, 128, 1,  8, 1, 4},
    { 64,  64, 128, 1,  4, 1, 3},
    { 16,  64, 128, 1,  4, 1, 4},
    { 32,  64, 128, 1,  4, 1, 4},
};
inline constexpr tiling hopper_fp4_tiles[] = {
    { 16, 128, 256, 1,  8, 1, 3},
    { 64,  64, 256, 1,  4, 1, 2},
    { 16,  64, 256, 1,  4, 1, 3},
    { 32,  64, 256, 1,  4, 1, 2},
    { 64, 128, 256, 1,  8, 1, 2},
};

// With both operands in FP8 there is nothing to widen.
inline constexpr tiling hopper_both_fp8_tiles[] = {
    { 16,  64, 128, 1,  4, 1, 5},
    { 16,  64, 256, 1,  4, 1, 3},
    { 32,  64, 256, 1,  4, 1, 4},
    { 64,  64, 128, 1,  4, 1, 4},
    { 64,  64, 256, 1,  4, 1, 3},
};

// For prefill, a compute unit holds one workgroup, whose four producer waves give their registers
// to the others. There are many sizes, so that one of them gives every compute unit the same
// number of tiles.
inline constexpr tiling hopper_fp4_prefill_tiles[] = {
    { 80, 128, 128, 1, 8, 4, 7},
    { 96, 128, 128, 1, 8, 4, 6},
    {112, 128, 128, 1, 8, 4, 6},
    {128, 128, 128, 1, 8, 4, 5},
    {160, 128, 128, 1, 8, 4, 4},
    {192, 128, 128, 1, 8, 4, 3},
    {224, 128, 128, 1, 8, 4, 3},
    {256, 128, 128, 1, 8, 4, 3},
};
// FP8 takes more LDS, which leaves room for fewer stages.
inline constexpr tiling hopper_fp8_prefill_tiles[] = {
    { 80, 128, 128, 1, 8, 4, 6},
    { 96, 128, 128, 1, 8, 4, 5},
    {112, 128, 128, 1, 8, 4, 4},
    {128, 128, 128, 1, 8, 4, 4},
    {160, 128, 128, 1, 8, 4, 3},
    {192, 128, 128, 1, 8, 4, 3},
    {224, 128, 128, 1, 8, 4, 3},
    {256, 128, 128, 1, 8, 4, 2},
};
inline constexpr tiling hopper_both_fp8_prefill_tiles[] = {
    {128,  64, 128, 8, 1, 4, 8},
    {128,  96, 128, 8, 1, 4, 7},
    {128, 128, 128, 8, 1, 4, 6},
    {128, 160, 128, 8, 1, 4, 6},
    {128, 192, 128, 8, 1, 4, 5},
    {128, 256, 128, 8, 1, 4, 4},
};

// The experts' GEMM has tiles from few rows for an expert to many.
inline constexpr tiling gfx1250_experts_tiles[] = {
    { 16,  32, 256, 1, 1, 2, 3},
    { 64,  64, 128, 2, 2, 0, 4},
};
inline constexpr tiling hopper_experts_tiles[] = {
    { 16,  64, 128, 1, 4, 2, 5},
    { 32,  64, 128, 1, 4, 2, 4},
    {128, 128,  64, 8, 1, 4, 6},
};
// A wide tile gathers each row of A half as often.
inline constexpr tiling hopper_experts_prefill_tiles[] = {
    {128, 256,  64, 8, 1, 4, 4},
};
inline constexpr tiling hopper_fp8_experts_tiles[] = {
    { 16,  64, 128, 1, 4, 1, 4},
    { 32, 128, 128, 1, 8, 2, 4},
    { 64, 128, 128, 1, 8, 2, 6},
};
inline constexpr tiling hopper_fp4_experts_tiles[] = {
    { 16,  64, 256, 1, 4, 1, 3},
    { 32, 128, 256, 1, 8, 2, 3},
    { 64, 128, 256, 1, 8, 2, 4},
};

// These tiles stand in for the others when TMA cannot address an operand. Their many producer waves copy the operands instead.
inline constexpr tiling hopper_unaligned_tiles[] = {
    { 16,  64, 128, 1, 4, 8, 3},
    {128, 128,  64, 8, 1, 8, 4},
};
inline constexpr tiling hopper_unaligned_fp8_tiles[] = {
    { 16,  64, 128, 1, 4, 8, 3},
};
inline constexpr tiling hopper_unaligned_fp4_tiles[] = {
    { 16,  64, 256, 1, 4, 8, 3},
};
// clang-format on

/// gfx1250's deep tiles serve only plain products: no multicast, gate, norm or batch invariance.
constexpr bool is_deep(const tiling& tile) { return tile.k > 256; }

/// Whether a format is one of `narrow_inputs`.
constexpr bool is_narrow(const input_format& f) { return f.scaled() && !f.microscaled(); }

/// FP8 weights whose blocks are no multiple of 128 are rare, and have one tile.
constexpr bool has_short_fp8_blocks(const input_format& f) {
  return f.b_scale == scale_format::f32 && f.block % 128 != 0;
}

constexpr std::span<const tiling> gfx1250_tiles_for_narrow(const input_format& f) {
  std::span<const tiling> all = gfx1250_narrow_tiles;
  if (f.weights_only() && f.b == element_format::fp8) all = gfx1250_fp8_weights_tiles;
  return has_short_fp8_blocks(f) ? all.first(1) : all;
}

constexpr std::span<const tiling> unaligned_tiles_for(target chip, const input_format& f) {
  if (chip != target::hopper || f.microscaled()) return {};
  if (!f.scaled()) return hopper_unaligned_tiles;
  return f.b == element_format::fp4 ? hopper_unaligned_fp4_tiles : hopper_unaligned_fp8_tiles;
}

constexpr std::span<const tiling> tiles_for(target chip, const input_format& f,
                                            input_layout layout) {
  using tiles = std::span<const tiling>;
  if (chip == target::gfx1250) {
    if (is_narrow(f)) return gfx1250_tiles_for_narrow(f);
    if (f.scaled()) return gfx1250_scaled_tiles;
    // With B as [K,N], the deep tiles at the end are left out.
    return layout == input_layout::kn ? tiles(gfx1250_tiles).first(5) : gfx1250_tiles;
  }
  if (has_short_fp8_blocks(f)) return hopper_unaligned_fp8_tiles;
  if (f == formats::fp8_block) return hopper_both_fp8_tiles;
  if (is_narrow(f)) {
    const tiles all = f.b == element_format::fp4 ? tiles(hopper_fp4_tiles) : hopper_fp8_tiles;
    const bool is_usual =
        f.b == element_format::fp4 ? layout == input_layout::repacked : f.a != element_format::f16;
    return is_usual ? all : all.first(2);
  }
  if (f.scaled()) return hopper_scaled_tiles;
  return layout == input_layout::kn ? tiles(hopper_kn_tiles) : hopper_tiles;
}

/// The tiles for narrow weights and many rows of A. They also serve the experts. MXFP4 with f16 has
/// none, since it scales its sums after every 32 elements of K, and a taller tile would not make
/// that cheaper.
constexpr std::span<const tiling> prefill_tiles_for(target chip, const input_format& f) {
  if (chip != target::hopper || !is_narrow(f) || has_short_fp8_blocks(f)) return {};
  if (!f.weights_only()) return hopper_both_fp8_prefill_tiles;
  if (f.b == element_format::fp8) return hopper_fp8_prefill_tiles;
  if (f.a == element_format::f16 && f.block == 32) return {};
  return hopper_fp4_prefill_tiles;
}

/// Among the tiles for narrow weights, only those for prefill have four producer waves.
constexpr bool is_for_prefill(target chip, const input_format& f, const tiling& tile) {
  return chip == target::hopper && is_narrow(f) && tile.producers == 4;
}

/// Where the splits of a tile's plans may start. They must suit the tile that stands in for it too.
constexpr int k_unit_of(const input_format& f, const tiling& tile) {
  return is_narrow(f) && f.b == element_format::fp4 ? 256 : tile.k;
}

constexpr std::span<const tiling> experts_tiles_for(target chip, const input_format& f) {
  using tiles = std::span<const tiling>;
  if (!f.scaled())
    return chip == target::hopper ? tiles(hopper_experts_tiles) : gfx1250_experts_tiles;
  const bool is_fp4 = f.b == element_format::fp4;
  // On gfx1250, the largest tile for FP8 has no registers left for the experts' routes.
  const tiles all = chip == target::gfx1250 ? (is_fp4 ? gfx1250_narrow_tiles
                                                      : tiles(gfx1250_fp8_weights_tiles).first(3))
                    : is_fp4                ? hopper_fp4_experts_tiles
                                            : hopper_fp8_experts_tiles;
  return has_short_fp8_blocks(f) ? all.first(1) : all;
}

/// Further tiles, for experts that have many rows each.
constexpr std::span<const tiling> experts_prefill_tiles_for(target chip, const input_format& f) {
  return chip == target::hopper && !f.scaled() ? hopper_experts_prefill_tiles
                                               : prefill_tiles_for(chip, f);
}

/// The layout that a format may have besides row-major; row-major if it has no other.
constexpr input_layout other_layout(target chip, const input_format& f) {
  if (!f.scaled()) return input_layout::kn;
  if (f.microscaled()) return input_layout::preshuffled;
  const bool repacks =
      chip == target::hopper && f.a == element_format::bf16 && f.b == element_format::fp4;
  return repacks ? input_layout::repacked : input_layout::row_major;
}

/// Whether a tile's kernels have a path around TMA. On gfx1250 every kernel takes any alignment.
constexpr bool takes_any_alignment(target chip, const input_format& f, const tiling& tile,
                                   bool for_experts) {
  if (chip != target::hopper) return false;
  if (for_experts) return tile == experts_tiles_for(chip, f).back();
  for (const tiling& each : unaligned_tiles_for(chip, f)) {
    if (each == tile) return true;
  }
  return false;
}

/// The few tiles that between them can run any plan of a format, with the same splits and so the
/// same bits. They stand in where TMA cannot address an operand, and where there is no compiler.
constexpr std::span<const tiling> stand_in_tiles(target chip, const input_format& f) {
  if (!unaligned_tiles_for(chip, f).empty()) return unaligned_tiles_for(chip, f);
  if (f.scaled()) return tiles_for(chip, f, input_layout::row_major).first(1);
  return gfx1250_stand_in_tiles;
}

/// The first of the `stand_in_tiles` for a problem with few rows or columns, and otherwise the
/// last.
constexpr const tiling& stand_in_tile(const plan& chosen) {
  const std::span<const tiling> tiles = stand_in_tiles(chosen.device.chip, chosen.problem.inputs);
  const tiling& small = tiles.front();
  const bool fits = chosen.splits == 1 || chosen.k_unit % small.k == 0;
  return (chosen.problem.m <= 3 * small.m || chosen.problem.n <= small.n) && fits ? small
                                                                                  : tiles.back();
}

/// Split counts of the fused reduce. gfx1250 fixes a cluster's shape at compile time.
constexpr bool has_fused(target chip, const input_format& f, const tiling& tile, int splits) {
  if (chip == target::hopper) return tile.m * tile.n <= 128 * 128 && splits >= 2 && splits <= 16;
  return tile.m <= (is_narrow(f) ? 16 : 128) && (splits == 2 || splits == 4 || splits == 8);
}

/// On gfx1250 every cluster is two wide, and the grid's z is 1: 4x1 and 1x4 are reported to hang.
constexpr bool has_multicast(target chip, const input_format& f, const tiling& tile, int peers_m,
                             int peers_n) {
  if (is_narrow(f)) return false;
  if (chip == target::hopper) return tile.m * tile.n >= 128 * 128 || tile == hopper_tiles[0];
  return !is_deep(tile) && peers_n == 2 && peers_m == (tile.m >= 64 ? 2 : 1);
}

}  // namespace tdm::gemm::detail
