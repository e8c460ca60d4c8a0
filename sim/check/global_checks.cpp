// Races in global memory: the waits, releases, acquires and scopes that data needs to cross between
// waves, workgroups and launches.
#include <fmt/format.h>

#include <algorithm>

#include "sim/check/checker.hpp"

namespace tdm::sim {
namespace {

/// Any one unordered reader is enough for a report, so only the latest few are kept.
constexpr std::size_t remembered_readers = 8;

constexpr hazard other_stream{
    "concurrent-launches",
    "two launches that may run together use the same memory, and one of them writes",
    "give each its own buffer or workspace, or order the streams with an event"};
constexpr hazard unfinished{"unfinished-global-write",
                            "global data is used while the write to it may be unfinished",
                            "the writer waits for its store or transfer, and only then signals by "
                            "a barrier or a device-scope atomic"};
constexpr hazard overwritten{"global-race", "global data is overwritten while it may still be read",
                             "order the two with a barrier or a flag; a reader that meant to see "
                             "this write waits for it first"};
constexpr hazard no_release{"missing-release",
                            "data for another cluster was not written back before the signal",
                            "put an agent-scope release fence between the stores and the signal"};
constexpr hazard no_acquire{
    "missing-acquire", "another workgroup's data is read through a cache that may hold an old copy",
    "after the signal, put an acquire fence of cluster scope within a cluster, or else of agent "
    "scope"};
constexpr hazard by_scalar_load{
    "scalar-load-of-fresh-data",
    "a scalar load reads what this launch wrote, and that cache is not coherent",
    "read it with a vector load; do not mark the pointer const and restrict"};
constexpr hazard too_narrow{
    "atomic-scope",
    "two workgroups share an atomic whose scope does not reach from one to the other",
    "use agent scope, or cluster scope within a cluster"};
constexpr hazard store_without_fence{
    "transfer-not-released",
    "whether a finished tensor store is visible without a release fence is not known",
    "put an agent-scope release fence between the wait and the signal", severity::warning};
constexpr hazard load_half_acquired{
    "transfer-not-acquired",
    "a tensor load of another workgroup's data may need both a fence and a wide scope",
    "put an acquire fence before it, and give it device scope", severity::warning};

/// The machine code of an atomic load or store differs from that of a plain one only by its scope.
bool may_signal(const access_type& each) {
  return each.kind == access_kind::atomic || (each.narrow && each.scope > 0);
}

bool is_vector(const access& each) {
  return each.stream == counter::load || each.stream == counter::store;
}

/// How wide a scope reaches from one access to the other.
int scope_between(const access& a, const access& b) {
  if (!a.same_cluster(b)) return 2;
  return a.workgroup() == b.workgroup() ? 0 : 1;
}

}  // namespace

void global_checker::begin(std::shared_ptr<const launch_shape> launch) {
  // Another stream that is used later may still race with any of these, but remembering every
  // launch of a long program would cost too much: it is compared with the latest.
  if (std::ranges::all_of(launches_,
                          [&](const auto& earlier) { return launch->follows(*earlier); }) &&
      (launch->stream == 0 || launches_.size() >= 4)) {
    shadows_.clear();
    launches_.clear();
  }
  signals_.clear();
  launches_.push_back(std::move(launch));
}

global_checker::guarded_shadow& global_checker::shadow_of(const allocation& memory) {
  const std::scoped_lock lock(shadows_mutex_);
  return shadows_.try_emplace(&memory, memory.size()).first->second;
}

std::optional<hazard> checker::judge_global(const access& earlier, const access& later) const {
  const int needed = scope_between(earlier, later);
  const bool both_atomic = may_signal(earlier) && may_signal(later);
  if (both_atomic && earlier.scope >= needed && later.scope >= needed) return {};
  if (earlier.launch != later.launch) {
    return later.launch->follows(*earlier.launch) ? std::nullopt : std::optional(other_stream);
  }
  if (later.stream == counter::scalar) return by_scalar_load;
  if (earlier.same_wave(later) && is_vector(earlier) && is_vector(later)) return {};

  const knowledge& known = waves_[later.wave].known;
  visibility seen = known.finished.covers(earlier) ? visibility::released : visibility::none;
  bool acquired = known.acquired.covers(earlier);
  if (needed == 2) {
    const std::scoped_lock lock(global_.signals_mutex_);
    seen = signal_log::search(known.signals, earlier);
    acquired =
        seen != visibility::none && signal_log::search(known.acquired_signals, earlier) == seen;
  }
  if (seen == visibility::none)
    return both_atomic ? too_narrow : earlier.writes() ? unfinished : overwritten;
  if (needed == 0 || !earlier.writes()) return {};
  if (seen == visibility::finished && earlier.scope < 2) return no_release;
  const bool bypasses_cache = later.scope >= needed;
  const bool reads = later.kind != access_kind::write;
  if (reads && !acquired && !bypasses_cache) return no_acquire;
  if (seen == visibility::finished && earlier.is_transfer()) return store_without_fence;
  if (reads && later.is_transfer() && !(acquired && bypasses_cache)) return load_half_acquired;
  return {};
}

void checker::access_global(const wave& w, const access_type& type,
                            std::span<const byte_span> spans, unsigned lane_bytes) {
  const access now = make_access(w, type);
  wave_state& state = waves_[w.rank];
  for (auto rest = spans; !rest.empty();) {
    const allocation* memory = cluster_.owner.memory->find(rest[0].begin, 1);
    const auto inside = static_cast<std::size_t>(
        std::ranges::find_if_not(
            rest, [&](const byte_span& each) { return memory->holds(each.begin, 1); }) -
        rest.begin());
    const auto step = [&](const history& old, history& fresh, const byte_span& overlap) {
      const auto compare = [&](const access& earlier) {
        const std::optional<hazard> found = judge_global(earlier, now);
        if (!found || !cluster_.owner.findings->is_new(found->id, earlier.at, now.at)) return;
        report(*found, earlier, now,
               fmt::format("bytes {} to {} of {}", overlap.begin, overlap.begin + overlap.bytes - 1,
                           memory->name()));
      };
      if (old.write.launch != nullptr) compare(old.write);
      fresh.write = now.writes() ? now : old.write;
      if (now.writes()) {
        std::ranges::for_each(old.since, compare);
        return;
      }
      fresh.since.push_back(now);
      for (const access& earlier : old.since) {
        const bool superseded = earlier.same_wave(now) && earlier.stream == now.stream;
        if (!superseded && fresh.since.size() < remembered_readers) fresh.since.push_back(earlier);
      }
    };
    if (memory->checked()) {
      auto& guarded = global_.shadow_of(*memory);
      const std::scoped_lock lock(guarded.mutex);
      guarded.bytes.update(rest.first(inside), memory->address(), step);
    }
    rest = rest.subspan(inside);
  }

  if (!kernel_.reads_signals || !may_signal(type)) return;
  if (now.writes() && !state.snapshot) state.snapshot = std::make_shared<knowledge>(state.known);
  const std::shared_ptr<const knowledge> sent = state.snapshot;
  const std::scoped_lock lock(global_.signals_mutex_);
  for (const byte_span& span : spans) {
    for (std::uint64_t at = span.begin; at < span.begin + span.bytes; at += lane_bytes) {
      const auto log = global_.signals_.find(at);
      if (log != global_.signals_.end() && (!now.writes() || type.returns))
        log->second.receive(cluster_.index, state.learn());
      if (now.writes()) global_.signals_[at].send(cluster_.index, sent);
    }
  }
}

}  // namespace tdm::sim
