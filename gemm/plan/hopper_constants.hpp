// The constants of the model in cost_hopper.cpp.
#pragma once

#include <array>

#include "gemm/plan/correction.hpp"

namespace tdm::gemm::detail {

/// Microseconds, unless a comment says otherwise. The values here are the rough guesses from which
/// bench/fit_constants.cpp starts; the planner uses those in fitted_constants.inc.
struct hopper_constants {
  double launch = 1;
  double multicast_loop = 1;  // A factor: the peers of a cluster wait for each other.
  double multicast_start = 1;
  double further_round = 1;
  double further_tile = 0.02;
  double first_megabyte = 10;  // Until the first step's tiles are in.
  double wgmma_least = 0.005;
  double wgmma_column = 0.0003;
  double unit_megabyte = 3;  // Into one compute unit.
  double box = 0.06;
  double latency = 0.9;
  double l2_megabyte = 0.07;
  double fused_l2_megabyte = 0.08;
  double shared_weights = 0.07;
  double memory_megabyte = 0.09;
  double memory_latency = 0.3;
  double group_megabyte = 2;   // Into one group of compute units.
  double store_kilosum = 0.1;  // For a thousand sums of a tile.
  double transposed_kilosum = 0.2;
  double split_sector_megabyte = 0.3;
  double transposed_fused = 0.06;
  double output_megabyte = 0.04;
  double fused = 0.3;
  double fused_split = 0.002;
  double fused_kilosum = 0.3;
  double borrowed_inbox = 0.4;
  double second_launch = 2;
  double workspace_split = 0.1;
  double workspace_megabyte = 0.4;
  // With overlap. A workgroup is early if it can start beside those of the kernel ahead.
  double overlapped_launch = 0.5;
  double early_launch = 0.5;
  double overlapped_workgroups = 0.04;  // For one on every compute unit.
  double first_activations = 10;        // For a megabyte.
  double first_weights = 20;
  double late_cluster = 0.2;
  double overlapped_split = 0.004;
  double overlapped_second_launch = 2;
  double stream_megabyte = 0.2;
  double stream_unit_megabyte = 30;
  // The shares of what is fetched early that count as done.
  double prefetch_gain = 0.5;
  double early_prefetch_gain = 0.002;
  double preload_gain = 0.007;
  double preload_steps = 0.1;
  // Factors on the costs without overlap.
  double overlapped_matrix = 1;
  double overlapped_loads = 1;
  double overlapped_waits = 0.7;
  double overlapped_groups = 0.5;
  double overlapped_memory = 2;
  double overlapped_fused = 0.6;
  double crowding = 0.8;        // Early workgroups double up while other compute units idle.
  double scattered_rows = 0.9;  // Neighbours no longer read the same weights at once.
  double scattered_fused_rows = 1;
  double straddling = 2;
  // A step of the tiles that stand in for unaligned operands.
  double unaligned_step = 0.8;
  double lone_unaligned_step = 1;
  double large_unaligned_step = 2;
};

/// `costs_on_hopper` and `features_on_hopper` under other constants, for the fit.
std::array<double, 3> costs_on_hopper(const plan& p, const hopper_constants& constants);
plan_features features_on_hopper(const plan& p, const hopper_constants& constants);

}  // namespace tdm::gemm::detail
