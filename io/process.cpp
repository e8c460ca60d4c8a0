#include "io/process.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <thread>

#include "tdm/error.hpp"

namespace tdm::io {
namespace {

std::vector<char*> pointers_to(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (std::string& each : strings) pointers.push_back(each.data());
  pointers.push_back(nullptr);
  return pointers;
}

pid_t start(const process_request& request) {
  std::vector<std::string> command = request.command;
  std::vector<std::string> environment;
  for (char** each = environ; *each != nullptr; ++each) {
    const std::string_view setting = *each;
    if (!request.environment.contains(std::string(setting.substr(0, setting.find('=')))))
      environment.emplace_back(setting);
  }
  for (const auto& [name, value] : request.environment)
    environment.push_back(std::string(name).append("=").append(value));

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  if (!request.output_file.empty())
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, request.output_file.c_str(),
                                     O_WRONLY | O_APPEND, 0);
  if (request.output_to_stderr || !request.output_file.empty())
    posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
  pid_t child = 0;
  std::fflush(nullptr);
  const int failure = posix_spawnp(&child, command.at(0).c_str(), &actions, nullptr,
                                   pointers_to(command).data(), pointers_to(environment).data());
  posix_spawn_file_actions_destroy(&actions);
  if (failure != 0)
    throw invalid_argument("cannot run " + command[0] + ": " + std::strerror(failure));
  return child;
}

}  // namespace

process_result run_process(const process_request& request) {
  using namespace std::chrono;
  const pid_t child = start(request);
  const auto deadline = steady_clock::now() + seconds(request.time_limit_seconds);
  int status = 0;
  while (waitpid(child, &status, request.time_limit_seconds > 0 ? WNOHANG : 0) != child) {
    if (request.time_limit_seconds > 0 && steady_clock::now() > deadline) {
      // Not waited for: a process whose GPU hangs may never end.
      kill(child, SIGKILL);
      return {128 + SIGKILL, true};
    }
    std::this_thread::sleep_for(milliseconds(2));
  }
  return {WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status)};
}

temporary_file::temporary_file() : path_(std::filesystem::temp_directory_path() / "tdm-XXXXXX") {
  const int file = mkstemp(path_.data());
  if (file < 0) throw invalid_argument("cannot make " + path_ + ": " + std::strerror(errno));
  close(file);
}

temporary_file::~temporary_file() { std::remove(path_.c_str()); }

}  // namespace tdm::io
