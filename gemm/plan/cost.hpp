// What the planner expects a plan to cost.
#pragma once

#include <array>

#include "tdm/gemm/plan.hpp"

namespace tdm::gemm::detail {

/// Microseconds. On Hopper the constants are fitted to our measurements, and on gfx1250 to the
/// simulator's estimate.
struct cost_parts {
  double start;
  double loop;
  double finish;
  const char* limit;  ///< What bounds the main loop.

  [[nodiscard]] double total() const { return start + loop + finish; }
};

/// Bytes for each element of a row of A or of B, with its share of the scales.
double row_bytes(const input_format& f, bool of_a);

/// Elements of K in the longest split, in whole steps.
double longest_split(const plan& p);

/// Hopper has a model for bf16 and f16, and two for inputs with scales: one for the decode tiles
/// and one for the tiles for prefill.
enum class hopper_model_kind : std::uint8_t { dense, narrow, prefill };
hopper_model_kind model_for(const plan& p);

cost_parts on_gfx1250(const plan& p);
cost_parts on_hopper(const plan& p);
cost_parts estimate(const plan& candidate);

/// What a norm, and the further launches of several weights, add to the cost of the product.
double cost_of_neighbours(const plan& p);

/// The totals under each `overlap`, in the order of that enumeration.
std::array<double, 3> costs_on_hopper(const plan& p);

/// The clusters of a size that fit on Hopper with one workgroup to each of its compute units.
double resident_clusters(int units, int size);

/// Whether Hopper's fused reduce receives this tile's sums in the ring's LDS, and not in its own.
bool borrows_inbox(const tiling& tile);

/// How many of the plan's workgroups fit in the LDS of one of Hopper's compute units.
int fitting_in_lds(const plan& p);

/// For `plan::prefetched_steps`.
int steps_to_prefetch(const plan& p);

/// Whether Hopper's TMA cannot address the rows. The planner takes them to have no gaps.
bool expects_unaligned_rows(const problem& p);

}  // namespace tdm::gemm::detail
