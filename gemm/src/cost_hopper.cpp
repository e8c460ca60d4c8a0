// What a plan costs on Hopper.
#include <algorithm>
#include <cmath>

#include "gemm/src/cost.hpp"
#include "tdm/gemm/detail/catalogue.hpp"
#include "tdm/limits.hpp"

namespace tdm::gemm::detail {
namespace {

/// Microseconds, fitted to the log of `tdm tune` on an H200. docs/benchmarks.md gives the method.
namespace fitted {
constexpr double launch = 1.43;
constexpr double multicast_start = 0.928;
constexpr double further_round = 1.01;
constexpr double further_tile = 0.023;
constexpr double first_megabyte = 8.35;  // Until the first step's tiles are in.
constexpr double wgmma_least = 0.0138;
constexpr double wgmma_column = 0.000288;
constexpr double unit_megabyte = 1.55;  // Into one compute unit.
constexpr double box = 0.0628;
constexpr double latency = 0.917;
constexpr double l2_megabyte = 0.0517;
constexpr double fused_l2_megabyte = 0.0926;
constexpr double shared_weights = 0.279;
constexpr double memory_megabyte = 0.118;
constexpr double memory_latency = 0.198;
constexpr double group_megabyte = 1.54;  // Into one group of compute units.
constexpr double overlap = 3.46;         // The power of the norm that joins the limits.
constexpr double store_kilosum = 0.101;
constexpr double turned_kilosum = 0.092;
constexpr double split_sector_megabyte = 0.383;
constexpr double turned_fused = 0.0639;
constexpr double output_megabyte = 0.14;
constexpr double fused = 0.319;
constexpr double fused_split = 0.00989;
constexpr double fused_kilosum = 0.274;
constexpr double overlay = 0.1;
constexpr double second_launch = 1.07;
constexpr double workspace_split = 0.128;
constexpr double workspace_megabyte = 0.363;
}  // namespace fitted

/// Clusters that fit with one workgroup to a compute unit. Those of more than two workgroups must
/// lie within a group of 16 units, of which a chip of 132 can be relied on for seven and a half.
double resident_clusters(int units, int size) {
  if (size <= 2) return std::max(units / size, 1);
  const int usable = units * 120 / 132;
  return std::max(usable / 16 * (16 / size) + usable % 16 / size, 1);
}

/// The longest of several limits, and a part of the others.
double joined(std::initializer_list<double> limits) {
  double sum = 0;
  for (const double each : limits) sum += std::pow(each, fitted::overlap);
  return std::pow(sum, 1 / fitted::overlap);
}

}  // namespace

cost_parts on_hopper(const plan& p) {
  const tiling& t = p.tile;
  const auto groups = static_cast<double>(p.workgroups());
  const bool weights_first = t.waves_m == 1;
  const bool overlays = t.m * t.n * 4 > limits::max_own_inbox_bytes;
  const double lds =
      2.0 * t.stages * t.k * (t.m + t.n) + (p.fused && !overlays ? 4.0 * t.m * t.n + 8192 : 0);
  const double tiles_each = std::ceil(groups / p.cluster_size() /
                                      resident_clusters(p.device.compute_units, p.cluster_size()));
  const double rounds = std::ceil(tiles_each / (lds < 113 * 1024 ? 2 : 1));
  const double k = longest_split(p);
  const double steps = k / t.k;
  const double row_tiles = std::ceil(static_cast<double>(p.problem.m) / p.rows);

  const double width = weights_first ? t.m : t.n;
  const double wgmma = std::max(fitted::wgmma_least, width * fitted::wgmma_column);
  const double matrix = tiles_each * k / 16 * t.waves_m * t.waves_n / 4 * wgmma;
  const double step_megabytes = 2e-6 * t.k * (p.rows + p.columns);
  const double loads =
      tiles_each * steps * (step_megabytes * fitted::unit_megabyte + t.k / 64.0 * fitted::box);
  const double waits = rounds * steps / (t.stages - 1) * fitted::latency;
  // Neighbours that read the same weights at once cost L2 less. Those of a fused reduce never do.
  const double weight_share = p.fused || p.problem.m <= t.m ? 1 : fitted::shared_weights;
  const double l2 = 2e-6 * groups * k *
                    (1.0 * p.rows / p.peers_n + weight_share * p.columns / p.peers_m) *
                    (p.fused ? fitted::fused_l2_megabyte : fitted::l2_megabyte);
  // Memory is kept busy only by enough bytes in flight.
  const double in_flight =
      groups / rounds * std::min<double>(t.stages, steps) * 2e-6 * t.k * p.columns / row_tiles;
  const double memory = 2e-6 * static_cast<double>(p.problem.batch * p.problem.n * p.problem.k) *
                        (fitted::memory_megabyte + fitted::memory_latency / in_flight);
  const double group_count = 7.5 * p.device.compute_units / 132;
  // Large clusters fill the groups unevenly, and the fullest group is the last to finish.
  const double in_group =
      p.cluster_size() > 2 ? std::ceil(groups / p.cluster_size() / group_count) * p.cluster_size()
                           : groups / group_count;
  const double group = 2e-6 * in_group * k * p.columns / row_tiles * fitted::group_megabyte;

  const double start = fitted::launch + (p.peers_m * p.peers_n > 1 ? fitted::multicast_start : 0) +
                       step_megabytes * fitted::first_megabyte +
                       (rounds - 1) * (p.fused ? fitted::further_round : fitted::further_tile);
  const double kilosums = 1e-3 * t.m * t.n;
  const double outputs = 1e-6 * static_cast<double>(p.problem.batch * p.problem.m * p.problem.n);
  double finish =
      rounds * kilosums * (fitted::store_kilosum + (weights_first ? fitted::turned_kilosum : 0)) /
          (p.fused ? p.splits : 1) +
      2 * outputs *
          (fitted::output_megabyte + (p.columns % 16 != 0 ? fitted::split_sector_megabyte : 0));
  if (p.fused) {
    finish += fitted::fused + p.splits * fitted::fused_split + (overlays ? fitted::overlay : 0) +
              tiles_each * kilosums *
                  (fitted::fused_kilosum + (weights_first ? fitted::turned_fused : 0)) *
                  (p.splits - 1) / p.splits;
  } else if (p.splits > 1) {
    finish += fitted::second_launch +
              p.splits * (fitted::workspace_split + 4 * outputs * fitted::workspace_megabyte);
  }
  const double most = std::max({matrix, loads, waits, l2, group, memory});
  const char* const limit = most == memory                ? "memory bandwidth"
                            : most == matrix              ? "the matrix units"
                            : most == l2 || most == group ? "L2 bandwidth"
                            : most == loads               ? "each compute unit's loads"
                                                          : "memory latency";
  return {start, joined({matrix, loads, waits, l2, group, memory}), finish, limit};
}

}  // namespace tdm::gemm::detail
