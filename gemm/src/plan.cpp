#include "tdm/gemm/plan.hpp"

#include <algorithm>

#include "gemm/src/cost.hpp"
#include "tdm/gemm/call.hpp"
#include "tdm/gemm/detail/catalogue.hpp"
#include "tdm/integer.hpp"

namespace tdm::gemm {
namespace {

/// A multiple of every tile's depth, so that splits start at the same K under any tile.
constexpr int invariant_k_unit = 256;
/// The split count of a batch-invariant plan is the one that suits this M.
constexpr std::int64_t invariant_m = 32;
/// HIP counts a grid in threads, 32 bits to an axis.
constexpr std::int64_t max_workgroups = (std::int64_t{1} << 24) - 1;

using integer::ceil_div;

std::size_t workspace_of(const plan& p) {
  if (p.launches() == 2)
    return p.problem.batch * p.splits * p.problem.m * partial_pitch(p.problem.n) *
           size_of(p.partials);
  // Hopper's fused reduce goes through the cluster's shared memory.
  if (!p.fused || p.device.chip == target::hopper) return 0;
  return p.workgroups() * p.tile.m * p.tile.n * sizeof(float);
}

void check_format(const problem& p, target chip) {
  constexpr const char* rules[] = {nullptr,
                                   TDM_GEMM_RULE_PLAIN,
                                   (TDM_GEMM_RULE_BLOCK),
                                   TDM_GEMM_RULE_FP4_SCALE,
                                   TDM_GEMM_RULE_SAME_SCALE,
                                   TDM_GEMM_RULE_QUANTISE};
  if (const char* rule = rules[static_cast<int>(broken_rule(p.inputs))])
    throw invalid_argument(rule);
  if (!p.inputs.scaled()) {
    if (p.layout == input_layout::preshuffled)
      throw invalid_argument("only block-scaled formats can be preshuffled");
    return;
  }
  if (p.layout == input_layout::kn)
    throw invalid_argument("B can be [K,N] only in bf16 or f16; the format is " +
                           name_of(p.inputs));
  if (chip == target::hopper) {
    throw invalid_argument("Hopper has no block-scaled matrix instruction, so it cannot run " +
                           name_of(p.inputs) + "; use bf16 or f16 there, or the simulator");
  }
  if (p.k % p.inputs.block != 0)
    refuse("K", p.k, "a multiple of the block, " + std::to_string(p.inputs.block));
}

void check(const problem& p, const device_model& device, const options& how) {
  require_range("M", p.m, 1, max_extent);
  require_range("N", p.n, 1, max_extent);
  require_range("K", p.k, 1, max_extent);
  require_range("batch", p.batch, 1, max_extent);
  const std::int64_t most = max_elements / p.batch;
  require_range("M * K", p.m * p.k, 1, most);
  require_range("N * K", p.n * p.k, 1, most);
  require_range("M * N", p.m * p.n, 1, most);
  require_range("the output type", static_cast<int>(p.output), 0, static_cast<int>(data_type::f32));
  require_range("compute_units", device.compute_units, 1, 65536);
  require_range("split_k", how.split_k, 0, max_splits);
  require_range("the layout", static_cast<int>(p.layout), 0, static_cast<int>(input_layout::kn));
  require_range("the gate", static_cast<int>(p.gate), 0, static_cast<int>(gating::interleaved));
  require_range("overlap", static_cast<int>(how.overlap), 0, static_cast<int>(overlap::weights));
  if (p.gate != gating::none && p.n % 2 != 0) refuse("N", p.n, "even, with a gate");
  check_format(p, device.chip);
  if (how.partials != data_type::f32 && how.partials != data_type::bf16)
    throw invalid_argument("partial sums must be f32 or bf16");
  if (how.partials == data_type::bf16 && how.reduce == reduction::fused) {
    throw invalid_argument(
        "the fused reduce keeps its partial sums in f32; use the workspace for bf16");
  }
  if (!how.clusters && how.multicast == true)
    throw invalid_argument("multicast needs clusters, which are switched off");
  if (!device.clusters && how.multicast == true)
    throw invalid_argument("multicast needs clusters, which this device does not have");
  if (how.multicast == true && how.reduce == reduction::fused) {
    throw invalid_argument("a cluster either multicasts or holds the fused reduce; ask for one");
  }
}

class search {
 public:
  /// With `exact_splits`, only that count will do.
  search(const problem& what, const device_model& device, const options& how, int exact_splits)
      : how_(how), exact_splits_(exact_splits), clusters_(how.clusters && device.clusters) {
    base_.problem = what;
    base_.device = device;
    base_.partials = how.partials;
    base_.asked = how;
  }

  std::vector<plan> run() {
    for (const tiling& tile : detail::tiles_for(base_.device.chip, base_.problem.inputs.scaled(),
                                                base_.problem.layout)) {
      base_.tile = tile;
      base_.k_unit = how_.batch_invariant ? invariant_k_unit : tile.k;
      const bool evened = base_.device.chip == target::hopper;
      const std::int64_t m = base_.problem.m;
      base_.rows = evened ? static_cast<int>(ceil_div(m, ceil_div(m, tile.m))) : tile.m;
      for (const int columns : evened&& base_.problem.layout != input_layout::kn
                                   ? column_counts()
                                   : std::vector{tile.n}) {
        base_.columns = columns;
        // The halves of a gate lie in different tiles, and so meet only in the workspace.
        const bool can_fuse = clusters_ && base_.problem.gate != gating::halves;
        if (how_.reduce != reduction::fused || !can_fuse) add_pipeline(false);
        if (how_.reduce != reduction::workspace && can_fuse && how_.partials == data_type::f32)
          add_pipeline(true);
      }
    }
    // A count that was asked for is met as nearly as any kernel can.
    const auto shortfall = [&](const plan& p) {
      return how_.split_k == 0 ? 0 : how_.split_k - p.splits;
    };
    std::ranges::stable_sort(found_, {},
                             [&](const plan& p) { return std::pair(shortfall(p), p.cost); });
    return std::move(found_);
  }

