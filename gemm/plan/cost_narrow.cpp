// These kernels are mostly bound by the instructions that widen and scale the weights. So the cost
// follows the number of workgroups on the fullest compute unit.
#include "gemm/plan/cost_narrow.hpp"

#include <algorithm>
#include <cmath>

namespace tdm::gemm::detail {
namespace {

constexpr narrow_constants fitted_for_narrow = {
#include "gemm/plan/fitted_narrow_constants.inc"
};

/// A cluster lies within one graphics processing cluster (GPC). These are the compute units of each
/// GPC, as the steps in the times of an H200 show them. They add up to 132.
constexpr int units_in_gpc[] = {18, 18, 16, 16, 16, 16, 16, 8, 2, 2, 2, 2};

/// How many of the plan's clusters run at once if a compute unit holds `each` workgroups.
double clusters_at_once(const plan& p, int each) {
  int on_h200 = 0;
  for (const int units : units_in_gpc) on_h200 += each * units / p.cluster_size();
  return std::max(std::floor(on_h200 * (p.device.compute_units / 132.0) + 1e-6), 1.0);
}

class narrow_model {
 public:
  narrow_model(const plan& p, const narrow_constants& constants)
      : c_(constants),
        p_(p),
        t_(p.tile),
        a_megabytes_(1e-6 * row_bytes(p.problem.inputs, true)),
        b_megabytes_(1e-6 * row_bytes(p.problem.inputs, false)),
        groups_(static_cast<double>(p.workgroups())),
        mean_load_(groups_ / p.device.compute_units),
        // As `kernel::resident_workgroups`.
        resident_(std::clamp(fitting_in_lds(p), 1, std::max(20 / t_.waves(), 1))) {
    const double clusters = groups_ / p.cluster_size();
    rounds_ = std::ceil(clusters / clusters_at_once(p, resident_));
    const double in_last_round = clusters - (rounds_ - 1) * clusters_at_once(p, resident_);
    int each = 1;
    while (clusters_at_once(p, each) < in_last_round) ++each;
    fullest_load_ = (rounds_ - 1) * resident_ + each;
  }

  [[nodiscard]] cost_parts parts(overlap mode) const {
    const bool overlaps = mode != overlap::none;
    const problem& what = p_.problem;
    const double k = longest_split(p_);
    const double load =
        std::lerp(fullest_load_, mean_load_, c_.idle_share) + (overlaps ? crowding() : 0);
    const double matrix = k / 16 * instructions(load);
    const double waits = rounds_ * k / t_.k / t_.stages * c_.latency;
    const double memory =
        b_megabytes_ * static_cast<double>(what.batch * what.n * what.k) * c_.memory_megabyte;
    const double l2 =
        groups_ * k * (p_.rows * a_megabytes_ + p_.columns * b_megabytes_) * c_.l2_megabyte;
    // Each of the four alone would bound the loop. They overlap only in part, so the loop takes the
    // root of the sum of their squares.
    const double most = std::max({matrix, waits, memory, l2});
    return {start(mode), std::sqrt(matrix * matrix + waits * waits + memory * memory + l2 * l2),
            finish(load, overlaps),
            most == memory   ? "memory bandwidth"
            : most == matrix ? "the matrix units"
            : most == l2     ? "L2 bandwidth"
                             : "memory latency"};
  }

 private:
  /// How many more workgroups the fullest compute unit gets because they start early.
  [[nodiscard]] double crowding() const {
    if (fullest_load_ >= resident_) return 0;
    const double when_full = p_.fused             ? c_.fused_crowding
                             : p_.launches() == 2 ? c_.crowding_after_reduce
                                                  : c_.crowding;
    return when_full * mean_load_ / fullest_load_ +
           (p_.cluster_size() > 2 ? c_.cluster_crowding : 0);
  }

  /// What 16 elements of K take on a compute unit that runs `load` workgroups in all.
  [[nodiscard]] double instructions(double load) const {
    const input_format& f = p_.problem.inputs;
    const double groups_of_waves = load * t_.waves_m * t_.waves_n / 4;
    if (f == formats::fp8_block) {
      return (c_.multiply_fp8 + t_.m * c_.multiply_fp8_row) *
             (groups_of_waves + rounds_ * c_.lone_fp8_group);
    }
    const double widen = p_.problem.layout == input_layout::repacked ? c_.widen_repacked
                         : f.b == element_format::fp4                ? c_.widen_fp4
                                                                     : c_.widen_fp8;
    return (widen + (f.block == 16 ? c_.widen_e4m3_scales : 0) + t_.m * c_.widen_row) *
           (groups_of_waves + rounds_ * c_.lone_group);
  }

  [[nodiscard]] double start(overlap mode) const {
    const double further = p_.fused ? (rounds_ - 1) * c_.further_round : 0;
    if (mode == overlap::none) return c_.launch + further;
    const double early = std::clamp(resident_ / mean_load_ - 1, 0.0, 1.0);
    return std::lerp(c_.late_launch, c_.early_launch, early) +
           t_.k * p_.rows * a_megabytes_ * c_.first_activations +
           (mode == overlap::weights ? 0 : c_.first_weights) + further;
  }

  [[nodiscard]] double finish(double load, bool overlaps) const {
    const double kilosums = 1e-3 * t_.m * t_.n;
    const double outputs =
        1e-6 * static_cast<double>(p_.problem.batch * p_.problem.m * p_.problem.n);
    const double stores =
        kilosums / p_.cluster_size() * (rounds_ * c_.round_kilosum + load * c_.tile_kilosum) +
        outputs * c_.output_million;
    if (p_.fused) {
      return stores + c_.fused + p_.splits * mean_load_ * c_.fused_split +
             (borrows_inbox(t_) ? c_.borrowed_inbox : 0) +
             fullest_load_ * kilosums * c_.fused_kilosum * (p_.splits - 1) / p_.splits;
    }
    if (p_.launches() == 1) return stores;
    return stores + (overlaps ? c_.overlapped_second_launch : c_.second_launch) +
           p_.splits * (c_.workspace_split + 4 * outputs * c_.workspace_megabyte);
  }

  const narrow_constants& c_;
  const plan& p_;
  const tiling& t_;
  double a_megabytes_, b_megabytes_;  ///< Of one element.
  double groups_;
  double mean_load_;  ///< Workgroups for each compute unit.
  int resident_;      ///< Workgroups that a compute unit holds at once.
  double rounds_;
  double fullest_load_;  ///< Workgroups that the fullest compute unit runs, over all rounds.
};

}  // namespace

cost_parts narrow_cost(const plan& p, overlap mode) {
  return narrow_model(p, fitted_for_narrow).parts(mode);
}

std::array<double, 3> narrow_costs(const plan& p, const narrow_constants& constants) {
  const narrow_model model(p, constants);
  return {model.parts(overlap::none).total(), model.parts(overlap::launch).total(),
          model.parts(overlap::weights).total()};
}

std::array<double, 3> narrow_costs(const plan& p) { return narrow_costs(p, fitted_for_narrow); }

}  // namespace tdm::gemm::detail
