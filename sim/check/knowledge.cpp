#include "sim/check/knowledge.hpp"

#include <algorithm>

namespace tdm::sim {

bool vector_clock::raise(unsigned wave, counter stream, std::uint32_t count) {
  const std::size_t slot = std::size_t{wave} * counter_count + static_cast<int>(stream);
  if (slot >= counts_.size()) counts_.resize(slot + 1);
  if (counts_[slot] >= count) return false;
  counts_[slot] = count;
  return true;
}

void vector_clock::join(const vector_clock& other) {
  if (counts_.size() < other.counts_.size()) counts_.resize(other.counts_.size());
  for (std::size_t i = 0; i < other.counts_.size(); ++i)
    counts_[i] = std::max(counts_[i], other.counts_[i]);
}

void join(signal_set& into, const signal_prefix& more) {
  const auto place = std::ranges::lower_bound(into, more.log, {}, &signal_prefix::log);
  if (place == into.end() || place->log != more.log) {
    into.insert(place, more);
  } else {
    place->count = std::max(place->count, more.count);
  }
}

void knowledge::join_cluster(const knowledge& other) {
  finished.join(other.finished);
  released.join(other.released);
  for (const signal_prefix& each : other.signals) join(signals, each);
}

void knowledge::join_workgroup(const knowledge& other) {
  join_cluster(other);
  acquired.join(other.acquired);
  for (const signal_prefix& each : other.acquired_signals) join(acquired_signals, each);
  for (std::size_t i = 0; i < phases.size(); ++i) phases[i] = std::max(phases[i], other.phases[i]);
}

void signal_log::send(std::uint64_t cluster, std::shared_ptr<const knowledge> known) {
  std::vector<entry>& own = by_cluster_[cluster];
  if (!own.empty() && own.back().known == known) return;
  for (const signal_prefix& each : known->signals) {
    if (each.log != this) inherited_.emplace_back(size_, each);
  }
  if (!own.empty()) {
    auto merged = std::make_shared<knowledge>();
    merged->finished = known->finished;
    merged->released = known->released;
    merged->finished.join(own.back().known->finished);
    merged->released.join(own.back().known->released);
    known = std::move(merged);
  }
  own.push_back({size_++, std::move(known)});
}

void signal_log::receive(std::uint64_t cluster, knowledge& into) const {
  join(into.signals, {this, size_});
  if (const auto own = by_cluster_.find(cluster); own != by_cluster_.end()) {
    into.finished.join(own->second.back().known->finished);
    into.released.join(own->second.back().known->released);
  }
}

visibility signal_log::search(const signal_set& signals, const access& event) {
  visibility best = visibility::none;
  const auto look = [&](const signal_prefix& prefix) {
    const auto sent = prefix.log->by_cluster_.find(event.cluster);
    if (sent == prefix.log->by_cluster_.end()) return false;
    const auto after = std::ranges::lower_bound(sent->second, prefix.count, {}, &entry::position);
    if (after == sent->second.begin()) return false;
    const knowledge& known = *std::prev(after)->known;
    if (known.finished.covers(event)) best = std::max(best, visibility::finished);
    if (known.released.covers(event)) best = visibility::released;
    // A read, or a store at device scope, needs no write-back.
    return best == visibility::released ||
           (best == visibility::finished && (!event.writes() || event.scope >= 2));
  };
  if (std::ranges::any_of(signals, look)) return best;

  std::unordered_map<const signal_log*, std::size_t> searched;
  for (std::deque<signal_prefix> queue(signals.begin(), signals.end()); !queue.empty();
       queue.pop_front()) {
    const auto [log, count] = queue.front();
    if (look(queue.front())) break;
    for (std::size_t& next = searched[log];
         next < log->inherited_.size() && log->inherited_[next].first < count; ++next) {
      queue.push_back(log->inherited_[next].second);
    }
  }
  return best;
}

}  // namespace tdm::sim
