// The stricter rules are known to hold only for the problems whose plans were timed to train the
// correction, and so ask `has_correction`.
#include "gemm/plan/pruning.hpp"

#include <algorithm>

#include "gemm/plan/correction.hpp"
#include "gemm/plan/cost.hpp"
#include "tdm/gemm/detail/catalogue.hpp"
#include "tdm/integer.hpp"

namespace tdm::gemm::detail::pruning {

bool keeps_tile(const problem& p, const tiling& tile, int columns) {
  if (expects_unaligned_rows(p)) {
    const tiling& stand_in = hopper_unaligned_tiles[p.m <= 48 || p.n <= 64 ? 0 : 1];
    return tile.m == stand_in.m && tile.n == stand_in.n && tile.k == stand_in.k &&
           columns == tile.n;
  }
  // With quantised weights, the model of the decode tiles was fitted only up to 256 rows. Beyond
  // that it is too hopeful, and the tiles for prefill do better.
  if (p.inputs.scaled())
    return p.m <= 256 || p.n <= 64 || prefill_tiles_for(target::hopper, p.inputs).empty();
  const bool fills_rows = tile.m < 2 * p.m || tile.m == 16 ||
                          (tile.m == 64 && tile.n <= 32 && (p.m > 16 || p.n <= 256));
  const bool few_row_tiles = p.m <= 4 * tile.m || tile.m >= 128 || p.n <= 512;
  const bool whole_sectors = p.m <= 64 || p.m > 256 || columns % 16 == 0 || columns >= p.n;
  return fills_rows && few_row_tiles && whole_sectors && 3 * columns > tile.n;
}

bool keeps_split_count(const problem& p, const device_model& device, std::int64_t tiles, int steps,
                       int splits) {
  const std::int64_t chip = device.compute_units;
  const bool overfills = !p.inputs.scaled() && splits > 2 && tiles * (splits - 1) >= 2 * chip;
  const bool leaves_it_idle = 5 * tiles * splits < 2 * chip && 2 * splits < std::min(steps, 16);
  return !overfills && !leaves_it_idle;
}

bool keeps_second_launch(const problem& p, int splits) {
  if (splits > 16) return true;
  // A second launch loses to the fused reduce with few rows or short splits.
  return p.m > 32 && (!has_correction(p) || (p.m > 64 && p.k >= 700 * splits));
}

bool keeps_multicast(const problem& p) { return p.m > 128 && !has_correction(p); }

bool keeps_plan(const plan& p) {
  if (p.splits == 1 || p.splits > 16 || !has_correction(p.problem)) return true;
  // With one split fewer, the longest split would be no longer, so this count gains nothing.
  const std::int64_t steps = integer::ceil_div(p.problem.k, p.k_unit);
  if (integer::ceil_div(steps, p.splits) == integer::ceil_div(steps, p.splits - 1)) return false;
  return (p.problem.m <= 64 || p.workgroups() <= p.device.compute_units) &&
         (!p.fused || p.splits <= 8 || p.tile.m * p.tile.n <= 64 * 64);
}

}  // namespace tdm::gemm::detail::pruning
