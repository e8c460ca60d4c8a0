#include "sim/exec/launch.hpp"

#include <algorithm>
#include <atomic>
#include <cfenv>
#include <thread>

#include "sim/check/deadlock.hpp"
#include "sim/exec/cluster.hpp"
#include "tdm/limits.hpp"

namespace tdm::sim {
namespace {

constexpr std::size_t max_trace_events = 1'000'000;
/// Polls of unchanged memory, in all, before they are taken to be endless. A loop with a bounded
/// number of retries gets this many to give up by itself.
constexpr std::uint64_t max_idle_polls = 2'000'000;

/// As many as an MI455X holds at once. A poll for a later cluster would hang there too.
std::size_t resident_clusters(const launch_shape& shape) {
  constexpr unsigned processors = 256;
  return std::size_t{processors / volume(shape.cluster)} * shape.resident_workgroups();
}

/// Each round gives a turn to every cluster that is resident, and starts others while there is
/// room.
class dispatcher {
 public:
  dispatcher(launch& what, launch_results& results)
      : launch_(what),
        results_(results),
        room_(resident_clusters(*what.shape)),
        total_(what.settings->only_samples ? what.sampled.size() : what.shape->clusters()) {}

  bool run() {
    std::uint64_t idle_polls = 0;
    do {
      run_round(idle_polls == 0);
      idle_polls = progressed_ ? 0 : idle_polls + parked_.size() * launch_.shape->waves();
      if (idle_polls > max_idle_polls) {
        std::ranges::sort(parked_, {}, [](const auto& each) { return each->index; });
        launch_.findings->add(explain_endless_poll(parked_, launch_.shape->clusters() - started_),
                              true);
        stopped_ = true;
      }
    } while (!stopped_ && !parked_.empty());
    return !stopped_;
  }

 private:
  void run_round(bool in_parallel) {
    progressed_ = false;
    waiting_.swap(parked_);
    const std::uint64_t work = waiting_.size() + total_ - started_;
    static const unsigned all_cores = std::thread::hardware_concurrency();
    const unsigned cores = launch_.settings->threads > 0 ? launch_.settings->threads : all_cores;
    std::vector<std::jthread> helpers;
    for (unsigned i = 1; in_parallel && i < cores && i < work; ++i) {
      helpers.emplace_back([this] { serve(); });
    }
    serve();
  }

  void serve() {
    // The host program may have changed the rounding mode, or asked for denormals to be flushed.
    std::fenv_t saved;
    std::fegetenv(&saved);
    std::fesetenv(FE_DFL_ENV);
    try {
      while (take_turn()) {
      }
    } catch (const stop& fault) {
      if (!stopped_.exchange(true)) launch_.findings->add(fault.why, true);
    } catch (const std::exception& failure) {
      if (!stopped_.exchange(true)) {
        launch_.findings->add(
            {"simulator-limit", severity::error, failure.what(), {}, "simulate a smaller launch"},
            true);
      }
    }
    std::fesetenv(&saved);
  }

  bool take_turn() {
    std::unique_ptr<cluster> next;
    std::unique_lock lock(mutex_);
    if (stopped_) return false;
    if (!waiting_.empty()) {
      next = std::move(waiting_.back());
      waiting_.pop_back();
      lock.unlock();
    } else if (started_ < total_ && started_ - finished_ < room_) {
      const std::uint64_t index =
          launch_.settings->only_samples ? launch_.sampled[started_] : started_;
      ++started_;
      lock.unlock();
      next = std::make_unique<cluster>(launch_, index);
    } else {
      return false;
    }
    const cluster::turn outcome = next->take_turn();
    lock.lock();
    progressed_ = progressed_ || outcome != cluster::turn::idle;
    if (outcome == cluster::turn::finished) {
      ++finished_;
      results_.add(next->results);
      if (next->recorded) launch_.recordings.push_back(next->recorded->take());
      lock.unlock();
    } else {
      parked_.push_back(std::move(next));
    }
    return true;
  }

  launch& launch_;
  launch_results& results_;
  std::size_t room_;
  std::uint64_t total_;  ///< Clusters to run.
  std::mutex mutex_;
  std::vector<std::unique_ptr<cluster>> waiting_;
  std::vector<std::unique_ptr<cluster>> parked_;
  std::uint64_t started_ = 0;
  std::uint64_t finished_ = 0;
  bool progressed_ = false;
  std::atomic<bool> stopped_ = false;
};

}  // namespace

unsigned launch_shape::resident_workgroups() const {
  const unsigned waves_per_simd = std::min(16U, 1024 / wave::granted_vgprs(*kernel));
  const unsigned lds_granted = std::max((lds_bytes + 2047) / 2048 * 2048, 1U);
  return std::max(std::min(4 * waves_per_simd / waves(), limits::gfx1250_lds_bytes / lds_granted),
                  1U);
}

void launch_results::add(const launch_results& more) {
  for (int kind = 0; kind < instruction_kinds; ++kind)
    instructions[kind] += more.instructions[kind];
  for (const auto sum :
       {&launch_results::transfer_load_bytes, &launch_results::transfer_store_bytes,
        &launch_results::global_load_bytes, &launch_results::global_store_bytes,
        &launch_results::lds_load_bytes, &launch_results::lds_store_bytes,
        &launch_results::prefetches, &launch_results::matrix_waves}) {
    this->*sum += more.*sum;
  }
  for (const auto& [at, count] : more.bank_conflicts) bank_conflicts[at] += count;
  most_outstanding = std::max(most_outstanding, more.most_outstanding);
  descriptors.insert(descriptors.end(), more.descriptors.begin(), more.descriptors.end());
  if (trace.size() < max_trace_events) {
    trace.insert(trace.end(), more.trace.begin(), more.trace.end());
  } else {
    dropped_events += more.trace.size();
  }
}

launch_results run_launch(launch& what) {
  launch_results results;
  const options& settings = *what.settings;
  if (settings.estimate) what.sampled = clusters_to_sample(*what.shape);
  results.finished = dispatcher(what, results).run();
  if (!settings.estimate) return results;
  results.trace.clear();
  results.dropped_events = 0;
  if (results.finished && std::ranges::all_of(what.recordings, &recording::complete)) {
    results.estimate = estimate_launch(*what.shape, what.recordings, *settings.estimate,
                                       settings.trace ? &results.trace : nullptr);
  }
  return results;
}

}  // namespace tdm::sim
