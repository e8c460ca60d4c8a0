// What a plan costs on Hopper, under each kind of overlap. The model here is for bf16 and f16.
#include <algorithm>
#include <bit>
#include <cmath>

#include "gemm/plan/cost_narrow.hpp"
#include "gemm/plan/cost_prefill.hpp"
#include "gemm/plan/hopper_constants.hpp"
#include "tdm/gemm/detail/catalogue.hpp"
#include "tdm/limits.hpp"

namespace tdm::gemm::detail {
namespace {

constexpr hopper_constants fitted = {
#include "gemm/plan/fitted_constants.inc"
};

/// A prefetch holds up the loads behind it, so it should be no more than memory delivers in the gap
/// between two kernels.
constexpr double prefetched_megabytes = 3;

constexpr double element_megabytes = 2e-6;

/// Each of these alone would bound the main loop.
struct loop_limits {
  double matrix, loads, waits, l2, group, memory;

  /// The loop's time: the longest limit, plus a part of the others, since they overlap only in
  /// part.
  [[nodiscard]] double joined() const {
    // The norm of power 3.5.
    double powers = 0;
    for (const double each : {matrix, loads, waits, l2, group, memory})
      powers += each * each * each * std::sqrt(each);
    return std::pow(powers, 1 / 3.5);
  }

  [[nodiscard]] const char* longest() const {
    const double most = std::max({matrix, loads, waits, l2, group, memory});
    return most == memory                ? "memory bandwidth"
           : most == matrix              ? "the matrix units"
           : most == l2 || most == group ? "L2 bandwidth"
           : most == loads               ? "each compute unit's loads"
                                         : "memory latency";
  }
};

class hopper_model {
 public:
  explicit hopper_model(const plan& p, const hopper_constants& constants = fitted)
      : c_(constants),
        p_(p),
        t_(p.tile),
        groups_(static_cast<double>(p.workgroups())),
        k_(longest_split(p)),
        steps_(k_ / t_.k),
        row_tiles_(std::ceil(static_cast<double>(p.problem.m) / p.rows)),
        weights_(element_megabytes *
                 static_cast<double>(p.problem.batch * p.problem.n * p.problem.k)) {
    resident_ = std::clamp<double>(fitting_in_lds(p), 1.0,
                                   t_.waves() > 10  ? 1.0
                                   : t_.waves() > 5 ? 2.0
                                                    : 4.0);
    fill_ =
        groups_ / p.cluster_size() / resident_clusters(p.device.compute_units, p.cluster_size());
    tiles_each_ = std::ceil(fill_);
    rounds_ = std::ceil(tiles_each_ / resident_);
    early_ = std::clamp(resident_ / fill_ - 1, 0.0, 1.0);
    ring_ = groups_ / rounds_ * std::min<double>(t_.stages, steps_) * t_.k * p.columns *
            element_megabytes / row_tiles_;
    limits_ = limits_without_overlap();
    // A row of a box that straddles two lines of L2 costs nearly as much as two.
    if (p.problem.k % 64 != 0) {
      limits_.loads *= c_.straddling;
      limits_.l2 *= c_.straddling;
    }
    finish_ = finish();
  }

  [[nodiscard]] cost_parts parts(overlap mode) const {
    double start = (p_.peers_m * p_.peers_n > 1 ? c_.multicast_start : 0) +
                   (rounds_ - 1) * (p_.fused ? c_.further_round : c_.further_tile);
    const bool second_launch = p_.launches() == 2;
    const double in_step = p_.peers_m * p_.peers_n > 1 ? c_.multicast_loop : 1;
    if (expects_unaligned_rows(p_.problem)) {
      const double step = t_.m > 16         ? c_.large_unaligned_step
                          : tiles_each_ > 1 ? c_.unaligned_step
                                            : c_.lone_unaligned_step;
      return {mode == overlap::none ? c_.launch : c_.overlapped_launch, tiles_each_ * steps_ * step,
              finish_ + (second_launch ? c_.second_launch : 0), "the copying of unaligned rows"};
    }
    if (mode == overlap::none) {
      return {start + c_.launch + step_megabytes() * c_.first_megabyte, in_step * limits_.joined(),
              finish_ + (second_launch ? c_.second_launch : 0), limits_.longest()};
    }
    const double preloads = mode == overlap::weights ? early_ : 0;
    const double filled = groups_ / rounds_ / p_.device.compute_units;
    start += std::lerp(c_.overlapped_launch, c_.early_launch, early_) +
             filled * c_.overlapped_workgroups +
             t_.k * element_megabytes *
                 (p_.rows * c_.first_activations + p_.columns * c_.first_weights * (1 - preloads));
    const double fetched = std::min(weights_, prefetched_megabytes) *
                               (c_.prefetch_gain + c_.early_prefetch_gain * early_) +
                           ring_ * preloads * c_.preload_gain;
    const double left = std::max(1 - fetched / weights_, 0.0);
    const double crowded = resident_ > 1 && tiles_each_ == 1 ? 1 + c_.crowding * filled : 1;
    const double unloaded =
        std::max(1 - preloads * c_.preload_steps * std::min(t_.stages / steps_, 1.0), 0.0);
    const loop_limits limits{
        limits_.matrix * crowded * c_.overlapped_matrix,
        limits_.loads * crowded * unloaded * c_.overlapped_loads,
        limits_.waits * unloaded * c_.overlapped_waits,
        limits_.l2 * (row_tiles_ > 1 ? p_.fused ? c_.scattered_fused_rows : c_.scattered_rows : 1),
        limits_.group * left * c_.overlapped_groups,
        limits_.memory * left * c_.overlapped_memory};
    const double finish =
        finish_ * (p_.fused ? c_.overlapped_fused : 1) +
        (second_launch ? c_.overlapped_second_launch : 0) +
        (p_.fused ? (1 - early_) * c_.late_cluster + p_.splits * filled * c_.overlapped_split : 0);
    // However well it overlaps, a chain of kernels cannot outrun memory, nor the path to one
    // compute unit.
    const double stream =
        std::max(weights_ * c_.stream_megabyte, tiles_each_ * k_ * p_.columns * element_megabytes /
                                                    row_tiles_ * c_.stream_unit_megabyte);
    const double loop = in_step * limits.joined();
    const double shortfall = std::max(stream - start - loop - finish, 0.0);
    return {start, loop + 0.9 * shortfall, finish,
            shortfall > 0 ? "memory bandwidth" : limits.longest()};
  }

