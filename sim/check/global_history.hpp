// The history of global memory, which all clusters and all the work of all streams share. It goes
// back to the last time that the host waited for everything.
#pragma once

#include "sim/check/knowledge.hpp"
#include "sim/check/shadow.hpp"

namespace tdm::sim {

/// What is wrong between two accesses, and how to mend it.
struct hazard {
  finding_id id;
  const char* message;
  const char* fix;
  severity level = severity::error;

  [[nodiscard]] finding between(const access& earlier, const access& later,
                                const std::string& bytes) const {
    return {id, level, message, {earlier.where(bytes), later.where(bytes)}, fix};
  }
};

/// The machine code of an atomic load or store differs from that of a plain one only by its scope.
inline bool may_signal(const access_type& each) {
  return each.kind == access_kind::atomic || (each.narrow && each.scope > 0);
}

/// Some bytes of an allocation, in words. The span counts from its start.
std::string describe_bytes(const allocation& memory, const byte_span& bytes);

class global_history {
 public:
  explicit global_history(reporter& findings) : findings_(findings) {}

  void begin(std::shared_ptr<const launch_shape> work);
  /// Forgets everything, if the host now knows all of it to be over.
  void host_has_reached(const stream_clock& time);
  void forget(const allocation& freed) { shadows_.erase(&freed); }
  [[nodiscard]] bool remembers(const allocation& memory) const {
    return shadows_.contains(&memory);
  }

  /// Judges an earlier access of the same launch.
  using judge =
      std::function<std::optional<hazard>(const access& earlier, const byte_span& overlap)>;
  /// Reports what the access races with. All spans lie in `memory`.
  void record(const allocation& memory, std::span<const byte_span> spans, const access& now,
              const judge& within_launch = {});

  /// An access to some of these bytes that may be unfinished at `time`: a write if there is one.
  /// Null if there is none. The span counts from the start of the allocation.
  const access* unfinished(const allocation& memory, byte_span bytes, const stream_clock& time);

  std::mutex signals_mutex;
  std::unordered_map<std::uint64_t, signal_log> signals;  ///< Of the current launch, by address.

 private:
  struct guarded_shadow {
    explicit guarded_shadow(std::uint64_t size) : bytes(size) {}
    std::mutex mutex;
    shadow bytes;
  };
  guarded_shadow& shadow_of(const allocation& memory);

  reporter& findings_;
  std::mutex shadows_mutex_;
  std::unordered_map<const allocation*, guarded_shadow> shadows_;
  std::vector<std::shared_ptr<const launch_shape>> work_;
};

}  // namespace tdm::sim
