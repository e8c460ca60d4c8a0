// Which of Hopper's thousands of plans for a problem are not worth costing, because they never win.
//
// These rules keep a first call quick. `candidate_plans`, and so tuning, does without them.
#pragma once

#include "tdm/gemm/plan.hpp"

namespace tdm::gemm::detail::pruning {

/// With `columns` of the tile's columns in use.
bool keeps_tile(const problem& p, const tiling& tile, int columns);

/// For a problem of so many output `tiles`, each with so many `steps` along K.
bool keeps_split_count(const problem& p, const device_model& device, std::int64_t tiles, int steps,
                       int splits);

/// A reduce through the workspace, where a cluster could do it.
bool keeps_second_launch(const problem& p, int splits);

bool keeps_multicast(const problem& p);

/// For what follows only from a plan's tile and splits together.
bool keeps_plan(const plan& p);

}  // namespace tdm::gemm::detail::pruning
