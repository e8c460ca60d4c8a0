#include "gemm/compile/store.hpp"

#include <fcntl.h>
#include <fnmatch.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstring>

#include "gemm/compile/source.hpp"
#include "gemm/io/file.hpp"
#include "tdm/error.hpp"

namespace tdm::compile {
namespace {

constexpr std::size_t digest_length = 32;
constexpr std::int64_t default_megabytes = 1024;

/// Whether nobody but this user can have written it.
bool is_own(const fs::path& path) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 && status.st_uid == geteuid() &&
         (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

/// Whether a file's name is a digest and then matches the pattern `rest`.
bool is_named(const fs::path& file, const char* rest) {
  const std::string name = file.filename();
  return name.find_first_not_of("0123456789abcdef") == digest_length &&
         fnmatch(rest, name.c_str() + digest_length, 0) == 0;
}

fs::path cache_folder() {
  const auto given = [](const char* name) {
    const char* const value = std::getenv(name);
    return fs::path(value != nullptr ? value : "");
  };
  if (!given("TDM_CACHE_DIR").empty()) return fs::absolute(given("TDM_CACHE_DIR"));
  if (given("XDG_CACHE_HOME").is_absolute()) return given("XDG_CACHE_HOME") / "tdm";
  return given("HOME").empty() ? fs::temp_directory_path() / ("tdm-" + std::to_string(geteuid()))
                               : given("HOME") / ".cache/tdm";
}

std::uintmax_t cache_limit() {
  const char* const given = std::getenv("TDM_CACHE_MEGABYTES");
  return (given != nullptr && *given != '\0'
              ? io::parse_integer("TDM_CACHE_MEGABYTES", given, 0, 1 << 30)
              : default_megabytes)
         << 20;
}

/// The owner of a working folder holds a lock on it, which ends when the owner does. It takes the
/// lock before it writes anything there.
void remove_if_abandoned(const fs::path& folder) {
  const int held = open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC | O_NOFOLLOW);
  std::error_code ignored;
  if (held >= 0 && !fs::is_empty(folder, ignored) && flock(held, LOCK_EX | LOCK_NB) == 0)
    fs::remove_all(folder, ignored);
  if (held >= 0) close(held);
}

}  // namespace

void warn_of_cache(const std::string& reason) {
  static std::atomic<bool> warned = false;
  if (!warned.exchange(true))
    std::fprintf(stderr,
                 "tdm: warning: compiled kernels are not kept: %s. Set TDM_CACHE_DIR to a folder "
                 "of your own.\n",
                 reason.c_str());
}

std::optional<store> store::cache() {
  cache_limit();
  store own(cache_folder());
  own.is_private_ = true;
  std::error_code ignored;
  fs::create_directories((own.folder_ / "").parent_path().parent_path(), ignored);
  const int reason = mkdir(own.folder_.c_str(), 0700) == 0 ? 0 : errno;
  const bool exists = fs::is_directory(own.folder_, ignored);
  if (exists && is_own(own.folder_)) return own;
  warn_of_cache(exists ? "another user owns " + own.folder_.string() + ", or can write to it"
                       : "cannot make " + own.folder_.string() + ": " + std::strerror(reason));
  return std::nullopt;
}

std::string store::read(const std::string& name) const {
  const fs::path file = folder_ / name;
  std::error_code absent;
  if (!fs::is_regular_file(file, absent) || (is_private_ && !is_own(file))) return {};
  try {
    return io::read_file(file);
  } catch (const invalid_argument&) {
    return {};  // Another process has just trimmed the cache.
  }
}

void store::write(const std::string& name, const std::string& bytes) const {
  io::replace_file(folder_ / name, bytes, is_private_ ? 0600 : 0666);
}

std::vector<std::string> store::modules_with(const std::string& key,
                                             const std::string& compiler) const {
  if (!compiler.empty()) return {read(key + "-" + compiler + ".kernel")};
  std::vector<std::string> modules;
  std::error_code absent;
  for (const auto& entry : fs::directory_iterator(folder_, absent)) {
    const std::string name = entry.path().filename();
    if (name.starts_with(key) && name.ends_with(".kernel")) modules.push_back(read(name));
  }
  return modules;
}

std::string store::read_module(const std::string& name) const {
  if (!is_named(name + ".so", ".so") || name.size() != digest_length) return {};
  std::string bytes = read(name + ".so");
  if (digest(bytes) != name) return {};
  // `trim` goes by this time.
  if (is_private_) utimensat(AT_FDCWD, (folder_ / (name + ".so")).c_str(), nullptr, 0);
  return bytes;
}

void store::add(const std::string& module, std::span<const std::string> keys,
                const std::string& compiler) const {
  const std::string name = digest(module);
  write(name + ".so", module);
  for (const std::string& key : keys)
    write(std::string(key).append("-").append(compiler).append(".kernel"), name);
}

void store::remove_other_builds(const std::set<std::string>& keys,
                                const std::string& compiler) const {
  std::error_code ignored;
  std::set<std::string> given_up, needed;
  for (const auto& entry : fs::directory_iterator(folder_, ignored)) {
    if (!is_named(entry.path(), "-*.kernel")) continue;
    const std::string name = entry.path().filename();
    const bool goes =
        keys.contains(name.substr(0, digest_length)) && !name.ends_with(compiler + ".kernel");
    (goes ? given_up : needed).insert(read(name));
    if (goes) fs::remove(entry.path(), ignored);
  }
  for (const std::string& module : given_up) {
    if (!needed.contains(module) && !read_module(module).empty())
      fs::remove(folder_ / (module + ".so"), ignored);
  }
}

void store::trim() const {
  using namespace std::chrono_literals;
  std::error_code ignored;
  std::vector<std::tuple<fs::file_time_type, std::uintmax_t, fs::path>> modules;
  std::vector<fs::path> entries;
  for (const auto& each : fs::directory_iterator(folder_, ignored)) {
    const fs::path& file = each.path();
    const fs::file_time_type used = each.last_write_time(ignored);
    if (is_named(file, ".so")) {
      if (const std::uintmax_t size = each.file_size(ignored); !ignored)
        modules.emplace_back(used, size, file);
    }
    if (is_named(file, "-*.kernel")) entries.push_back(file);
    if (is_named(file, "*.tmp*") && used + 10min < fs::file_time_type::clock::now())
      fs::remove(file, ignored);
    if (fnmatch("tdm-compile-??????", file.filename().c_str(), 0) == 0) remove_if_abandoned(file);
  }
  std::ranges::sort(modules, std::greater{});
  const std::uintmax_t limit = cache_limit();
  std::uintmax_t total = 0;
  for (const auto& [used, size, file] : modules) {
    total += size;
    if (total > limit) fs::remove(file, ignored);
  }
  if (total <= limit) return;
  for (const fs::path& entry : entries) {
    if (!fs::exists(folder_ / (read(entry.filename()) + ".so"), ignored))
      fs::remove(entry, ignored);
  }
}

working_folder::working_folder(const std::optional<store>& cache) {
  const auto made_in = [&](const fs::path& parent) {
    std::string name = parent / "tdm-compile-XXXXXX";
    if (mkdtemp(name.data()) != nullptr) path_ = fs::absolute(name);
    return !path_.empty();
  };
  // A compiler needs some tens of megabytes for its intermediate files.
  std::error_code ignored;
  const bool has_room = cache && fs::space(cache->folder(), ignored).available > (256U << 20);
  if (!(has_room && made_in(cache->folder())) && !made_in(fs::temp_directory_path(ignored)) &&
      !(cache && made_in(cache->folder())))
    throw invalid_argument(std::string("cannot make a folder to compile in: ") +
                           std::strerror(errno));
  lock_ = open(path_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  flock(lock_, LOCK_EX);
}

working_folder::~working_folder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
  close(lock_);
}

}  // namespace tdm::compile
