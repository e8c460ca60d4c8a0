#include "gemm/src/cost.hpp"

#include <algorithm>
#include <cmath>

namespace tdm::gemm::detail {
namespace {

double row_bytes(const input_format& f, bool of_a) {
  if (of_a && f.quantise_a) return 2;
  return bits_of(of_a ? f.a : f.b) / 8.0 + (f.scaled() ? 1.0 / f.block : 0);
}

/// Elements of K in the longest split, in whole steps.
double longest_split(const plan& p) {
  const double units = std::ceil(std::ceil(static_cast<double>(p.problem.k) / p.k_unit) / p.splits);
  return std::ceil(std::min(units * p.k_unit, static_cast<double>(p.problem.k)) / p.tile.k) * p.tile.k;
}

double input_bytes(const problem& p) {
  return static_cast<double>(p.batch * p.k) *
         (static_cast<double>(p.m) * row_bytes(p.inputs, true) + static_cast<double>(p.n) * row_bytes(p.inputs, false));
}

cost_parts on_gfx1250(const plan& p) {
  constexpr double cycles_per_us = 2400;
  constexpr double memory_bytes_per_us = 19.6e6;  // For 256 compute units.
  constexpr double load_bytes_per_cycle = 64;     // Of one compute unit: an assumption.
  constexpr double memory_latency = 320;
  constexpr double step_cycles = 80;  // A barrier and the first LDS read.
  const tiling& t = p.tile;
  const double units = p.device.compute_units;
  const double rounds = std::ceil(static_cast<double>(p.workgroups()) / units);
  const double k = longest_split(p);
  const double k_per_wmma = p.problem.inputs.scaled() ? 128 : 32;

  const double matrix = 8 * (t.m / 16.0) * (t.n / 16.0) * k / k_per_wmma / (t.waves_m * t.waves_n) + step_cycles * k / t.k;
  const double loads = k * (t.m * row_bytes(p.problem.inputs, true) + t.n * row_bytes(p.problem.inputs, false)) / load_bytes_per_cycle;
  const double own = rounds * std::max(matrix, loads) / cycles_per_us;
  const double memory = input_bytes(p.problem) / (memory_bytes_per_us * units / 256);

  const double tile_cycles = 4.0 * t.m * t.n / load_bytes_per_cycle;
  double finish = rounds * tile_cycles * (p.splits > 1 ? 2.5 : 0.5) / cycles_per_us;
  if (p.splits > 1) finish += (2 + p.splits / 4.0) * memory_latency / cycles_per_us;
  if (p.launches() == 2) finish += 1;
  // What multicast saves is not known, and early silicon has none: it must be asked for.
  const double start = 1 + (p.peers_m * p.peers_n > 1 ? 0.1 : 0) + rounds * memory_latency / cycles_per_us;
  return {start, std::max(own, memory) + 0.1 * std::min(own, memory), finish,
          memory > own ? "memory bandwidth" : matrix > loads ? "the matrix units" : "each compute unit's loads"};
}

cost_parts on_hopper(const plan& p) {
  const tiling& t = p.tile;
  const double units = p.device.compute_units;
  const auto groups = static_cast<double>(p.workgroups());
  const double rounds = std::ceil(groups / units);
  const double k = longest_split(p);
  const double rows = std::min<double>(t.m, p.problem.m);
  const double matrix = rounds * k * t.m * t.n * 2 / 6.2e6;
  const double loads = rounds * k * (rows + t.n) * 2 / 80e3;
  const double shared = groups * k * (rows / p.peers_n + 1.0 * t.n / p.peers_m) * 2 / 7e6;
  const double memory = input_bytes(p.problem) / 4.2e6;
  const double finish = rounds * t.m * t.n * (p.splits > 1 ? 1.2e-4 : 0.5e-4) + (p.launches() == 2 ? 1.5 : p.fused ? 0.4 : 0);
  return {2.4 + (p.peers_m * p.peers_n > 1 ? 0.3 : 0), std::max({matrix, loads, shared, memory}) + 0.1 * (matrix + loads + shared), finish, "memory bandwidth"};
}

}  // namespace

cost_parts estimate(const plan& candidate) { return candidate.device.chip == target::hopper ? on_hopper(candidate) : on_gfx1250(candidate); }

}  // namespace tdm::gemm::detail
