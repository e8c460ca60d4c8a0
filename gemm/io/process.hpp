// Runs another program, never through a shell.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "gemm/io/temporary.hpp"

namespace tdm::io {

/// The variable in which a program is given the id of the process that started it.
inline constexpr const char* parent_variable = "TDM_PARENT_PID";

struct process_request {
  std::vector<std::string> command;
  std::map<std::string, std::string> environment{};  ///< Added to this process's own.
  bool output_to_stderr = false;
  std::string output_file{};  ///< Gets both of its streams.
  int time_limit_seconds = 0;
  std::string folder{};  ///< To run in, if not this process's own.
  /// A library may be in a process that ignores SIGCHLD, where no status can be had. With this, the
  /// status is then 0, and the caller must look at what the program made.
  bool status_may_be_lost = false;
  /// With this, the signals that a terminal sends to this process do not reach the program too.
  bool own_process_group = false;
};

struct process_result {
  int status = 0;  ///< 128 plus the number, if a signal ended it.
  bool timed_out = false;
  int signal = 0;  ///< The one that ended it, unless that was for its time limit.
};

/// Throws `invalid_argument` if the program cannot be started. One that holds
/// end_with_parent.cpp, as the simulator does, does not outlive this process.
process_result run_process(const process_request& request);

/// From now on, a signal that asks this process to end first ends the programs that it started, and
/// removes its temporary files. Only `main` should call this.
void clean_up_on_signals();

}  // namespace tdm::io
