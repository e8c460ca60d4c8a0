// Runs another program, never through a shell.
#pragma once

#include <map>
#include <string>
#include <vector>

namespace tdm::io {

struct process_request {
  std::vector<std::string> command;
  std::map<std::string, std::string> environment{};  ///< Added to this process's own.
  bool output_to_stderr = false;
  std::string output_file{};  ///< Gets both of its streams.
  int time_limit_seconds = 0;
};

struct process_result {
  int status = 0;  ///< 128 plus the number, if a signal ended it.
  bool timed_out = false;
};

/// Throws `invalid_argument` if the program cannot be started.
process_result run_process(const process_request& request);

/// An empty file, removed with this object.
class temporary_file {
 public:
  temporary_file();
  temporary_file(const temporary_file&) = delete;
  temporary_file& operator=(const temporary_file&) = delete;
  ~temporary_file();

  [[nodiscard]] const std::string& path() const { return path_; }

 private:
  std::string path_;
};

}  // namespace tdm::io
