// What a plan costs on Hopper if its inputs have scales and its tile is one of those for decode.
#pragma once

#include "gemm/plan/cost.hpp"

namespace tdm::gemm::detail {

/// Microseconds, unless a comment says otherwise. The values here are the rough guesses from which
/// bench/fit_constants.cpp starts; the planner uses those in fitted_narrow_constants.inc.
struct narrow_constants {
  double launch = 2;
  // With overlap. A workgroup is early if it can start beside those of the kernel ahead.
  double late_launch = 1.5;
  double early_launch = 1;
  double first_weights = 0.2;    // Unless the overlap lets it load them early too.
  double first_activations = 8;  // For a megabyte.
  double further_round = 1;      // Of clusters.
  // What four waves take for 64 rows of B and 16 elements of K.
  double widen_fp8 = 0.02;
  double widen_repacked = 0.012;
  double widen_fp4 = 0.019;
  double widen_e4m3_scales = 0.001;  // NVFP4 adds this to either kind of FP4.
  double widen_row = 0.0002;         // For each row of the tile.
  double multiply_fp8 = 0.006;       // With both operands in FP8.
  double multiply_fp8_row = 0.0002;
  // A few waves cannot hide their latencies. That costs as much as so many more groups of four.
  double lone_group = 0.6;
  double lone_fp8_group = 1;
  double latency = 0.7;
  double memory_megabyte = 0.24;
  double l2_megabyte = 0.07;
  double idle_share = 0.2;  // How much of its excess over the mean the fullest unit is spared.
  // With overlap, early workgroups double up on the compute units that have room. These are how
  // many more the fullest then has, if the chip is full.
  double crowding = 0.2;
  double crowding_after_reduce = 0.5;
  double fused_crowding = 0.4;
  double cluster_crowding = 0.2;  // For clusters of more than two, however full the chip is.
  double round_kilosum = 0.05;    // For a thousand sums of a tile, in each round.
  double tile_kilosum = 0.05;     // The same, for each workgroup of the fullest unit.
  double output_million = 0.1;    // For a million elements of C.
  double fused = 0.2;
  double fused_split = 0.01;  // With one workgroup on every compute unit.
  double fused_kilosum = 0.1;
  double borrowed_inbox = 0.5;
  double second_launch = 1;
  double overlapped_second_launch = 1;
  double workspace_split = 0.04;
  double workspace_megabyte = 0.4;
};

cost_parts narrow_cost(const plan& p, overlap mode);

/// The totals under each `overlap`, in the order of that enumeration.
std::array<double, 3> narrow_costs(const plan& p);
/// The same under other constants, for the fit.
std::array<double, 3> narrow_costs(const plan& p, const narrow_constants& constants);

}  // namespace tdm::gemm::detail
