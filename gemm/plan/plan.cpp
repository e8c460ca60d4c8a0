#include "tdm/gemm/plan.hpp"

#include <algorithm>
#include <ranges>
#include <tuple>

#include "gemm/plan/correction.hpp"
#include "gemm/plan/cost.hpp"
#include "gemm/plan/limits.hpp"
#include "gemm/plan/pruning.hpp"
#include "tdm/gemm/call.hpp"
#include "tdm/gemm/detail/kernel_spec.hpp"
#include "tdm/integer.hpp"

namespace tdm::gemm {
namespace {

/// The split count of a batch-invariant plan is the one that suits this M.
constexpr std::int64_t invariant_m = 32;

/// Up to this M, narrow weights get only decode tiles. Beyond it, a tile for prefill can win on
/// large weights, although many of its rows are empty.
constexpr std::int64_t most_decode_rows = 32;

/// Correcting a cost is slow, so only this many of the cheapest choices under each overlap are
/// corrected.
constexpr std::size_t shortlisted = 16;

namespace pruning = detail::pruning;
using detail::invariant_k_unit;
using detail::max_workgroups;
using integer::ceil_div;

/// For the splits of a product with one weight.
std::size_t bytes_for_sums(const plan& p) {
  if (p.launches() == 2)
    return p.problem.batch * p.splits * p.problem.m * partial_pitch(p.problem.n) *
           size_of(p.partials);
  // Hopper's fused reduce goes through the cluster's shared memory.
  if (!p.fused || p.device.chip == target::hopper) return 0;
  return p.workgroups() * p.tile.m * p.tile.n * sizeof(float);
}

plan with_only_part(plan whole, int part) {
  whole.problem.n = whole.problem.parts[part];
  whole.problem.parts = {};
  return whole;
}

/// The sums of each weight, and then A's normalised rows. A plan that fuses the norm has room for
/// those too, since some calls do not suit its kernel.
std::size_t workspace_of(const plan& p) {
  const problem& what = p.problem;
  std::size_t bytes = what.part_count() == 0 ? bytes_for_sums(p) : 0;
  for (int i = 0; i < what.part_count(); ++i)
    bytes += integer::round_up(bytes_for_sums(with_only_part(p, i)), workspace_alignment);
  if (!what.norm) return bytes;
  return integer::round_up(bytes, workspace_alignment) +
         2 * what.batch * what.m * normalised_pitch(what.k);
}

/// What sets one plan for a problem apart from the others.
struct choice {
  const tiling* tile;
  int rows, columns, k_unit;
  int splits = 1;
  bool fused = false;
  int peers_m = 1, peers_n = 1;
  /// Under each overlap, or under none where that is cheaper.
  std::array<double, 3> costs{};

  void set_costs(const std::array<double, 3>& of_product, double of_neighbours) {
    for (std::size_t i = 0; i < costs.size(); ++i)
      costs[i] = std::min(of_product[0], of_product[i]) + of_neighbours;
  }

  /// Choices with the same key add the same numbers in the same order.
  [[nodiscard]] std::pair<int, int> sum_key() const { return {splits, splits == 1 ? 0 : k_unit}; }
};

class search {
 public:
  /// With `exact_splits`, only that count will do.
  search(const problem& what, const device_model& device, const options& how, int exact_splits)
      : how_(how),
        exact_splits_(exact_splits),
        clusters_(how.clusters && device.clusters),
        hopper_(device.chip == target::hopper),
        corrects_(hopper_ && detail::has_correction(what)) {
    plan_.problem = what;
    plan_.device = device;
    plan_.partials = how.partials;
    plan_.asked = how;
  }

