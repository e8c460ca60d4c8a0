#include "gemm/src/cost.hpp"

#include <algorithm>
#include <cmath>

namespace tdm::gemm::detail {

double row_bytes(const input_format& f, bool of_a) {
  if (of_a && f.quantise_a) return 2;
  return bits_of(of_a ? f.a : f.b) / 8.0 + (f.scaled() ? 1.0 / f.block : 0);
}

/// Elements of K in the longest split, in whole steps.
double longest_split(const plan& p) {
  const double units = std::ceil(std::ceil(static_cast<double>(p.problem.k) / p.k_unit) / p.splits);
  return std::ceil(std::min(units * p.k_unit, static_cast<double>(p.problem.k)) / p.tile.k) *
         p.tile.k;
}

cost_parts estimate(const plan& candidate) {
  return candidate.device.chip == target::hopper ? on_hopper(candidate) : on_gfx1250(candidate);
}

void settle_cost(plan& candidate) {
  const problem& p = candidate.problem;
  candidate.cost = estimate(candidate).total();
  // Workgroups that start one by one, as others end, lose the order in which neighbours share their
  // weights. Only in a short kernel does overlap make up for that.
  const bool pays = p.m <= candidate.rows || candidate.cost < 6;
  if (candidate.device.chip != target::hopper || !pays) return;
  candidate.overlap = candidate.asked.overlap;
  // A prefetch holds up the loads behind it, so it should be no more than memory delivers in the
  // gap between two kernels.
  constexpr double gap_bytes = 5e6;
  const double step_bytes =
      2.0 * candidate.tile.k * static_cast<double>(p.batch * p.n * candidate.splits);
  candidate.prefetched_steps =
      static_cast<int>(std::lround(std::min(gap_bytes / step_bytes, 64.0)));
}

}  // namespace tdm::gemm::detail
