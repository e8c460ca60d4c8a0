// Races in global memory: the waits, releases, acquires and scopes that data needs to cross between
// waves and workgroups.
#include <fmt/format.h>

#include <algorithm>

#include "sim/check/checker.hpp"

namespace tdm::sim {
namespace {

constexpr hazard unfinished{"unfinished-global-write",
                            "global data is used while the write to it may be unfinished",
                            "the writer waits for its store or transfer, and only then signals by "
                            "a barrier or a device-scope atomic"};
constexpr hazard two_writers{
    "unfinished-global-write", "two waves write the same global bytes in no order",
    "give each its own rows or addresses, or combine with an atomic; if one is meant to overwrite "
    "the other, the first waits for its store and then signals"};
constexpr hazard same_value{
    "same-value-race",
    "two waves write the same global bytes in no order, here with the same value",
    "let one of them write, or allow this if the values always agree", severity::warning};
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

bool is_vector(const access& each) {
  return each.stream == counter::load || each.stream == counter::store;
}

/// How wide a scope reaches from one access to the other.
int scope_between(const access& a, const access& b) {
  if (!a.same_cluster(b)) return 2;
  return a.workgroup() == b.workgroup() ? 0 : 1;
}

}  // namespace

std::optional<hazard> checker::judge_global(const access& earlier, const access& later) const {
  const int needed = scope_between(earlier, later);
  const bool both_atomic = may_signal(earlier) && may_signal(later);
  if (both_atomic && earlier.scope >= needed && later.scope >= needed) return {};
  if (later.stream == counter::scalar) return by_scalar_load;
  if (earlier.same_wave(later) && is_vector(earlier) && is_vector(later)) return {};

  const knowledge& known = waves_[later.wave].known;
  visibility seen = known.finished.covers(earlier) ? visibility::released : visibility::none;
  bool acquired = known.acquired.covers(earlier);
  if (needed == 2) {
    const std::scoped_lock lock(global_.signals_mutex);
    seen = signal_log::search(known.signals, earlier);
    acquired =
        seen != visibility::none && signal_log::search(known.acquired_signals, earlier) == seen;
  }
  if (seen == visibility::none) {
    if (both_atomic) return too_narrow;
    if (!earlier.writes()) return overwritten;
    if (later.rewrites && earlier.kind == access_kind::write && !earlier.is_transfer())
      return same_value;
    return later.kind == access_kind::write && !earlier.same_wave(later) ? two_writers : unfinished;
  }
  if (needed == 0 || !earlier.writes()) return {};
  if (seen == visibility::finished && earlier.scope < 2) return no_release;
  const bool bypasses_cache = later.scope >= needed;
  const bool reads = later.kind != access_kind::write;
  if (reads && !acquired && !bypasses_cache) return no_acquire;
  if (seen == visibility::finished && earlier.stream == counter::tensor) return store_without_fence;
  if (reads && later.stream == counter::tensor && !(acquired && bypasses_cache))
    return load_half_acquired;
  return {};
}

// Where a Triton block is smaller than its workgroup, the spare waves repeat the loads of the
// others and store nothing. So in a workgroup, a race on a read counts only once the reading wave
// writes something.
bool checker::put_off(const hazard& what, const access& earlier, const access& later,
                      const allocation& memory, const byte_span& overlap) {
  const access& read = later.writes() ? earlier : later;
  if (read.writes() || read.is_transfer() || scope_between(earlier, later) != 0 ||
      earlier.same_wave(later))
    return false;
  wave_state& reader = waves_[read.wave];
  if (reader.issued_at_last_write[static_cast<int>(read.stream)] >= read.number) return false;
  const auto [place, fresh] = reader.races_if_it_writes.try_emplace({earlier.at, later.at});
  if (fresh) place->second = what.between(earlier, later, describe_bytes(memory, overlap));
  return true;
}

void checker::note_write(const wave& w) {
  wave_state& state = waves_[w.rank];
  state.issued_at_last_write = w.issued;
  for (auto& [pair, found] : state.races_if_it_writes) {
    if (cluster_.owner.findings->is_new(found->id.name, pair.first, pair.second))
      cluster_.owner.findings->add(std::move(*found));
  }
  state.races_if_it_writes.clear();
}

void checker::access_global(const wave& w, const access_type& type,
                            std::span<const byte_span> spans, unsigned lane_bytes) {
  const access now = make_access(w, type);
  wave_state& state = waves_[w.rank];
  if (now.writes()) note_write(w);
  for (auto rest = spans; !rest.empty();) {
    const allocation* memory = cluster_.owner.memory->find(rest[0].begin, 1);
    const auto inside = static_cast<std::size_t>(
        std::ranges::find_if_not(
            rest, [&](const byte_span& each) { return memory->holds(each.begin, 1); }) -
        rest.begin());
    if (memory->checked()) {
      global_.record(
          *memory, rest.first(inside), now, [&](const access& earlier, const byte_span& overlap) {
            const std::optional<hazard> found = judge_global(earlier, now);
            return found && put_off(*found, earlier, now, *memory, overlap) ? std::nullopt : found;
          });
    }
    rest = rest.subspan(inside);
  }

  if (!kernel_.reads_signals || !may_signal(type)) return;
  if (now.writes() && !state.snapshot) state.snapshot = std::make_shared<knowledge>(state.known);
  const std::shared_ptr<const knowledge> sent = state.snapshot;
  const std::scoped_lock lock(global_.signals_mutex);
  for (const byte_span& span : spans) {
    for (std::uint64_t at = span.begin; at < span.begin + span.bytes; at += lane_bytes) {
      const auto log = global_.signals.find(at);
      if (log != global_.signals.end() && (!now.writes() || type.returns))
        log->second.receive(cluster_.index, state.learn());
      if (now.writes()) global_.signals[at].send(cluster_.index, sent);
    }
  }
}

}  // namespace tdm::sim