  /// On Hopper there are thousands of choices, so unless something is asked for, it weighs only the
  /// promising ones.
  std::optional<plan> best() {
    const bool free = how_.kernel.empty() && how_.split_k == 0 && exact_splits_ == 0 &&
                      how_.multicast != true && !how_.reduce;
    if (hopper_ && free) enumerate(true);
    if (found_.empty()) enumerate(false);
    if (found_.empty()) return std::nullopt;
    if (corrects_ && how_.split_k == 0) keep_shortlist();
    correct_costs();
    // The splits decide the bits, and so must not follow the overlap. So the split count is the one
    // with the lowest cost over all three overlaps together, where each overlap may use its own
    // best tile.
    std::vector<choice> sums;
    for (const choice& each : found_) {
      auto same = std::ranges::find(sums, each.sum_key(), &choice::sum_key);
      if (same == sums.end()) same = sums.insert(same, each);
      for (std::size_t i = 0; i < each.costs.size(); ++i)
        same->costs[i] = std::min(same->costs[i], each.costs[i]);
    }
    const auto key =
        std::ranges::min(sums, {}, [&](const choice& c) {
          return std::pair(shortfall(c), c.costs[0] * c.costs[0] * c.costs[1] * c.costs[2]);
        }).sum_key();
    return made(std::ranges::min(
        found_, {}, [&](const choice& c) { return std::pair(c.sum_key() != key, cost(c)); }));
  }

  std::vector<plan> all() {
    std::optional<plan> first = best();
    if (!first) return {};
    enumerate(false);
    correct_costs();
    std::ranges::stable_sort(found_, {},
                             [&](const choice& c) { return std::pair(shortfall(c), cost(c)); });
    const auto identity = [](const plan& p) {
      return std::tie(p.tile, p.columns, p.splits, p.fused, p.peers_m, p.peers_n);
    };
    std::vector<plan> plans{*first};
    for (const choice& each : found_) {
      if (plan other = made(each); identity(other) != identity(*first))
        plans.push_back(std::move(other));
    }
    return plans;
  }

 private:
  /// A count that was asked for is met as nearly as any kernel can.
  [[nodiscard]] int shortfall(const choice& c) const {
    return how_.split_k == 0 ? 0 : how_.split_k - c.splits;
  }
  [[nodiscard]] double cost(const choice& c) const {
    return c.costs[static_cast<int>(how_.overlap)];
  }

  const plan& with(const choice& c) {
    plan_.tile = *c.tile;
    std::tie(plan_.rows, plan_.columns, plan_.k_unit, plan_.splits, plan_.fused, plan_.peers_m,
             plan_.peers_n) =
        std::tie(c.rows, c.columns, c.k_unit, c.splits, c.fused, c.peers_m, c.peers_n);
    return plan_;
  }

  plan made(const choice& c) {
    plan whole = with(c);
    whole.workspace_bytes = workspace_of(whole);
    whole.cost = cost(c);
    if (hopper_ && cost(c) < c.costs[0]) {
      whole.overlap = how_.overlap;
      whole.prefetched_steps = detail::steps_to_prefetch(whole);
    }
    return whole;
  }

  void keep_shortlist() {
    if (found_.size() <= shortlisted) return;
    std::array<double, 3> most{};
    for (std::size_t i = 0; i < most.size(); ++i) {
      std::array<double, shortlisted> cheapest{};
      std::ranges::partial_sort_copy(
          found_ | std::views::transform([i](const choice& c) { return c.costs[i]; }), cheapest);
      most[i] = cheapest.back();
    }
    std::erase_if(
        found_, [&](const choice& c) { return std::ranges::equal(c.costs, most, std::greater{}); });
  }

  void correct_costs() {
    if (!corrects_) return;
    for (choice& each : found_) {
      const plan& candidate = with(each);
      each.set_costs(detail::corrected_costs(detail::features_on_hopper(candidate)),
                     detail::cost_of_neighbours(candidate));
    }
  }

  void enumerate(bool only_promising) {
    found_.clear();
    only_promising_ = only_promising;
    const problem& p = plan_.problem;
    const bool evened = hopper_ && !p.inputs.microscaled();
    const auto rows_in = [&](const tiling& tile) {
      return evened ? static_cast<int>(ceil_div(p.m, ceil_div(p.m, tile.m))) : tile.m;
    };
    for (const tiling& tile : detail::tiles_for(plan_.device.chip, p.inputs, p.layout)) {
      if (only_promising && !pruning::keeps_tile(p, tile, tile.n)) continue;
      // The deep tiles would move the ends of batch-invariant splits. They are also too narrow
      // for a gate, and leave no LDS for a norm.
      if (detail::is_deep(tile) && (how_.batch_invariant || p.gate != gating::none || p.norm))
        continue;
      for (const int columns :
           evened&& p.layout != input_layout::kn ? column_counts(tile) : std::vector{tile.n}) {
        if (!only_promising || pruning::keeps_tile(p, tile, columns))
          add_tile(tile, rows_in(tile), columns);
      }
    }
    if (p.m <= most_decode_rows && how_.kernel.empty()) return;
    for (const tiling& tile : detail::prefill_tiles_for(plan_.device.chip, p.inputs))
      add_tile(tile, rows_in(tile), tile.n);
  }