  [[nodiscard]] std::array<double, 3> costs() const {
    return {parts(overlap::none).total(), parts(overlap::launch).total(),
            parts(overlap::weights).total()};
  }

  /// Any change here, or to the costs, needs the network to be trained again.
  [[nodiscard]] plan_features features() const {
    const auto plain = [](double value) { return static_cast<float>(value); };
    const auto ln = [&](double value) { return std::log(plain(value)); };
    const auto flag = [](bool value) { return value ? 1.0F : 0.0F; };
    const std::array<double, 3> cost = costs();
    const auto cluster = static_cast<unsigned>(p_.cluster_size());
    const double on_each_unit = groups_ / p_.device.compute_units;
    return {// What the model expects.
            ln(cost[0]), ln(cost[1]), ln(cost[2]), plain(limits_.matrix / cost[0]),
            plain(limits_.loads / cost[0]), plain(limits_.waits / cost[0]),
            plain(limits_.l2 / cost[0]), plain(limits_.memory / cost[0]), plain(finish_ / cost[0]),
            // The problem.
            ln(weights_),
            // The tile.
            ln(t_.m), ln(t_.n), ln(t_.k), flag(t_.waves_m == 1), ln(t_.stages), ln(p_.rows),
            ln(p_.columns), flag(p_.columns % 16 != 0), ln(row_tiles_),
            // The splits.
            ln(steps_), plain(std::min(t_.stages / steps_, 1.0)),
            ln(k_ * p_.splits / static_cast<double>(p_.problem.k)), ln(p_.splits),
            flag(p_.launches() == 2), ln(p_.peers_m * p_.peers_n), flag(cluster > 2),
            flag(std::has_single_bit(cluster)),
            // How they fill the chip.
            ln(on_each_unit), plain(on_each_unit / std::ceil(on_each_unit)),
            plain(fill_ / tiles_each_), ln(tiles_each_), ln(resident_), plain(early_)};
  }

 private:
  [[nodiscard]] double step_megabytes() const {
    return t_.k * (p_.rows + p_.columns) * element_megabytes;
  }

  [[nodiscard]] double matrix_time() const {
    const double products = tiles_each_ * k_ / 16 * t_.waves_m * t_.waves_n / 4;
    return products * std::max(c_.wgmma_least, (t_.waves_m == 1 ? t_.m : t_.n) * c_.wgmma_column);
  }

  [[nodiscard]] loop_limits limits_without_overlap() const {
    // Neighbours that read the same weights at once cost L2 less. Those of a fused reduce never do.
    const double weight_share = p_.fused || p_.problem.m <= t_.m ? 1 : c_.shared_weights;
    const double group_count = 7.5 * p_.device.compute_units / 132;
    // Large clusters fill the groups unevenly, and the fullest group is the last to finish.
    const int cluster = p_.cluster_size();
    const double in_group =
        cluster > 2 ? std::ceil(groups_ / cluster / group_count) * cluster : groups_ / group_count;
    const double boxes = t_.k / 64.0;
    return {
        .matrix = matrix_time(),
        .loads = tiles_each_ * steps_ * (step_megabytes() * c_.unit_megabyte + boxes * c_.box),
        .waits = rounds_ * steps_ / (t_.stages - 1) * c_.latency,
        .l2 = groups_ * k_ * element_megabytes *
              (1.0 * p_.rows / p_.peers_n + weight_share * p_.columns / p_.peers_m) *
              (p_.fused ? c_.fused_l2_megabyte : c_.l2_megabyte),
        .group = in_group * k_ * p_.columns * element_megabytes / row_tiles_ * c_.group_megabyte,
        // Memory is kept busy only by enough bytes in flight.
        .memory = weights_ * (c_.memory_megabyte + c_.memory_latency / ring_)};
  }

