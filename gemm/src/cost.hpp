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

cost_parts on_gfx1250(const plan& p);
cost_parts on_hopper(const plan& p);
cost_parts estimate(const plan& candidate);

/// The totals under each `overlap`, in the order of that enumeration.
std::array<double, 3> costs_on_hopper(const plan& p);

/// For `plan::prefetched_steps`.
int steps_to_prefetch(const plan& p);

/// Whether Hopper's TMA cannot address the rows. The planner takes them to have no gaps.
bool expects_unaligned_rows(const problem& p);

/// False for a tile, or a count of its columns, that never wins at such a problem.
bool is_promising_on_hopper(const problem& p, const tiling& tile, int columns);

/// False for a count of splits that never wins with the plan's tile. That is known only for a
/// problem that `has_correction`.
bool has_promising_splits_on_hopper(const plan& p);

}  // namespace tdm::gemm::detail
