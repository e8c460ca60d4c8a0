// A folder of compiled kernels: a pack, or the cache.
//
// A module is a shared library, named by the digest of its bytes: DIGEST.so. An entry,
// KEY-COMPILER.kernel, holds the digest of the module that has that kernel. Files are written under
// another name and then renamed, so a reader needs no lock, and it checks the digest, so a damaged
// file is only a miss.
#pragma once

#include <optional>
#include <set>
#include <span>

#include "gemm/compile/installation.hpp"

namespace tdm::compile {

class store {
 public:
  /// A pack, which whoever names it trusts.
  explicit store(fs::path folder) : folder_(std::move(folder)) {}

  /// The user's cache: TDM_CACHE_DIR, or tdm in the usual folder for caches. There is none, with
  /// one warning, if it cannot be made or if another user could write to it.
  static std::optional<store> cache();

  /// The digest of the module that holds a kernel. An empty `compiler` stands for any.
  [[nodiscard]] std::vector<std::string> modules_with(const std::string& key,
                                                      const std::string& compiler) const;
  /// Empty if the module is absent or damaged.
  [[nodiscard]] std::string read_module(const std::string& name) const;
  /// Throws `invalid_argument` if it cannot write.
  void add(const std::string& module, std::span<const std::string> keys,
           const std::string& compiler) const;

  /// Removes what other compilers made for these keys, so that a reader that takes any compiler's
  /// kernel gets this one's.
  void remove_other_builds(const std::set<std::string>& keys, const std::string& compiler) const;

  /// A note that is kept beside the kernels; empty if there is none.
  [[nodiscard]] std::string read(const std::string& name) const;
  void write(const std::string& name, const std::string& bytes) const;

  /// Removes what killed processes left, and then the modules that were used least recently, until
  /// the rest fit in TDM_CACHE_MEGABYTES. It touches only files that it could have written.
  void trim() const;

  [[nodiscard]] const fs::path& folder() const { return folder_; }

 private:
  fs::path folder_;
  bool is_private_ = false;
};

/// A folder for one run of a compiler, which goes with this object. It lies in the cache if it can,
/// where `trim` removes it should this process be killed.
class working_folder {
 public:
  explicit working_folder(const std::optional<store>& cache);
  working_folder(const working_folder&) = delete;
  working_folder& operator=(const working_folder&) = delete;
  ~working_folder();

  [[nodiscard]] const fs::path& path() const { return path_; }

 private:
  fs::path path_;
  int lock_ = -1;
};

/// Says once in a process why compiled kernels are not kept.
void warn_of_cache(const std::string& reason);

}  // namespace tdm::compile
