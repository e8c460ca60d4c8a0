// Runs each kernel that the library ships for a format.
#pragma once

#include <gtest/gtest.h>

#include <random>
#include <set>

#include "selftest/gemm_harness.hpp"

/// How many kernels the catalogue has, counted by hand from its tables. A kernel is a tile with no
/// cluster, with multicast, or with the fused reduce; on gfx1250 that last is three kernels.
inline std::size_t kernels_shipped(tdm::target chip, const tdm::gemm::input_format& format,
                                   tdm::gemm::input_layout layout) {
  using namespace tdm::gemm;
  const bool hopper = chip == tdm::target::hopper;
  if (format.microscaled()) return hopper ? 1 + 1 : 2 + 2 + 2 * 3;
  if (!format.scaled())
    return !hopper ? 5 + 5 + 4 * 3 : layout == input_layout::kn ? 5 + 3 + 4 : 26 + 6 + 22;
  const bool fp8 = format.b == element_format::fp8;
  const std::size_t tiles = fp8 && format.block % 128 != 0                                     ? 1
                            : !hopper                                                          ? 2
                            : layout == input_layout::repacked || format == formats::fp8_block ? 5
                            : fp8 && format.a != element_format::f16                           ? 4
                                                                                               : 2;
  return hopper ? 2 * tiles : tiles + 3;
}

/// On seeded ragged shapes, with K long enough to lap the ring. Each kernel runs in each way by
/// which it can store: with nothing to do, as the benchmark does; with a bias; and with all of an
/// epilogue, at any alignment. With `fixed` sizes, only the kernels without splits run.
inline void expect_every_kernel_exact(
    const tdm::gemm::input_format& format,
    tdm::gemm::input_layout layout = tdm::gemm::input_layout::row_major,
    const tdm::gemm::problem& fixed = {}) {
  using namespace tdm::gemm;
  const bool hopper = current_device().chip == tdm::target::hopper;
  const data_type narrow = format.a == element_format::f16 ? data_type::f16 : data_type::bf16;
  std::mt19937 random(11);
  std::set<std::pair<std::string, int>> seen;
  std::set<std::pair<std::string, int>> kernels;
  for (const int splits : {1, 2, 3, 4, 8, 13}) {
    for (const plan& each : candidate_plans({1024, 1024, 8192, 1, format, narrow, layout},
                                            current_device(), {.split_k = splits})) {
      // Hopper's kernels take their split count, cluster shape and columns at run time.
      plan kind = each;
      kind.columns = each.tile.n;
      const int variant = each.fused ? each.splits : std::min(each.splits, 2);
      if ((fixed.m != 0 && splits > 1) || !seen.emplace(kind.kernel_name(), variant).second)
        continue;
      kind.peers_n = std::min(kind.peers_m * kind.peers_n, 2);
      kind.peers_m = 1;
      kernels.emplace(kind.kernel_name(), each.fused && !hopper ? each.splits : 0);

      const auto ragged = [&](int whole) {
        return static_cast<std::int64_t>(whole + 1 + random() % 24);
      };
      const int unit = format.microscaled() ? format.block : format.scaled() ? 32 : 8;
      const int steps =
          std::max((each.tile.stages + 1) * (hopper ? std::min(each.splits, 2) : 1), each.splits);
      // The simulator is slow, so there the kernels take the four cases in turn.
      const int first = hopper ? 0 : static_cast<int>(seen.size() % 4);
      for (int way = first; way < (hopper && fixed.m == 0 ? 4 : first + 1); ++way) {
        tdm::selftest::gemm_case c{
            .problem = {ragged(each.tile.m * (random() % 2 == 0 ? 1 : 0)), ragged(each.tile.n),
                        steps * each.tile.k + ragged(0) / 8 * unit, 1, format,
                        way == 1   ? data_type::f32
                        : way == 3 ? static_cast<data_type>(random() % 3)
                                   : narrow,
                        layout},
            .options = {.split_k = each.splits, .kernel = each.kernel_name()},
            .seed = static_cast<std::uint32_t>(random()),
            .factors = format.b_scale == scale_format::e4m3};
        // TMA needs the rows of a [K,N] matrix aligned.
        if (way < 3 || random() % 2 == 0 || layout == input_layout::kn)
          c.problem.n = (c.problem.n + 7) / 8 * 8;
        if (fixed.m != 0) c.problem = fixed;
        if (way >= 2) c.bias = random() % 2 == 0 ? c.problem.output : data_type::f32;
        if (way == 3) {
          c.alpha = -0.5F;
          c.activation = activation::relu;
          c.residual = tdm::selftest::residual_place::apart;
        }
        EXPECT_EQ(tdm::selftest::check_gemm(c), "");
        // A checkpoint's weights come so, and on Hopper that takes other store paths.
        c.b_factor_alone = c.factors && format.weights_only();
        if (c.b_factor_alone) EXPECT_EQ(tdm::selftest::check_gemm(c), "");
      }
    }
  }
  if (fixed.m == 0)
    EXPECT_EQ(kernels.size(), kernels_shipped(current_device().chip, format, layout));
}
