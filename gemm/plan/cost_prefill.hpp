// What a plan costs on Hopper if its tile is one of those for prefill.
#pragma once

#include "gemm/plan/cost.hpp"

namespace tdm::gemm::detail {

/// Microseconds, unless a comment says otherwise. The values here are the rough guesses from which
/// bench/fit_constants.cpp starts; the planner uses those in fitted_prefill_constants.inc.
struct prefill_constants {
  double launch = 3;
  double overlapped_launch = 2.5;
  // The least that a step takes, for the instructions that widen and scale.
  double fp8_step = 0.57;
  double repacked_fp4_step = 0.3;
  double fp4_step = 0.5;
  double e4m3_scales_step = 0.03;  // NVFP4 adds this to either FP4 step.
  double both_fp8_step = 0.29;
  // The matrix unit's time in a step, for each row of the tile; with both in FP8, for each column.
  double fp8_row = 0.0047;
  double fp4_row = 0.0042;
  double both_fp8_column = 0.0027;
  double throttling = 0.1;  // The share by which the clock drops when all compute units are busy.
  double memory_megabyte = 0.25;
  double further_tile = 0.5;
  double store_kilosum = 0.03;  // For a thousand sums of a tile.
  double fused = 1;
  double fused_kilosum = 0.15;
  double second_launch = 2;
  double workspace_megabyte = 0.5;
};

cost_parts prefill_cost(const plan& p, overlap mode);

/// The totals under each `overlap`, in the order of that enumeration.
std::array<double, 3> prefill_costs(const plan& p);
/// The same under other constants, for the fit.
std::array<double, 3> prefill_costs(const plan& p, const prefill_constants& constants);

/// Microseconds for one step of such a tile, on a chip that is full.
double prefill_step(const problem& p, const tiling& tile);

}  // namespace tdm::gemm::detail
