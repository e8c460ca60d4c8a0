#include "sim/check/global_history.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace tdm::sim {
namespace {

/// Any one unordered reader is enough for a report, so only the latest few of a launch are kept.
constexpr std::size_t remembered_readers = 8;

constexpr hazard other_stream{
    "concurrent-launches",
    "two launches or copies that may run together use the same memory, and one of them writes",
    "give each its own buffer or workspace, or order the streams with an event"};

std::optional<hazard> judge_across_launches(const access& earlier, const access& later) {
  constexpr int device_scope = 2;
  const bool both_atomic = may_signal(earlier) && may_signal(later) &&
                           std::min(earlier.scope, later.scope) >= device_scope;
  if (both_atomic || later.launch->follows(*earlier.launch)) return {};
  return other_stream;
}

/// Whether an access that comes after `now` could race with `earlier`, and with none that is kept.
bool still_matters(const access& earlier, const access& now, const std::vector<access>& kept) {
  if (earlier.launch == now.launch) {
    const bool superseded = earlier.same_wave(now) && earlier.stream == now.stream;
    return !now.writes() && !superseded && kept.size() < remembered_readers;
  }
  const bool stands_for_it = now.writes() || !earlier.writes();
  return !(stands_for_it && now.launch->follows(*earlier.launch)) &&
         std::ranges::none_of(kept, [&](const access& other) {
           return other.launch == earlier.launch && other.writes() == earlier.writes();
         });
}

}  // namespace

std::string describe_bytes(const allocation& memory, const byte_span& bytes) {
  return fmt::format("bytes {} to {} of {}", bytes.begin, bytes.begin + bytes.bytes - 1,
                     memory.name());
}

void global_history::begin(std::shared_ptr<const launch_shape> work) {
  signals.clear();
  work_.push_back(std::move(work));
}

void global_history::host_has_reached(const stream_clock& time) {
  const auto is_over = [&](const auto& each) { return each->is_over_at(time); };
  if (!std::all_of(work_.rbegin(), work_.rend(), is_over)) return;
  shadows_.clear();
  work_.clear();
}

global_history::guarded_shadow& global_history::shadow_of(const allocation& memory) {
  const std::scoped_lock lock(shadows_mutex_);
  return shadows_.try_emplace(&memory, memory.size()).first->second;
}

void global_history::record(const allocation& memory, std::span<const byte_span> spans,
                            const access& now, const judge& within_launch) {
  const auto step = [&](const history& old, history& fresh, const byte_span& overlap) {
    const auto compare = [&](const access& earlier) {
      if (!earlier.writes() && !now.writes()) return;
      const std::optional<hazard> found = earlier.launch != now.launch
                                              ? judge_across_launches(earlier, now)
                                          : within_launch ? within_launch(earlier, overlap)
                                                          : std::nullopt;
      if (!found || !findings_.is_new(found->id.name, earlier.at, now.at)) return;
      findings_.add(found->between(earlier, now, describe_bytes(memory, overlap)));
    };
    const auto keep = [&](const access& earlier) {
      if (still_matters(earlier, now, fresh.since)) fresh.since.push_back(earlier);
    };
    fresh.write = now.writes() ? now : old.write;
    if (!now.writes()) fresh.since.push_back(now);
    if (old.write.launch != nullptr) compare(old.write);
    if (old.write.launch != nullptr && now.writes()) keep(old.write);
    std::ranges::for_each(old.since, compare);
    std::ranges::for_each(old.since, keep);
  };
  guarded_shadow& guarded = shadow_of(memory);
  const std::scoped_lock lock(guarded.mutex);
  guarded.bytes.update(spans, memory.address(), step);
}

const access* global_history::unfinished(const allocation& memory, byte_span bytes,
                                         const stream_clock& time) {
  if (!remembers(memory)) return nullptr;
  const access* found = nullptr;
  const auto consider = [&](const access& each) {
    if (each.launch == nullptr || each.launch->is_over_at(time)) return;
    if (found == nullptr || each.writes()) found = &each;
  };
  shadow_of(memory).bytes.visit(bytes, [&](const history& past) {
    consider(past.write);
    std::ranges::for_each(past.since, consider);
  });
  return found;
}

}  // namespace tdm::sim
