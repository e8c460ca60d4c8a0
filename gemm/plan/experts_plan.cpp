// Plans the experts' GEMM. The ids are not known, so it expects them to be spread evenly.
#include <algorithm>
#include <cmath>

#include "gemm/plan/cost_prefill.hpp"
#include "gemm/plan/limits.hpp"
#include "tdm/gemm/call.hpp"
#include "tdm/gemm/detail/catalogue.hpp"

namespace tdm::gemm {
namespace {

void check_experts(const experts_problem& p, const options& how) {
  require_range("tokens", p.tokens, 0, max_extent);
  require_range("top_k", p.top_k, 1, max_extent);
  require_range("tokens * top_k", p.choices(), 0, max_extent);
  require_range("experts", p.experts, 1, max_experts);
  require_range("experts * N * K", p.experts * std::min(p.n * p.k, max_elements), 1, max_elements);
  if (p.inputs.scaled() && !p.inputs.weights_only())
    throw invalid_argument("the format is " + name_of(p.inputs) +
                           "; experts take bf16 or f16, with or without quantised weights");
  if (p.gate == gating::separate)
    throw invalid_argument("experts cannot have a separate gate; join it to the up projection");
  if (how.reduce == reduction::fused || how.multicast == true || how.partials != data_type::f32)
    throw invalid_argument(
        "experts have no fused reduce, no multicast and no bf16 partial sums; leave those options "
        "out");
}

/// How many tiles of `rows` an expert needs on average, if its count of rows is spread around
/// `each` as that of random choices is.
double expected_row_tiles(double each, int rows) {
  const double deviation = std::sqrt(each);
  // The first few are needed almost surely. Each further one counts by the chance that it is.
  const auto sure = static_cast<std::int64_t>(std::max(each - 4 * deviation, 0.0)) / rows;
  const auto most_rows = static_cast<std::int64_t>(std::ceil(each + 4 * deviation));
  auto tiles = static_cast<double>(sure);
  for (std::int64_t full = sure * rows; full < most_rows; full += rows)
    tiles +=
        0.5 * std::erfc((static_cast<double>(full) + 0.5 - each) / (deviation * std::sqrt(2.0)));
  return tiles;
}

const tiling& tile_named(const std::string& wanted, std::span<const tiling> usual,
                         std::span<const tiling> for_prefill) {
  std::string names;
  for (const std::span<const tiling> tiles : {usual, for_prefill}) {
    for (const tiling& tile : tiles) {
      plan named;
      named.tile = tile;
      named.columns = tile.n;
      if (named.kernel_name() == wanted) return tile;
      names += (names.empty() ? "" : " or ") + named.kernel_name();
    }
  }
  throw invalid_argument("there is no kernel '" + wanted + "' for these experts; it must be " +
                         names);
}

const tiling& tile_for(const experts_plan& chosen, const options& how) {
  const experts_problem& p = chosen.problem;
  const device_model& device = chosen.product.device;
  std::span<const tiling> tiles = detail::experts_tiles_for(device.chip, p.inputs);
  const auto for_prefill = detail::experts_prefill_tiles_for(device.chip, p.inputs);
  if (!how.kernel.empty()) return tile_named(how.kernel, tiles, for_prefill);
  const double each = static_cast<double>(p.choices()) / static_cast<double>(p.experts);
  // With quantised weights, one wave gathers all the rows of the 64-row tile, so that tile is left
  // out. On an H200 the 32-row tile was the fastest at 24 rows for an expert, and the 80-row tile
  // about as fast or faster from 32 on. The limit lies between those two timings.
  constexpr int most_rows_for_32 = 28;
  constexpr int most_dense_decode_rows = 64;
  const bool skips_64 = p.inputs.scaled() && !for_prefill.empty();
  if (skips_64) tiles = tiles.first(tiles.size() - 1);
  if (each > (skips_64 ? most_rows_for_32 : most_dense_decode_rows) && !for_prefill.empty()) {
    const auto rounds_of = [&](const tiling& tile) {
      const double items = expected_row_tiles(each, tile.m) *
                           static_cast<double>(p.experts * integer::ceil_div(p.n, tile.n));
      return std::ceil(items / device.compute_units);
    };
    if (!p.inputs.scaled()) {
      // On an H200, the wide tile takes this many times as long as the one of half its width.
      constexpr double wide_cost = 1.6;
      const tiling& wide = for_prefill.front();
      return wide_cost * rounds_of(wide) < rounds_of(tiles.back()) ? wide : tiles.back();
    }
    return *std::ranges::min_element(for_prefill, {}, [&](const tiling& tile) {
      return rounds_of(tile) * detail::prefill_step(chosen.product.problem, tile);
    });
  }
  // The smallest that most experts fit in. Another tile of rows would read their weights again.
  const auto fits = [&](const tiling& tile) { return tile.m >= each + 1.5 * std::sqrt(each); };
  return *std::ranges::find_if(tiles.begin(), tiles.end() - 1, fits);
}

/// Splits only until the chip is full, and leaves each a few steps.
int splits_for(const experts_problem& p, const plan& product) {
  const auto experts = static_cast<double>(p.experts);
  const double active = experts * -std::expm1(-static_cast<double>(p.choices()) / experts);
  const double row_tiles =
      std::max({active, static_cast<double>(p.choices()) / product.tile.m, 1.0});
  const double tiles = row_tiles * std::ceil(static_cast<double>(p.n) / product.tile.n);
  // Widening needs more waves at work than loading does. On Hopper, the launch that adds up the
  // splits costs more than they gain.
  const bool fills_twice = p.inputs.scaled() && product.device.chip != target::hopper;
  const double wanted = product.device.compute_units * (fills_twice ? 2.0 : 1.0) / tiles;
  return static_cast<int>(std::clamp(std::min(wanted, static_cast<double>(p.k) / 512), 1.0, 16.0));
}

}  // namespace

experts_plan make_experts_plan(const experts_problem& what, const device_model& device,
                               const options& how) {
  require_range("N", what.n, 1, max_extent);
  require_range("K", what.k, 1, max_extent);
  check_experts(what, how);
  experts_plan chosen{what, {}};
  plan& product = chosen.product;
  product.problem = {std::max<std::int64_t>(what.choices(), 1),
                     what.n,
                     what.k,
                     1,
                     what.inputs,
                     what.output,
                     what.layout,
                     what.gate};
  detail::check_limits(product.problem, device, how);
  product.device = device;
  product.asked = how;
  product.tile = tile_for(chosen, how);
  product.rows = product.tile.m;
  product.columns = product.tile.n;
  product.k_unit =
      how.batch_invariant ? detail::invariant_k_unit : detail::k_unit_of(what.inputs, product.tile);
  const int splits = how.split_k != 0      ? how.split_k
                     : how.batch_invariant ? 1
                                           : splits_for(what, product);
  product.splits =
      static_cast<int>(std::min<std::int64_t>(splits, integer::ceil_div(what.k, product.k_unit)));
  if (device.chip == target::hopper) product.overlap = std::min(how.overlap, overlap::launch);
  // A prefill tile's stand-in is smaller, so there must be room for more tiles.
  experts_plan shortest = chosen;
  const std::span<const tiling> usual = detail::experts_tiles_for(device.chip, what.inputs);
  if (std::ranges::find(usual, product.tile) == usual.end()) shortest.product.tile = usual.back();
  require_range("the tiles that the ids may need",
                shortest.most_row_tiles() * integer::ceil_div(what.n, shortest.product.tile.n) *
                    product.splits,
                0, INT32_MAX / 2);
  require_range("the strips of 128 columns in Y", what.y_rows() * integer::ceil_div(what.n, 128), 0,
                4 * detail::max_workgroups);
  if (chosen.combines())
    product.workspace_bytes =
        product.splits * what.choices() * partial_pitch(what.n) * sizeof(float);
  chosen.workspace_bytes =
      what.tokens == 0 ? 0 : product.workspace_bytes + sorted_choices::bytes(shortest);
  if (device.loader != nullptr && what.tokens != 0) device.loader(product, true);
  return chosen;
}

std::string describe(const experts_plan& chosen) {
  const int splits = chosen.product.splits;
  return "kernel " + chosen.product.kernel_name() + ", grouped by expert, " +
         std::to_string(splits) + (splits == 1 ? " split, " : " splits, ") +
         (chosen.combines() ? "3" : "2") + " launches, " + std::to_string(chosen.workspace_bytes) +
         " bytes of workspace";
}

}  // namespace tdm::gemm
