#include "gemm/plan/cost.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

namespace tdm::gemm::detail {

double row_bytes(const input_format& f, bool of_a) {
  if (of_a && !f.has_a_scales()) return 2;
  return bits_of(of_a ? f.a : f.b) / 8.0 +
         (f.scaled() && f.b_scale != scale_format::f32 ? 1.0 / f.block : 0);
}

/// Elements of K in the longest split, in whole steps.
double longest_split(const plan& p) {
  const double units = std::ceil(std::ceil(static_cast<double>(p.problem.k) / p.k_unit) / p.splits);
  return std::ceil(std::min(units * p.k_unit, static_cast<double>(p.problem.k)) / p.tile.k) *
         p.tile.k;
}

double cost_of_neighbours(const plan& p) {
  // Microseconds. A fused norm reads all of A, and then scales the workgroup's split of it.
  constexpr double small_launch = 1.7, fused_norm = 0.3, read_element = 2.5e-5,
                   scale_element = 4e-5;
  const problem& what = p.problem;
  double cost = p.launches() == 2 ? std::max(what.part_count() - 1, 0) * small_launch : 0;
  // Several weights are usually followed by attention. If this kernel's ring takes over half of a
  // compute unit's LDS, the attention cannot start early, nor can the product after it.
  const double ring_bytes = p.tile.stages * p.tile.k * p.tile.n * row_bytes(what.inputs, false);
  if (what.part_count() != 0 && p.device.chip == target::hopper && ring_bytes > 113 * 1024)
    cost += small_launch;
  if (!what.norm) return cost;
  if (!fuses_norm(p)) return cost + small_launch;
  // A persistent workgroup normalises A only once. Otherwise every workgroup does, two at a time on
  // each compute unit.
  const bool is_persistent = !p.fused && !what.inputs.scaled() && what.part_count() == 0;
  const double rounds =
      is_persistent ? 1
                    : std::ceil(0.5 * static_cast<double>(p.workgroups()) / p.device.compute_units);
  const auto elements = static_cast<double>(std::bit_ceil(static_cast<unsigned>(what.m)) * what.k);
  return cost + rounds * (fused_norm + elements * (read_element + scale_element / p.splits));
}

cost_parts estimate(const plan& candidate) {
  return candidate.device.chip == target::hopper ? on_hopper(candidate) : on_gfx1250(candidate);
}

}  // namespace tdm::gemm::detail
