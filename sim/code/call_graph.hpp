// What a kernel's code refers to.
#pragma once

#include <set>

#include "sim/code/code_object.hpp"

namespace tdm::sim {

/// The kernel's function, and every function and variable whose address can be reached from it:
/// in its code, in theirs, or through a table of addresses.
std::set<const symbol_info*> reachable_symbols(const code_object& object,
                                               const kernel_info& kernel);

}  // namespace tdm::sim
