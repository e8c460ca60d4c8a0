// A compute unit holds one of these workgroups at a time, so the cost is that of a few rounds of
// tiles, one after another.
#include "gemm/plan/cost_prefill.hpp"

#include <cmath>

namespace tdm::gemm::detail {
namespace {

constexpr prefill_constants fitted_for_prefill = {
#include "gemm/plan/fitted_prefill_constants.inc"
};

/// `busy` is the share of the compute units that have work.
double step_time(const problem& p, const tiling& tile, double busy, const prefill_constants& c) {
  double instructions = c.both_fp8_step;
  double matrix = tile.n * c.both_fp8_column;
  if (p.inputs.b == element_format::fp4) {
    instructions = (p.layout == input_layout::repacked ? c.repacked_fp4_step : c.fp4_step) +
                   (p.inputs.block == 16 ? c.e4m3_scales_step : 0);
    matrix = tile.m * c.fp4_row;
  } else if (p.inputs.weights_only()) {
    instructions = c.fp8_step;
    matrix = tile.m * c.fp8_row;
  }
  matrix *= 1 + c.throttling * busy;
  // The waves' instructions and the matrix unit's work overlap, but only in part.
  return std::sqrt(instructions * instructions + matrix * matrix);
}

cost_parts cost_under(const plan& p, overlap mode, const prefill_constants& c) {
  const problem& what = p.problem;
  const auto groups = static_cast<double>(p.workgroups());
  const double rounds = std::ceil(groups / p.cluster_size() /
                                  resident_clusters(p.device.compute_units, p.cluster_size()));
  const double busy = groups / rounds / p.device.compute_units;
  const double steps = rounds * longest_split(p) / p.tile.k * step_time(what, p.tile, busy, c);
  const double memory = 1e-6 * row_bytes(what.inputs, false) * c.memory_megabyte *
                        static_cast<double>(what.batch * what.n * what.k);

  const double kilosums = 1e-3 * p.tile.m * p.tile.n;
  double finish =
      rounds * (p.fused ? c.fused + kilosums * c.fused_kilosum : kilosums * c.store_kilosum);
  if (p.launches() == 2) {
    finish += c.second_launch + 4e-6 * p.splits * c.workspace_megabyte *
                                    static_cast<double>(what.batch * what.m * what.n);
  }
  return {(mode == overlap::none ? c.launch : c.overlapped_launch) + (rounds - 1) * c.further_tile,
          std::max(steps, memory), finish,
          steps < memory ? "memory bandwidth" : "the matrix units"};
}

}  // namespace

cost_parts prefill_cost(const plan& p, overlap mode) {
  return cost_under(p, mode, fitted_for_prefill);
}

std::array<double, 3> prefill_costs(const plan& p, const prefill_constants& constants) {
  // The model does not tell `overlap::weights` from `overlap::launch`.
  const double overlapped = cost_under(p, overlap::launch, constants).total();
  return {cost_under(p, overlap::none, constants).total(), overlapped, overlapped};
}

std::array<double, 3> prefill_costs(const plan& p) { return prefill_costs(p, fitted_for_prefill); }

double prefill_step(const problem& p, const tiling& tile) {
  return step_time(p, tile, 1, fitted_for_prefill);
}

}  // namespace tdm::gemm::detail