  void add_tile(const tiling& tile, int rows, int columns) {
    const problem& p = plan_.problem;
    // The halves of a gate lie in different tiles, and so meet only in the workspace.
    const bool can_fuse = clusters_ && p.gate != gating::halves;
    const choice base{&tile, rows, columns,
                      how_.batch_invariant ? invariant_k_unit : detail::k_unit_of(p.inputs, tile)};
    if (how_.reduce != reduction::fused || !can_fuse) add_pipeline(base, false, can_fuse);
    if (how_.reduce != reduction::workspace && can_fuse && how_.partials == data_type::f32)
      add_pipeline(base, true, true);
  }

  /// How many of the tile's columns Hopper may use. Below these, a narrower tile does better.
  [[nodiscard]] std::vector<int> column_counts(const tiling& tile) const {
    if (only_promising_ && detail::expects_unaligned_rows(plan_.problem)) return {tile.n};
    const problem& p = plan_.problem;
    const int least = tile.waves_m > 1 ? tile.n - 8 : tile.n - 56;
    std::vector<int> counts;
    for (int columns = least; columns <= tile.n; columns += 8) {
      const bool fewer_tiles =
          counts.empty() || p.tiles_across(columns) < p.tiles_across(counts.back());
      if (fewer_tiles || !how_.kernel.empty()) counts.push_back(columns);
    }
    return counts;
  }

  template <class Use>
  void each_split_count(const choice& base, bool fused, Use use) const {
    const problem& p = plan_.problem;
    const auto units = static_cast<int>(ceil_div(p.k, base.k_unit));
    const auto exists = [&](int splits) {
      return splits <= units &&
             (!fused || splits == 1 ||
              detail::has_fused(plan_.device.chip, p.inputs, *base.tile, splits));
    };
    if (exact_splits_ != 0 || how_.split_k != 0) {
      int splits = exact_splits_ != 0 ? exact_splits_ : how_.split_k;
      while (exact_splits_ == 0 && !exists(splits)) --splits;
      if (exists(splits)) use(splits);
      return;
    }
    const std::int64_t tiles = p.batch * ceil_div(p.m, base.rows) * p.tiles_across(base.columns);
    const std::int64_t chip = plan_.device.compute_units;
    // Narrow weights want several workgroups on a compute unit.
    const std::int64_t full = (p.inputs.scaled() ? 4 : 3) * chip;
    // Splitting further only queues work behind a chip that is already full.
    for (int splits = 1; splits <= 64 && (splits <= 2 || tiles * (splits - 1) < full);
         splits += splits < 16 ? 1 : 4) {
      if (only_promising_ && !pruning::keeps_split_count(p, plan_.device, tiles, units, splits))
        continue;
      if (exists(splits)) use(splits);
    }
  }

  void add_pipeline(const choice& base, bool fused, bool can_fuse) {
    const problem& p = plan_.problem;
    each_split_count(base, fused, [&](int splits) {
      // One split needs no reduction, and is the same plan under either.
      if (splits == 1 && fused && how_.reduce != reduction::fused) return;
      if (only_promising_ && !fused && can_fuse && how_.partials == data_type::f32 && splits > 1 &&
          !pruning::keeps_second_launch(p, splits))
        return;
      choice next = base;
      next.splits = splits;
      next.fused = fused && splits > 1;
      if (how_.multicast != true) add(next);
      if (how_.multicast == false || !clusters_ || next.fused ||
          (only_promising_ && !pruning::keeps_multicast(p)))
        return;
      for (const auto& [m, n] : {std::pair{1, 2}, {2, 1}, {2, 2}, {1, 4}}) {
        next.peers_m = m;
        next.peers_n = n;
        const bool filled =
            (m == 1 || p.m > base.tile->m) && (n == 1 || p.n > std::int64_t{n - 1} * base.tile->n);
        const bool insisted = how_.multicast == true || !how_.kernel.empty();
        if ((filled || insisted) &&
            detail::has_multicast(plan_.device.chip, p.inputs, *base.tile, m, n))
          add(next);
      }
    });
  }