  [[nodiscard]] double finish() const {
    const double transposed = t_.waves_m == 1 ? 1 : 0;
    const double kilosums = 1e-3 * t_.m * t_.n;
    const double outputs =
        1e-6 * static_cast<double>(p_.problem.batch * p_.problem.m * p_.problem.n);
    const double stores =
        rounds_ * kilosums * (c_.store_kilosum + transposed * c_.transposed_kilosum) /
            (p_.fused ? p_.splits : 1) +
        2 * outputs * (c_.output_megabyte + (p_.columns % 16 != 0 ? c_.split_sector_megabyte : 0));
    if (p_.fused) {
      return stores + c_.fused + p_.splits * c_.fused_split +
             (borrows_inbox(t_) ? c_.borrowed_inbox : 0) +
             tiles_each_ * kilosums * (c_.fused_kilosum + transposed * c_.transposed_fused) *
                 (p_.splits - 1) / p_.splits;
    }
    return stores + (p_.launches() == 2
                         ? p_.splits * (c_.workspace_split + 4 * outputs * c_.workspace_megabyte)
                         : 0);
  }

  const hopper_constants& c_;
  const plan& p_;
  const tiling& t_;
  double groups_, k_, steps_, row_tiles_;
  double weights_;     ///< Megabytes.
  double resident_;    ///< Workgroups that fit on a compute unit.
  double fill_;        ///< Workgroups for each compute unit that their clusters can use.
  double tiles_each_;  ///< On the fullest compute unit.
  double rounds_;
  double early_;  ///< The share of workgroups that fit beside those of an equal kernel ahead.
  double ring_;   ///< Megabytes of weights that the rings hold together.
  loop_limits limits_;
  double finish_;
};

}  // namespace

// Clusters of more than two workgroups must lie within a group of 16 units, of which a chip of 132
// can be relied on for seven and a half. This is coarser than the count in cost_narrow.cpp, but
// with that one the corrected costs choose no better.
double resident_clusters(int units, int size) {
  if (size <= 2) return std::max(units / size, 1);
  const int usable = units * 120 / 132;
  return std::max(usable / 16 * (16 / size) + usable % 16 / size, 1);
}

bool borrows_inbox(const tiling& tile) { return tile.m * tile.n * 4 > limits::max_own_inbox_bytes; }

int fitting_in_lds(const plan& p) {
  const input_format& f = p.problem.inputs;
  const tiling& t = p.tile;
  const double ring = t.stages * t.k * (t.m * row_bytes(f, true) + t.n * row_bytes(f, false));
  const double inbox = p.fused && !borrows_inbox(t) ? 4.0 * t.m * t.n + 8192 : 0;
  return static_cast<int>(226 * 1024 / (ring + inbox));
}

bool expects_unaligned_rows(const problem& p) {
  return !p.inputs.scaled() && (p.k % 8 != 0 || (p.layout == input_layout::kn && p.n % 8 != 0));
}

hopper_model_kind model_for(const plan& p) {
  using enum hopper_model_kind;
  if (!p.problem.inputs.scaled()) return dense;
  return is_for_prefill(target::hopper, p.problem.inputs, p.tile) ? prefill : narrow;
}

cost_parts on_hopper(const plan& p) {
  const hopper_model_kind model = model_for(p);
  if (model == hopper_model_kind::narrow) return narrow_cost(p, p.overlap);
  if (model == hopper_model_kind::prefill) return prefill_cost(p, p.overlap);
  return hopper_model(p).parts(p.overlap);
}

std::array<double, 3> costs_on_hopper(const plan& p) {
  const hopper_model_kind model = model_for(p);
  if (model == hopper_model_kind::narrow) return narrow_costs(p);
  if (model == hopper_model_kind::prefill) return prefill_costs(p);
  return hopper_model(p).costs();
}

plan_features features_on_hopper(const plan& p) { return hopper_model(p).features(); }

std::array<double, 3> costs_on_hopper(const plan& p, const hopper_constants& constants) {
  return hopper_model(p, constants).costs();
}

plan_features features_on_hopper(const plan& p, const hopper_constants& constants) {
  return hopper_model(p, constants).features();
}

int steps_to_prefetch(const plan& p) {
  const double step = 1e-6 * row_bytes(p.problem.inputs, false) * p.tile.k *
                      static_cast<double>(p.problem.batch * p.problem.n * p.splits);
  return static_cast<int>(std::lround(std::min(prefetched_megabytes / step, 64.0)));
}

}  // namespace tdm::gemm::detail
