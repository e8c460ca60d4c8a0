// One line of JSON for each launch, from which `tdm sim` makes its reports.
#pragma once

#include "sim/check/finding.hpp"
#include "sim/exec/launch.hpp"

namespace tdm::sim {

/// `shape` is null for a finding that belongs to no launch.
std::string log_line(const launch_shape* shape, launch_results results,
                     const std::vector<finding>& findings);

/// Appends in a single write, so that several processes can share the file.
void append_to_log(const std::string& path, const std::string& text);

}  // namespace tdm::sim