  void add(choice next) {
    const plan& candidate = with(next);
    const problem& p = candidate.problem;
    if (!how_.kernel.empty() && candidate.kernel_name() != how_.kernel) return;
    if (only_promising_ && !pruning::keeps_plan(candidate)) return;
    const std::int64_t workgroups = candidate.workgroups();
    if (workgroups > max_workgroups) return;
    if (hopper_ && candidate.fused) {
      // The clusters lie along the grid's y, in this tile and in the one that may stand in for it.
      const tiling& other = detail::stand_in_tile(candidate);
      const std::int64_t clusters = p.batch * ceil_div(p.m, other.m) * p.tiles_across(other.n);
      if (std::max(clusters, workgroups / candidate.splits) > 65535) return;
    }
    if (candidate.launches() == 2 && p.batch * p.m * ceil_div(p.n, 128) > 4 * max_workgroups)
      return;
    if (hopper_) {
      next.set_costs(detail::costs_on_hopper(candidate), detail::cost_of_neighbours(candidate));
    } else {
      next.costs.fill(detail::on_gfx1250(candidate).total() +
                      detail::cost_of_neighbours(candidate));
    }
    found_.push_back(next);
  }

  const options& how_;
  int exact_splits_;
  bool clusters_, hopper_, corrects_;
  bool only_promising_ = false;
  plan plan_;  ///< The problem, with the choice that was last looked at.
  std::vector<choice> found_;
};

/// Every pipeline adds the same splits in the same order, so batch invariance needs only a split
/// count that does not depend on M.
int invariant_splits(problem what, const device_model& device, const options& how) {
  what.m = invariant_m;
  what.batch = 1;
  options any_kernel = how;
  any_kernel.kernel.clear();
  const std::optional<plan> best = search(what, device, any_kernel, 0).best();
  return best ? best->splits : 1;
}

search search_for(const problem& what, const device_model& device, const options& how) {
  detail::check_limits(what, device, how);
  return {what, device, how, how.batch_invariant ? invariant_splits(what, device, how) : 0};
}

}  // namespace

std::vector<plan> candidate_plans(const problem& what, const device_model& device,
                                  const options& how) {
  return search_for(what, device, how).all();
}

plan with_tile(const plan& chosen, const tiling& tile) {
  require_range("tile.m", tile.m, 16, 512);
  require_range("tile.n", tile.n, 16, 4096);
  require_range("tile.k", tile.k, 16, 4096);
  plan other = chosen;
  if (chosen.splits == 1) other.k_unit = tile.k;
  if (other.k_unit % tile.k != 0)
    refuse("tile.k", tile.k, "a divisor of the plan's k_unit, " + std::to_string(chosen.k_unit));
  other.tile = tile;
  other.rows = tile.m;
  other.columns = tile.n;
  other.peers_m = other.peers_n = 1;
  require_range("the workgroups", other.workgroups(), 1, INT32_MAX);
  other.workspace_bytes = workspace_of(other);
  return other;
}

bool fuses_norm(const plan& chosen) { return detail::norm_shape_of(chosen).rows != 0; }

plan without_norm(const plan& chosen) {
  plan other = chosen;
  other.problem.norm = false;
  other.workspace_bytes = workspace_of(other);
  return other;
}

plan plan_of_part(const plan& chosen, int part) {
  require_range("the part", part, 0, chosen.problem.part_count() - 1);
  plan other = with_only_part(chosen, part);
  other.workspace_bytes = workspace_of(other);
  return other;
}

plan make_plan(const problem& what, const device_model& device, const options& how) {
  if (std::optional<plan> best = search_for(what, device, how).best()) {
    if (device.loader != nullptr) device.loader(*best, false);
    return std::move(*best);
  }
  if (!how.kernel.empty())
    throw invalid_argument("there is no kernel '" + how.kernel +
                           "' for this device, problem and options");
  throw invalid_argument("no kernel meets these options within " + std::to_string(max_workgroups) +
                         " workgroups; ask for fewer splits, or a smaller batch");
}

}  // namespace tdm::gemm
