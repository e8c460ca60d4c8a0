// What the planner expects a plan to cost.
#pragma once

#include "tdm/gemm/plan.hpp"

namespace tdm::gemm::detail {

/// Microseconds on Hopper, where the constants are fitted to measurements. On gfx1250 they come
/// from published peaks and compilers' latencies, and only rank plans.
struct cost_parts {
  double start;
  double loop;
  double finish;
  const char* limit;  ///< What bounds the main loop.

  [[nodiscard]] double total() const { return start + loop + finish; }
};

/// Of a launch without overlap.
cost_parts estimate(const plan& candidate);

/// Decides whether and how far the candidate overlaps the kernel ahead, and sets its cost.
void settle_cost(plan& candidate);

}  // namespace tdm::gemm::detail
