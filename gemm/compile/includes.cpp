#include "gemm/compile/includes.hpp"

#include <random>
#include <set>
#include <sstream>

#include "gemm/compile/installation.hpp"
#include "gemm/compile/source.hpp"
#include "gemm/io/file.hpp"

namespace tdm::compile {
namespace {

class include_walk {
 public:
  /// Compilers have many spellings for a folder of headers, so every folder that a flag names is
  /// taken for one. A folder too many only adds files to the key.
  explicit include_walk(const std::vector<std::string>& flags) {
    std::string_view before;
    for (const std::string& flag : flags) {
      const std::size_t slash = flag.find('/');
      const std::string_view option = slash == 0 ? before : std::string_view(flag).substr(0, slash);
      const bool forces = option.ends_with("-include") || option.ends_with("-include=") ||
                          option.ends_with("-imacros");
      if (slash != std::string::npos) add_paths(flag.substr(slash), ',', forces);
      before = flag;
    }
    for (const char* name : {"CPATH", "CPLUS_INCLUDE_PATH"}) {
      if (const char* const folders = std::getenv(name)) add_paths(folders, ':', false);
    }
  }

  std::string digests_from(const std::string& file) && {
    for (const fs::path& each : forced_) add_if_present(each);
    if (!file.empty()) add(file);
    return std::move(digests_);
  }

 private:
  void add_paths(const std::string& list, char separator, bool are_forced) {
    std::istringstream paths(list);
    for (std::string path; std::getline(paths, path, separator);) {
      if (!path.starts_with('/')) continue;
      std::error_code absent;
      if (fs::is_directory(path, absent)) {
        folders_.emplace_back(path);
      } else if (are_forced) {
        forced_.emplace_back(path);
      }
    }
  }

  void add_if_present(const fs::path& file) {
    if (std::error_code absent; fs::is_regular_file(file, absent) && !is_seen(file)) add(file);
  }

  bool is_seen(const fs::path& file) const { return seen_.contains(fs::canonical(file)); }

  void add(const fs::path& file) {
    const std::string text = io::read_file(file, io::max_text_bytes);
    seen_.insert(fs::canonical(file));
    digests_ += digest(text);
    std::istringstream lines(text);
    for (std::string line; std::getline(lines, line);) {
      const std::size_t hash = line.find('#');
      if (hash == std::string::npos) continue;
      const std::string_view directive = io::trimmed(std::string_view(line).substr(hash + 1));
      const std::string_view word =
          directive.substr(0, directive.find_first_not_of("abcdefghijklmnopqrstuvwxyz_"));
      if (word != "include" && word != "include_next" && word != "embed") continue;
      const std::string_view operand = io::trimmed(directive.substr(word.size()));
      if (operand.starts_with('"') || operand.starts_with('<')) {
        const fs::path name = operand.substr(1, operand.find_first_of("\">", 1) - 1);
        if (operand.starts_with('"') || name.is_absolute())
          add_if_present(file.parent_path() / name);
        for (const fs::path& folder : folders_) add_if_present(folder / name);
      } else if (io::trimmed(line).starts_with('#')) {
        // A macro names the file, so we cannot tell when it changes. A random number in the key
        // keeps any later process from reusing the kernel.
        static const std::string once = std::to_string(std::random_device()());
        digests_ += once;
      }
    }
  }

  std::vector<fs::path> folders_, forced_;
  std::set<fs::path> seen_;
  std::string digests_;
};

}  // namespace

std::string digests_of_includes(const std::string& file, const std::vector<std::string>& flags) {
  return include_walk(flags).digests_from(file);
}

}  // namespace tdm::compile
