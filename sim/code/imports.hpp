// What a host program takes from shared libraries.
#pragma once

#include <string>
#include <vector>

namespace tdm::sim {

/// The undefined dynamic symbols of an ELF file. Empty if it cannot be read.
std::vector<std::string> imported_symbols(const std::string& path);

}  // namespace tdm::sim
