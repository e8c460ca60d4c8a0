// How a simulation runs. `tdm sim` passes these to a program through its environment.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tdm/timing_model.hpp"

namespace tdm::sim {

/// The devices that the simulator can play. Both revisions of the chip call themselves gfx1250.
/// "no-clusters" is revision B0 under a runtime that is too old to launch clusters.
inline constexpr std::array<const char*, 3> device_models{"b0", "a0", "no-clusters"};

/// Findings that the user has judged harmless.
struct suppression {
  std::string id;
  /// A shell pattern for a part of the message, a kernel's name or a source line. It may be empty.
  std::string pattern;
};

struct timing_parameter {
  const char* name;
  double timing_model::* value;
};

inline constexpr timing_parameter timing_parameters[] = {
    {"launch_us", &timing_model::launch_us},
    {"clock_ghz", &timing_model::clock_ghz},
    {"memory_latency_us", &timing_model::memory_latency_us},
    {"memory_tb_per_s", &timing_model::memory_tb_per_s},
    {"dispatch_cycles", &timing_model::dispatch_cycles},
    {"processor_bytes_per_cycle", &timing_model::processor_bytes_per_cycle},
    {"lds_latency_cycles", &timing_model::lds_latency_cycles},
    {"barrier_cycles", &timing_model::barrier_cycles}};

struct options {
  std::string device_model = "b0";  ///< One of `device_models`.
  /// What the device calls itself. Code that treats a real card differently can be tested so.
  std::string device_name = "tdm simulator";
  bool check = true;  ///< Look for races and broken rules.
  /// Waves take short turns. By default each runs far ahead of the others, so that a race does
  /// harm.
  bool lockstep = false;
  bool stop_on_nan = false;  ///< Where a NaN or an unwritten value is stored. It needs `check`.
  bool count_conflicts = false;
  bool trace = false;
  bool record_descriptors = false;
  std::optional<timing_model> estimate{};  ///< Estimate the time of each launch, by this model.
  /// Run only the clusters that the estimate samples, so that most of the output is not computed.
  bool only_samples = false;
  int threads = 0;  ///< 0 is one for each core.
  /// For one wave. Past this it is taken to be in an endless loop.
  std::uint64_t max_instructions = 200'000'000;
  /// Each launch appends a line of JSON here. If set, a fault that cannot go on ends the process.
  std::string log{};
  std::vector<suppression> allowed{};

  [[nodiscard]] bool is_a0() const { return device_model == "a0"; }
  [[nodiscard]] bool has_clusters() const { return device_model == "b0"; }
};

namespace environment {
inline constexpr const char* device_model = "TDM_SIM_DEVICE_MODEL";
inline constexpr const char* device_name = "TDM_SIM_DEVICE_NAME";
inline constexpr const char* check = "TDM_SIM_CHECK";
inline constexpr const char* lockstep = "TDM_SIM_LOCKSTEP";
inline constexpr const char* stop_on_nan = "TDM_SIM_STOP_ON_NAN";
inline constexpr const char* count_conflicts = "TDM_SIM_CONFLICTS";
inline constexpr const char* trace = "TDM_SIM_TRACE";
inline constexpr const char* record_descriptors = "TDM_SIM_DESCRIPTORS";
/// The values of `timing_parameters`, in order, with spaces between. Empty for no estimate.
inline constexpr const char* estimate = "TDM_SIM_ESTIMATE";
inline constexpr const char* only_samples = "TDM_SIM_ONLY_SAMPLES";
inline constexpr const char* threads = "TDM_SIM_THREADS";
inline constexpr const char* max_instructions = "TDM_SIM_MAX_INSTRUCTIONS";
/// One suppression a line: its id, a space and its pattern.
inline constexpr const char* allowed = "TDM_SIM_ALLOW";
inline constexpr const char* log = "TDM_SIM_LOG";
}  // namespace environment

}  // namespace tdm::sim
