// What the simulator has to say about a kernel, and the place where it is said once.
#pragma once

#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "sim/code/code_object.hpp"
#include "sim/finding_ids.hpp"
#include "sim/options.hpp"

namespace tdm::sim {

struct instruction;
struct launch_shape;

/// One wave at one instruction; or, with no instruction, a copy, a fill or the host itself.
struct site {
  std::string what;  ///< What it does there; may be empty.
  const launch_shape* launch = nullptr;
  const instruction* at = nullptr;
  extent3 workgroup{};
  unsigned wave = 0;
  unsigned barriers_passed = 0;
};

struct finding {
  finding_id id;
  severity level = severity::error;
  std::string message;
  std::vector<site> sites;
  std::string fix;
  bool suppressed = false;  ///< The user has judged it: it is counted, and fails nothing.
};

/// Thrown when a launch cannot go on.
struct stop {
  finding why;
};

/// The innermost frame that is not in tdm's headers or the system's. Empty without `-g`.
std::string user_source(const launch_shape& launch, const instruction& at);

/// As it is printed, in lines.
std::string to_text(const finding& found);

class reporter {
 public:
  explicit reporter(const std::vector<suppression>& allowed) : allowed_(allowed) {}

  /// While this is set nothing is printed, and a finding is recorded again in each launch.
  bool quiet = false;

  /// True the first time that it is asked about this pair of instructions.
  bool is_new(std::string_view id, const instruction* one, const instruction* other);

  /// Whether the user has judged a finding like this one harmless.
  [[nodiscard]] bool allows(const finding& found) const;

  /// Prints a finding to standard error, unless one with the same id and source lines was printed.
  /// One that `stops` the launch cannot be suppressed.
  void add(finding found, bool stops = false);

  [[nodiscard]] int errors() const { return errors_; }
  /// Whether `take` would give an error.
  [[nodiscard]] bool has_recent_error() const {
    return std::ranges::any_of(recent_, [](const finding& each) {
      return each.level == severity::error && !each.suppressed;
    });
  }
  /// The findings since the last call. Their sites are valid until the next launch.
  std::vector<finding> take();

 private:
  const std::vector<suppression>& allowed_;
  std::mutex mutex_;
  std::set<std::tuple<std::string, const instruction*, const instruction*>, std::less<>> asked_;
  std::set<std::string> places_;
  std::vector<finding> recent_;
  int errors_ = 0;
};

}  // namespace tdm::sim
