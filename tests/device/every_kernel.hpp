// Runs each tile of a format under each of its reducers.
#pragma once

#include <gtest/gtest.h>

#include <random>
#include <set>

#include "tools/selftest/gemm_harness.hpp"

/// How many kernels the catalogue has, counted by hand from its tables. A kernel is a tile with no
/// cluster, with multicast, or with the fused reduce; on gfx1250 that last is three kernels.
inline std::size_t kernels_shipped(tdm::target chip, const tdm::gemm::input_format& format,
                                   tdm::gemm::input_layout layout) {
  using namespace tdm::gemm;
  const bool hopper = chip == tdm::target::hopper;
  if (format.microscaled()) return hopper ? 1 + 1 : 2 + 2 + 2 * 3;
  if (!format.scaled() && layout == input_layout::kn) return hopper ? 5 + 3 + 4 : 5 + 5 + 4 * 3;
  if (!format.scaled()) return hopper ? 26 + 6 + 22 : 7 + 5 + 6 * 3;
  const bool fp8 = format.b == element_format::fp8;
  const bool fp8_weights = fp8 && format != formats::fp8_block;
  if (!hopper) return (fp8 && format.block % 128 != 0 ? 1 : fp8_weights ? 4 : 3) + 3;
  const std::size_t tiles = fp8 && format.block % 128 != 0                                     ? 1
                            : layout == input_layout::repacked || format == formats::fp8_block ? 5
                            : fp8 && format.a != element_format::f16                           ? 4
                                                                                               : 2;
  // Of the tiles for prefill, those of up to 128 x 128 have the fused reduce too.
  const bool short_blocks =
      fp8 ? format.block % 128 != 0 : format.block == 32 && format.a == element_format::f16;
  const std::size_t for_prefill = short_blocks ? 0 : format.weights_only() ? 8 + 4 : 6 + 3;
  return 2 * tiles + for_prefill;
}

/// A seeded, ragged problem for the plan's kernel, with K long enough to lap the ring. There are
/// four ways to store: 0 with nothing to do, as the benchmark does; 1 the same in f32; 2 with a
/// bias; and 3 with all of an epilogue, half the time at any alignment.
inline tdm::selftest::gemm_case case_for(const tdm::gemm::plan& each, int way,
                                         std::mt19937& random) {
  using namespace tdm::gemm;
  const problem& p = each.problem;
  const auto ragged = [&](int whole) {
    return static_cast<std::int64_t>(whole + 1 + random() % 24);
  };
  const int unit = p.inputs.microscaled() ? p.inputs.block : p.inputs.scaled() ? 32 : 8;
  // The simulator is slow, so there only a kernel with one split laps its ring.
  const int laps = each.device.chip == tdm::target::hopper ? std::min(each.splits, 2) : 1;
  const int steps = std::max((each.tile.stages + 1) * laps, each.splits);
  tdm::selftest::gemm_case c{
      .problem = {ragged(each.tile.m * (random() % 2 == 0 ? 1 : 0)), ragged(each.tile.n),
                  std::max(steps * each.tile.k, each.splits * each.k_unit) + ragged(0) / 8 * unit,
                  1, p.inputs,
                  way == 1   ? data_type::f32
                  : way == 3 ? static_cast<data_type>(random() % 3)
                             : p.output,
                  p.layout},
      .options = {.split_k = each.splits, .kernel = each.kernel_name()},
      .seed = static_cast<std::uint32_t>(random()),
      .factors = p.inputs.b_scale == scale_format::e4m3};
  // A checkpoint's weights come with B's factor alone.
  c.b_factor_alone = c.factors && p.inputs.weights_only() && random() % 2 == 0;
  // TMA needs the rows of a [K,N] matrix aligned.
  if (way < 3 || random() % 2 == 0 || p.layout == input_layout::kn)
    c.problem.n = (c.problem.n + 7) / 8 * 8;
  if (way >= 2) c.bias = random() % 2 == 0 ? c.problem.output : data_type::f32;
  if (way == 3) {
    c.alpha = -0.5F;
    c.activation = activation::relu;
    c.residual = tdm::selftest::residual_place::apart;
  }
  return c;
}

/// Each kernel runs in its form for calls with no epilogue. Compiling takes the time, so only in
/// bf16 does each also run in its general form and with a fixed epilogue; in other formats they
/// take turns. With `fixed` sizes, only the kernels without splits run.
inline void expect_every_kernel_exact(
    const tdm::gemm::input_format& format,
    tdm::gemm::input_layout layout = tdm::gemm::input_layout::row_major,
    const tdm::gemm::problem& fixed = {}) {
  using namespace tdm::gemm;
  const bool hopper = current_device().chip == tdm::target::hopper;
  const bool thorough = format == formats::bf16 && layout == input_layout::row_major;
  const data_type half = format.a == element_format::f16 ? data_type::f16 : data_type::bf16;
  std::mt19937 random(11);
  std::set<std::pair<std::string, int>> seen;
  std::set<std::pair<std::string, int>> kernels;
  std::vector<tdm::selftest::gemm_case> cases;
  for (const int splits : {1, 2, 3, 4, 8, 13}) {
    for (const plan& each : candidate_plans({1024, 1024, 8192, 1, format, half, layout},
                                            current_device(), {.split_k = splits})) {
      // Hopper's kernels take their split count, cluster shape and columns at run time.
      plan kind = each;
      kind.columns = each.tile.n;
      const int variant = each.fused ? each.splits : std::min(each.splits, 2);
      if ((fixed.m != 0 && splits > 1) || !seen.emplace(kind.kernel_name(), variant).second)
        continue;
      kind.peers_n = std::min(kind.peers_m * kind.peers_n, 2);
      kind.peers_m = 1;
      const bool is_new =
          kernels.emplace(kind.kernel_name(), each.fused && !hopper ? each.splits : 0).second;

      const auto add = [&](int way, bool specialised) {
        cases.push_back(case_for(each, way, random));
        cases.back().specialised = specialised;
        if (fixed.m != 0) cases.back().problem = fixed;
      };
      if (is_new || each.fused || thorough) add(0, true);
      const int turn = static_cast<int>(kernels.size() % 6);
      if (fixed.m != 0) continue;
      if (thorough || (is_new && turn == 1)) add(static_cast<int>(seen.size() % 4), false);
      if (is_new && (thorough ? turn % 2 == 0 : turn == 3))
        add(2 + static_cast<int>(random() % 2), true);
    }
  }
  EXPECT_EQ(tdm::selftest::check_gemms(cases), "");
  if (fixed.m == 0)
    EXPECT_EQ(kernels.size(), kernels_shipped(current_device().chip, format, layout));
}
