#include "gemm/io/process.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <csignal>
#include <cstring>
#include <fstream>
#include <thread>

#include "tdm/error.hpp"

namespace tdm::io {
namespace {

using namespace std::chrono_literals;

/// While a child runs, the handler only notes a signal, and `run_process` acts on it.
std::atomic<int> children_running;
std::atomic<int> noted_signal;

void end_by_signal(int number) {
  remove_temporary_files();
  std::signal(number, SIG_DFL);
  std::raise(number);
}

void on_signal(int number) {
  if (children_running != 0) {
    noted_signal = number;
  } else {
    end_by_signal(number);
  }
}

/// Passes the signal on, and gives the child two seconds to act on it. Then it kills what is left,
/// one generation at a time: this process adopts the children of each process that ends.
void end_descendants(pid_t child, int number) {
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  kill(child, number);
  for (int tries = 0; tries < 200 && waitpid(child, nullptr, WNOHANG) == 0; ++tries)
    std::this_thread::sleep_for(10ms);
  // The rounds are limited, because a process whose GPU hangs may never end.
  for (int round = 0; round < 100 && waitpid(-1, nullptr, WNOHANG) >= 0; ++round) {
    std::ifstream children("/proc/thread-self/children");
    for (pid_t each = 0; children >> each;) kill(each, SIGKILL);
    std::this_thread::sleep_for(10ms);
  }
}

std::vector<char*> pointers_to(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (std::string& each : strings) pointers.push_back(each.data());
  pointers.push_back(nullptr);
  return pointers;
}

pid_t start(const process_request& request) {
  std::vector<std::string> command = request.command;
  std::map<std::string, std::string> added = request.environment;
  added[parent_variable] = std::to_string(getpid());
  std::vector<std::string> environment;
  for (char** each = environ; *each != nullptr; ++each) {
    const std::string_view setting = *each;
    if (!added.contains(std::string(setting.substr(0, setting.find('=')))))
      environment.emplace_back(setting);
  }
  for (const auto& [name, value] : added)
    environment.push_back(std::string(name).append("=").append(value));

  const std::vector<char*> arguments = pointers_to(command);
  const std::vector<char*> variables = pointers_to(environment);

  posix_spawn_file_actions_t streams;
  posix_spawn_file_actions_init(&streams);
  if (!request.output_file.empty()) {
    posix_spawn_file_actions_addopen(&streams, STDERR_FILENO, request.output_file.c_str(),
                                     O_WRONLY | O_APPEND, 0);
  }
  if (request.output_to_stderr || !request.output_file.empty())
    posix_spawn_file_actions_adddup2(&streams, STDERR_FILENO, STDOUT_FILENO);
  if (!request.folder.empty())
    posix_spawn_file_actions_addchdir_np(&streams, request.folder.c_str());
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  if (request.own_process_group) posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  std::fflush(nullptr);
  pid_t child = 0;
  const int failure =
      posix_spawnp(&child, arguments[0], &streams, &attributes, arguments.data(), variables.data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&streams);
  if (failure != 0)
    throw invalid_argument("cannot run " + command[0] + ": " + std::strerror(failure));
  return child;
}

}  // namespace

process_result run_process(const process_request& request) {
  using std::chrono::steady_clock;
  const pid_t child = start(request);
  const auto deadline = steady_clock::now() + std::chrono::seconds(request.time_limit_seconds);
  ++children_running;
  int status = 0;
  bool timed_out = false;
  pid_t ended = 0;
  while (noted_signal == 0 && !timed_out && (ended = waitpid(child, &status, WNOHANG)) == 0) {
    timed_out = request.time_limit_seconds > 0 && steady_clock::now() > deadline;
    std::this_thread::sleep_for(5ms);
  }
  --children_running;
  if (noted_signal != 0) {
    end_descendants(child, noted_signal);
    end_by_signal(noted_signal);
  }
  if (timed_out) {
    // It is not waited for, because a process whose GPU hangs may never end.
    kill(child, SIGKILL);
    return {128 + SIGKILL, true};
  }
  if (ended < 0 && request.status_may_be_lost) return {};
  if (ended < 0)
    throw invalid_argument("cannot learn how " + request.command[0] +
                           " ended: " + std::strerror(errno));
  if (WIFEXITED(status)) return {WEXITSTATUS(status)};
  return {128 + WTERMSIG(status), false, WTERMSIG(status)};
}

void clean_up_on_signals() {
  // Ignored, as some callers leave it, this would discard the status of every child.
  std::signal(SIGCHLD, SIG_DFL);
  for (const int number : {SIGHUP, SIGINT, SIGQUIT, SIGPIPE, SIGTERM, SIGXCPU, SIGXFSZ}) {
    // A signal that the caller ignores, as nohup does, stays ignored.
    if (std::signal(number, on_signal) == SIG_IGN) std::signal(number, SIG_IGN);
  }
}

}  // namespace tdm::io
