#include "gemm/compile/modules.hpp"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <future>
#include <map>
#include <mutex>

#include "gemm/compile/compiler.hpp"
#include "gemm/compile/store.hpp"
#include "tdm/environment.hpp"
#include "tdm/integer.hpp"

namespace tdm::compile {
namespace {

/// The headers take as long to compile as two kernels. Larger batches gain little, and a process
/// that needs one kernel loads its whole batch.
constexpr std::size_t largest_batch = 8;

int usable_cores() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

class finder {
 public:
  finder(std::span<const source> sources, architecture target, const search& how)
      : sources_(sources), target_(target), how_(how), results_(sources.size()) {
    for (std::size_t i = 0; i < sources.size(); ++i) results_[i].key = key_of(sources[i], target);
  }

  std::vector<outcome> run() && {
    const bool fills = !how_.fills_pack.empty();
    const bool allowed = detail::environment_switch("TDM_COMPILE", true) || fills;
    if (!fills) {
      for (const fs::path& pack : pack_folders()) look_in(store(pack), "");
    }
    if (missing().empty()) return std::move(results_);

    cache_ = store::cache();
    compiler_ = find_compiler(target_);
    std::string obstacle = !allowed || !how_.may_compile ? "TDM_COMPILE=0 forbids compiling"
                           : !compiler_.empty()          ? ""
                           : target_ == architecture::sm_90
                               ? "there is no nvcc 13; set TDM_CUDA_COMPILER"
                               : "there is no clang that knows gfx1250; set TDM_HIP_COMPILER";
    try {
      if (!compiler_.empty()) version_ = with_environment(version_digest(obstacle.empty()));
    } catch (const std::exception& failure) {
      obstacle = failure.what();
    }
    if (fills) look_in(store(how_.fills_pack), version_);
    const std::vector<std::size_t> not_in_pack = missing();
    if (cache_) look_in(*cache_, version_);
    for (const std::size_t i : not_in_pack) {
      if (fills && results_[i].found)
        store(how_.fills_pack)
            .add(results_[i].found->bytes, {&results_[i].key, 1},
                 version_.empty() ? "unknown" : version_);
    }
    done_ = results_.size() - missing().size();
    report_progress(0);
    if (obstacle.empty()) {
      compile_missing();
    } else {
      for (const std::size_t i : missing()) results_[i].failure = obstacle;
    }
    if (fills && !version_.empty()) {
      std::set<std::string> keys;
      for (const outcome& each : results_) {
        if (each.found) keys.insert(each.key);
      }
      store(how_.fills_pack).remove_other_builds(keys, version_);
    }
    return std::move(results_);
  }

 private:
  [[nodiscard]] std::vector<std::size_t> missing() const {
    std::vector<std::size_t> indices;
    for (std::size_t i = 0; i < results_.size(); ++i) {
      if (!results_[i].found) indices.push_back(i);
    }
    return indices;
  }

  void look_in(const store& folder, const std::string& compiler) {
    std::map<std::string, std::shared_ptr<const module>> read;
    for (const std::size_t i : missing()) {
      for (const std::string& name : folder.modules_with(results_[i].key, compiler)) {
        std::shared_ptr<const module>& known = read[name];
        if (!known) known = std::make_shared<module>(module{name, folder.read_module(name)});
        // An entry could name an intact module that holds other kernels.
        if (known->bytes.find(symbol_of(results_[i].key)) != std::string::npos)
          results_[i].found = known;
      }
    }
  }

  /// Starting a compiler takes longer than loading a cached kernel, so the cache also keeps the
  /// answer for each file that was asked, under each name: a wrapper such as ccache is many
  /// compilers. The answer is empty, which stands for any, if no answer is kept
  /// and the compiler may not be run.
  [[nodiscard]] std::string version_digest(bool may_run) const {
    const fs::path file = fs::canonical(compiler_);
    const std::string note =
        digest(file.string() + " " + compiler_.filename().string() + " " +
               std::to_string(fs::file_size(file)) + " " +
               std::to_string(fs::last_write_time(file).time_since_epoch().count())) +
        ".compiler";
    std::string known = cache_ ? cache_->read(note) : "";
    if (known.size() == digest("").size() &&
        known.find_first_not_of("0123456789abcdef") == std::string::npos)
      return known;
    if (!may_run) return {};
    known = digest(ask_version(compiler_, working_folder(cache_).path()));
    keep([&] { cache_->write(note, known); });
    return known;
  }