 private:
  /// How many of the tile's columns Hopper may use. Below these, a narrower tile does better.
  [[nodiscard]] std::vector<int> column_counts() const {
    const tiling& tile = base_.tile;
    const std::int64_t n = base_.problem.n;
    const int least = tile.waves_m > 1 ? tile.n - 8 : tile.n - 56;
    std::vector<int> counts;
    for (int columns = least; columns <= tile.n; columns += 8) {
      const bool fewer_tiles = counts.empty() || ceil_div(n, columns) < ceil_div(n, counts.back());
      if (fewer_tiles || !how_.kernel.empty()) counts.push_back(columns);
    }
    return counts;
  }

  [[nodiscard]] std::vector<int> split_counts(bool fused) const {
    const auto units = static_cast<int>(ceil_div(base_.problem.k, base_.k_unit));
    const auto exists = [&](int splits) {
      return splits <= units &&
             (!fused || splits == 1 || detail::has_fused(base_.device.chip, base_.tile, splits));
    };
    if (exact_splits_ != 0)
      return exists(exact_splits_) ? std::vector{exact_splits_} : std::vector<int>{};
    std::vector<int> counts;
    for (int splits = how_.split_k; splits > 0 && counts.empty(); --splits) {
      if (exists(splits)) counts.push_back(splits);
    }
    if (how_.split_k != 0) return counts;
    const std::int64_t tiles = base_.problem.batch * ceil_div(base_.problem.m, base_.rows) *
                               ceil_div(base_.problem.n, base_.columns);
    for (int splits = 1; splits <= 64; splits += splits < 16 ? 1 : 4) {
      // Splitting further only queues work behind a chip that is already full.
      const bool useful =
          splits <= 2 || tiles * (splits - 1) < std::int64_t{3} * base_.device.compute_units;
      if (exists(splits) && useful) counts.push_back(splits);
    }
    return counts;
  }

  void add_pipeline(bool fused) {
    for (const int splits : split_counts(fused)) {
      // One split needs no reduction, and is the same plan under either.
      if (splits == 1 && fused && how_.reduce != reduction::fused) continue;
      plan candidate = base_;
      candidate.splits = splits;
      candidate.fused = fused && splits > 1;
      if (how_.multicast != true) add(candidate);
      if (how_.multicast == false || !clusters_ || candidate.fused) continue;
      for (const auto& [m, n] : {std::pair{1, 2}, {2, 1}, {2, 2}, {1, 4}}) {
        candidate.peers_m = m;
        candidate.peers_n = n;
        const bool filled = (m == 1 || base_.problem.m > base_.tile.m) &&
                            (n == 1 || base_.problem.n > std::int64_t{n - 1} * base_.tile.n);
        const bool insisted = how_.multicast == true || !how_.kernel.empty();
        if ((filled || insisted) && detail::has_multicast(base_.device.chip, base_.tile, m, n)) {
          add(candidate);
        }
      }
    }
  }

  void add(plan candidate) {
    const problem& p = candidate.problem;
    const bool hopper = candidate.device.chip == target::hopper;
    if (!how_.kernel.empty() && candidate.kernel_name() != how_.kernel) return;
    if (candidate.workgroups() > max_workgroups) return;
    if (hopper && candidate.fused) {
      // The clusters lie along the grid's y, in this tile and in the one that may stand in for it.
      const tiling& other = detail::unaligned_tile_for(candidate);
      const std::int64_t clusters = p.batch * ceil_div(p.m, other.m) * ceil_div(p.n, other.n);
      if (std::max(clusters, candidate.workgroups() / candidate.splits) > 65535) return;
    }
    if (candidate.launches() == 2 && p.batch * p.m * ceil_div(p.n, 128) > 4 * max_workgroups)
      return;
    candidate.workspace_bytes = workspace_of(candidate);
    detail::settle_cost(candidate);
    found_.push_back(std::move(candidate));
  }

  const options& how_;
  int exact_splits_;
  bool clusters_;
  plan base_;
  std::vector<plan> found_;
};

/// Every pipeline adds the same splits in the same order, so only their count must not follow M.
int invariant_splits(problem what, const device_model& device, const options& how) {
  what.m = invariant_m;
  what.batch = 1;
  options any_kernel = how;
  any_kernel.kernel.clear();
  const std::vector<plan> plans = search(what, device, any_kernel, 0).run();
  return plans.empty() ? 1 : plans.front().splits;
}

}  // namespace

std::int64_t plan::workgroups() const {
  return problem.batch * splits * peers_m * ceil_div(problem.m, std::int64_t{rows} * peers_m) *
         peers_n * ceil_div(problem.n, std::int64_t{columns} * peers_n);
}

std::vector<plan> candidate_plans(const problem& what, const device_model& device,
                                  const options& how) {
  check(what, device, how);
  return search(what, device, how, how.batch_invariant ? invariant_splits(what, device, how) : 0)
      .run();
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

plan make_plan(const problem& what, const device_model& device, const options& how) {
  std::vector<plan> plans = candidate_plans(what, device, how);
  if (!plans.empty()) return std::move(plans.front());
  if (!how.kernel.empty())
    throw invalid_argument("there is no kernel '" + how.kernel +
                           "' for this device, problem and options");
  throw invalid_argument("no kernel meets these options within " + std::to_string(max_workgroups) +
                         " workgroups; ask for fewer splits, or a smaller batch");
}

}  // namespace tdm::gemm
