// Decides whether it matters that a launch read LDS which nothing had written.
//
// Kernels do so harmlessly: they copy a struct's padding, or multiply rows of a tile whose products
// are never stored. So the launch is run again with other bytes in LDS, and the reads are reported
// only if its outcome changes.
#pragma once

#include "sim/exec/launch.hpp"

namespace tdm::sim {

/// After a checked launch. It leaves global memory as that launch left it.
void judge_unwritten_reads(launch& done, bool finished);

}  // namespace tdm::sim
