// How a simulation runs. `tdm sim` passes these to a program through its environment.
#pragma once

#include <cstdint>
#include <string>

namespace tdm::sim {

struct options {
  bool check = true;  ///< Look for races and broken rules.
  bool count_conflicts = false;
  bool trace = false;
  bool record_descriptors = false;
  int threads = 0;  ///< 0 is one for each core.
  /// For one wave. Past this it is taken to be in an endless loop.
  std::uint64_t max_instructions = 200'000'000;
  /// Each launch appends a line of JSON here. If set, a fault that cannot go on ends the process.
  std::string log;
};

namespace environment {
inline constexpr const char* check = "TDM_SIM_CHECK";
inline constexpr const char* count_conflicts = "TDM_SIM_CONFLICTS";
inline constexpr const char* trace = "TDM_SIM_TRACE";
inline constexpr const char* record_descriptors = "TDM_SIM_DESCRIPTORS";
inline constexpr const char* threads = "TDM_SIM_THREADS";
inline constexpr const char* max_instructions = "TDM_SIM_MAX_INSTRUCTIONS";
inline constexpr const char* log = "TDM_SIM_LOG";
}  // namespace environment

}  // namespace tdm::sim
