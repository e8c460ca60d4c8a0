// What a plan costs on gfx1250.
#include <algorithm>
#include <cmath>

#include "gemm/src/cost.hpp"
#include "tdm/gemm/detail/catalogue.hpp"
#include "tdm/limits.hpp"

namespace tdm::gemm::detail {
namespace {

double input_bytes(const problem& p) {
  return static_cast<double>(p.batch * p.k) *
         (static_cast<double>(p.m) * row_bytes(p.inputs, true) +
          static_cast<double>(p.n) * row_bytes(p.inputs, false));
}

}  // namespace

cost_parts on_gfx1250(const plan& p) {
  constexpr double cycles_per_us = 2400;
  constexpr double memory_bytes_per_us = 19.6e6;  // For 256 compute units.
  constexpr double load_bytes_per_cycle = 64;     // Of one compute unit: an assumption.
  constexpr double memory_latency = 320;
  constexpr double loaded_latency = 1400;  // With memory busy: an assumption, as on Hopper.
  constexpr double step_cycles = 80;       // A barrier and the first LDS read.
  const tiling& t = p.tile;
  const double units = p.device.compute_units;
  const double rounds = std::ceil(static_cast<double>(p.workgroups()) / units);
  const double k = longest_split(p);
  const double k_per_wmma = p.problem.inputs.microscaled() ? 128 : 32;

  const double matrix = 8 * (t.m / 16.0) * (t.n / 16.0) * k / k_per_wmma / (t.waves_m * t.waves_n) +
                        step_cycles * k / t.k;
  const double bytes_per_k =
      t.m * row_bytes(p.problem.inputs, true) + t.n * row_bytes(p.problem.inputs, false);
  const double loads = k * bytes_per_k / load_bytes_per_cycle;
  const double busy = rounds * std::max(matrix, loads);
  // A ring has only so many bytes in flight. Workgroups that share a compute unit wait together.
  const double lds = t.stages * t.k * bytes_per_k;
  const double resident = std::floor(limits::gfx1250_lds_bytes / (1.07 * lds));
  const double waits =
      std::ceil(rounds / resident) * std::max(k / t.k / (t.stages - 1), 1.0) * loaded_latency;
  const double own = std::max(busy, waits) / cycles_per_us;
  const double memory = input_bytes(p.problem) / (memory_bytes_per_us * units / 256);
  // aiter's tuning on silicon favours a workgroup or two on every compute unit.
  const double idle = std::max(0.0, 1 - static_cast<double>(p.workgroups()) / units);

  const double tile_cycles = 4.0 * t.m * t.n / load_bytes_per_cycle;
  double finish = rounds * tile_cycles * (p.splits > 1 ? 2.5 : 0.5) / cycles_per_us;
  if (p.splits > 1) finish += (2 + p.splits / 4.0) * memory_latency / cycles_per_us;
  if (p.launches() == 2) finish += 1;
  // What multicast saves is not known, and early silicon has none: it must be asked for.
  const double start =
      1 + (p.peers_m * p.peers_n > 1 ? 0.1 : 0) + rounds * memory_latency / cycles_per_us;
  return {start, (std::max(own, memory) + 0.1 * std::min(own, memory)) * (1 + 3 * idle), finish,
          memory > own     ? "memory bandwidth"
          : waits > busy   ? "memory latency"
          : matrix > loads ? "the matrix units"
                           : "each compute unit's loads"};
}

}  // namespace tdm::gemm::detail
