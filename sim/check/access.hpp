// One memory operation of one wave, as the checker remembers it.
#pragma once

#include <span>

#include "sim/exec/wave.hpp"

namespace tdm::sim {

/// An `arrival` is an atomic on an LDS barrier, which ordinary loads may watch.
enum class access_kind : std::uint8_t { read, write, atomic, arrival };

struct byte_span {
  std::uint64_t begin;
  std::uint64_t bytes;
};

/// Joins bytes to a span if they start in it or at its end, and returns whether they did.
inline bool extend(byte_span& span, std::uint64_t begin, std::uint64_t bytes) {
  if (begin - span.begin > span.bytes) return false;
  span.bytes = std::max(span.bytes, begin + bytes - span.begin);
  return true;
}

inline void append(std::vector<byte_span>& spans, std::uint64_t begin, std::uint64_t bytes) {
  if (spans.empty() || !extend(spans.back(), begin, bytes)) spans.push_back({begin, bytes});
}

struct access_type {
  access_kind kind = access_kind::read;
  counter stream = counter::lds;
  std::uint32_t number = 0;  ///< In its stream, from 1.
  int scope = 0;
  bool narrow = false;  ///< At most 8 bytes a lane, so it could be an atomic load or store.
  bool returns = false;
  bool rewrites = false;  ///< A store of the very bytes that are there already.
};

struct access : access_type {
  const launch_shape* launch = nullptr;  ///< Null for no access at all.
  const instruction* at = nullptr;
  std::uint64_t cluster = 0;
  std::uint32_t wave = 0;  ///< Its rank in the cluster.
  std::uint32_t barriers_passed = 0;

  [[nodiscard]] bool writes() const { return kind != access_kind::read; }
  [[nodiscard]] bool is_transfer() const { return stream >= counter::tensor; }
  /// Its place in a vector clock.
  [[nodiscard]] std::size_t slot() const {
    return std::size_t{wave} * counter_count + static_cast<int>(stream);
  }
  [[nodiscard]] unsigned workgroup() const { return wave / launch->waves(); }
  [[nodiscard]] bool same_cluster(const access& other) const {
    return launch == other.launch && cluster == other.cluster;
  }
  [[nodiscard]] bool same_wave(const access& other) const {
    return same_cluster(other) && wave == other.wave;
  }

  [[nodiscard]] site where(const std::string& bytes) const {
    const char* const verbs[] = {"reads ", "writes ", "atomically updates ", "arrives on "};
    if (at == nullptr) return {verbs[static_cast<int>(kind)] + bytes, launch};
    const std::string by = is_transfer() ? " by its transfer " + std::to_string(number) : "";
    return {verbs[static_cast<int>(kind)] + bytes + by,
            launch,
            at,
            launch->workgroup_id(cluster, workgroup()),
            wave % launch->waves(),
            barriers_passed};
  }
};

}  // namespace tdm::sim
