// Runs each kernel that the library ships for a format.
#pragma once

#include <gtest/gtest.h>

#include <random>
#include <set>

#include "selftest/gemm_harness.hpp"

/// On seeded ragged shapes, or on `fixed` if that has sizes. K is long enough to lap the ring.
inline void expect_every_kernel_exact(
    const tdm::gemm::input_format& format,
    tdm::gemm::input_layout layout = tdm::gemm::input_layout::row_major,
    const tdm::gemm::problem& fixed = {}) {
  using namespace tdm::gemm;
  std::mt19937 random(11);
  std::set<std::pair<std::string, int>> seen;
  for (const int splits : {1, 2, 3, 4, 8, 13}) {
    for (const plan& each :
         candidate_plans({1024, 1024, 8192, 1, format}, current_device(), {.split_k = splits})) {
      // Hopper's kernels take their split count, cluster shape and columns at run time.
      const bool hopper = each.device.chip == tdm::target::hopper;
      plan kind = each;
      kind.columns = each.tile.n;
      const int variant = each.fused ? each.splits : std::min(each.splits, 2);
      if ((fixed.m != 0 && splits > 1) || !seen.emplace(kind.kernel_name(), variant).second)
        continue;
      const auto ragged = [&](int whole) {
        return static_cast<std::int64_t>(whole + 1 + random() % 24);
      };
      const int unit = format.scaled() ? format.block : 8;
      const int steps =
          std::max((each.tile.stages + 1) * (hopper ? std::min(each.splits, 2) : 1), each.splits);
      const auto output = static_cast<data_type>(random() % 3);
      problem what{ragged(each.tile.m * (random() % 2 == 0 ? 1 : 0)),
                   ragged(each.tile.n),
                   steps * each.tile.k + ragged(0) / 8 * unit,
                   1,
                   format,
                   output,
                   layout};
      if (random() % 2 == 0) what.n = (what.n + 7) / 8 * 8;
      if (fixed.m != 0) what = fixed;
      const options how{.split_k = each.splits, .kernel = each.kernel_name()};
      EXPECT_EQ(tdm::selftest::check_gemm({.problem = what,
                                           .options = how,
                                           .seed = static_cast<std::uint32_t>(random()),
                                           .bias = what.output,
                                           .factors = format == formats::nvfp4}),
                "");
    }
  }
  EXPECT_GE(seen.size(), 10);
}
