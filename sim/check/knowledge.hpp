// What a wave knows to have happened: the vector clocks of the happens-before relation.
#pragma once

#include <unordered_map>

#include "sim/check/access.hpp"
#include "tdm/limits.hpp"

namespace tdm::sim {

/// For each stream of each wave of one cluster, a count of its operations.
class vector_clock {
 public:
  [[nodiscard]] bool covers(const access& event) const {
    return event.slot() < counts_.size() && counts_[event.slot()] >= event.number;
  }
  /// Returns whether that was news.
  bool raise(unsigned wave, counter stream, std::uint32_t count);
  void join(const vector_clock& other);

 private:
  std::vector<std::uint32_t> counts_;
};

class signal_log;

/// The first `count` signals that were sent through one address.
struct signal_prefix {
  const signal_log* log;
  std::size_t count;
};

/// Other clusters are known only through such prefixes. A clock for every wave of the grid would
/// make the work grow with its square.
using signal_set = std::vector<signal_prefix>;
void join(signal_set& into, const signal_prefix& more);

struct knowledge {
  vector_clock finished;  ///< Waited for, by the wave that issued them.
  vector_clock released;  ///< Written back for the whole device.
  signal_set signals;

  // These concern one workgroup's cache and barriers, and do not travel beyond it.
  vector_clock acquired;        ///< What had finished when the cache was last invalidated.
  signal_set acquired_signals;  ///< The same at device scope.
  std::array<std::uint32_t, limits::named_barriers + 1> phases{};  ///< Known to be over.

  void join_workgroup(const knowledge& other);
  void join_cluster(const knowledge& other);
};

enum class visibility : std::uint8_t { none, finished, released };

/// The atomics and scoped stores to one global address, in order, with what each sender knew.
class signal_log {
 public:
  void send(std::uint64_t cluster, std::shared_ptr<const knowledge> known);
  void receive(std::uint64_t cluster, knowledge& into) const;

  /// What these signals, and those that their senders had received, say of another cluster's
  /// access.
  static visibility search(const signal_set& signals, const access& event);

 private:
  struct entry {
    std::size_t position;
    std::shared_ptr<const knowledge> known;  ///< With all earlier ones from the same cluster.
  };

  std::size_t size_ = 0;
  std::unordered_map<std::uint64_t, std::vector<entry>> by_cluster_;
  std::vector<std::pair<std::size_t, signal_prefix>> inherited_;
};

}  // namespace tdm::sim