  /// A compiler with flags in its environment counts as another compiler.
  [[nodiscard]] std::string with_environment(std::string version) const {
    for (const std::string& flag : flags_from_environment(target_)) {
      if (!version.empty()) version = digest(version.append(flag));
    }
    return version;
  }

  /// A cache that is full or read-only costs time, but is no reason to fail.
  void keep(const std::function<void()>& write) const {
    try {
      if (cache_) write();
    } catch (const invalid_argument& failure) {
      warn_of_cache(failure.what());
    }
  }

  void report_progress(std::size_t more) {
    const std::scoped_lock lock(mutex_);
    done_ += more;
    if (how_.progress) how_.progress(done_);
  }

  void compile_missing() {
    std::map<std::pair<std::string, std::string>, std::vector<std::size_t>> alike;
    std::map<std::string, std::size_t> first_with_key;
    for (const std::size_t i : missing()) {
      if (first_with_key.emplace(results_[i].key, i).second)
        alike[{sources_[i].prologue, sources_[i].file}].push_back(i);
    }
    if (alike.empty()) return;
    const std::vector<std::size_t> wanted = missing();
    const std::size_t jobs = how_.jobs != 0 ? how_.jobs : usable_cores();
    std::vector<std::vector<std::size_t>> batches;
    for (const auto& [shared, indices] : alike) {
      // As many batches as keep every core busy to the end, and at least two kernels in each.
      const std::size_t count =
          std::min(jobs * integer::ceil_div(indices.size(), jobs * largest_batch),
                   std::max<std::size_t>(indices.size() / 2, 1));
      for (std::size_t n = 0; n < count; ++n) {
        batches.emplace_back(
            indices.begin() + static_cast<std::ptrdiff_t>(n * indices.size() / count),
            indices.begin() + static_cast<std::ptrdiff_t>((n + 1) * indices.size() / count));
      }
    }
    std::atomic<std::size_t> next = 0;
    const auto work = [&] {
      for (std::size_t n = next++; n < batches.size(); n = next++) compile_batch(batches[n]);
    };
    std::vector<std::future<void>> helpers;
    for (std::size_t n = 1; n < std::min(jobs, batches.size()); ++n)
      helpers.push_back(std::async(std::launch::async, work));
    work();
    for (std::future<void>& each : helpers) each.get();
    for (const std::size_t i : wanted) results_[i] = results_[first_with_key[results_[i].key]];
    report_progress(results_.size() - done_);
    if (cache_) cache_->trim();
  }

  void compile_batch(const std::vector<std::size_t>& indices) {
    std::vector<keyed_source> batch;
    std::vector<std::string> keys;
    for (const std::size_t i : indices) {
      batch.push_back({sources_[i], results_[i].key});
      keys.push_back(results_[i].key);
    }
    // A process that survives Ctrl-C, as Python does, would keep a slower stand-in for a bundled
    // kernel whose compiler was stopped. That compiler needs only seconds, so it is left to finish.
    const bool outlasts_ctrl_c = batch[0].what.file.empty() && how_.fills_pack.empty();
    std::shared_ptr<module> built;
    try {
      std::string bytes =
          build_module(compiler_, target_, batch, working_folder(cache_).path(), outlasts_ctrl_c);
      require_unchanged_headers();
      built = std::make_shared<module>(module{digest(bytes), std::move(bytes)});
    } catch (const std::exception& failure) {
      for (const std::size_t i : indices) results_[i].failure = failure.what();
    }
    if (built) {
      for (const std::size_t i : indices) results_[i].found = built;
      // A file that was saved while it was being compiled must not be kept under its old key.
      const bool is_current = key_of(batch[0].what, target_) == keys[0];
      if (!how_.fills_pack.empty()) {
        store(how_.fills_pack).add(built->bytes, keys, version_);
      } else if (is_current) {
        keep([&] { cache_->add(built->bytes, keys, version_); });
      }
    }
    report_progress(indices.size());
  }

  std::span<const source> sources_;
  architecture target_;
  const search& how_;
  std::vector<outcome> results_;
  std::optional<store> cache_;
  fs::path compiler_;
  std::string version_;
  std::mutex mutex_;
  std::size_t done_ = 0;
};

}  // namespace

std::vector<outcome> obtain(std::span<const source> sources, architecture target,
                            const search& how) {
  return finder(sources, target, how).run();
}

bool can_compile(architecture target) {
  return detail::environment_switch("TDM_COMPILE", true) && !find_compiler(target).empty();
}

}  // namespace tdm::compile
