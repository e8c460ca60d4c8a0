// Reads what the user has judged harmless.
#pragma once

#include "sim/options.hpp"

namespace tdm::sim {

/// Throws `invalid_argument` for an id that neither a finding nor a descriptor rule has.
suppression allow_id(const std::string& id);

/// Appends the entries of a file. A line has an id, and may go on with a pattern. Empty lines, and
/// those that start with #, are skipped. Throws `invalid_argument`, naming the line.
void read_suppressions(const std::string& path, std::vector<suppression>& into);

}  // namespace tdm::sim
