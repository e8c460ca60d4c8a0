// What the waves of one cluster did, in enough detail to replay it against a clock.
#pragma once

#include <map>
#include <span>
#include <vector>

#include "sim/exec/instruction.hpp"

namespace tdm::sim {

struct cluster;
struct copy_run;

/// One instruction that ran.
struct step {
  const instruction* at;
  /// To or from memory, in whole lines or sectors. Zero for a load that the processor's cache
  /// serves.
  std::uint32_t memory_bytes : 26 = 0;
  std::uint32_t receivers : 3 = 1;  ///< The workgroups that share those bytes by multicast.
  std::uint32_t segment : 3 = 0;    ///< Which 64 KiB of LDS it accesses.
  /// For which it holds an LDS port or, for a tensor instruction, a Tensor Data Mover.
  std::uint16_t cycles = 0;
  std::uint8_t counters = 0;  ///< A bit for each `counter` that counts it.
  std::uint8_t banks = 0;     ///< Of VGPRs, as in the MODE register.
};

/// A gate is one phase of a barrier of any kind. It opens when all its arrivals are done.
struct gate_use {
  std::uint32_t step;
  std::uint32_t gate;
};

struct wave_recording {
  std::vector<step> steps;
  std::vector<gate_use> arrivals;  ///< Each takes place when its step has finished.
  std::vector<gate_use> waits;     ///< Each holds up its step.
};

struct recording {
  std::uint64_t cluster_index = 0;
  std::vector<wave_recording> waves;  ///< By rank in the cluster.
  std::vector<unsigned> gate_arrivals;
  std::uint64_t steps = 0;
  /// What the cluster moves through the memory system, with a multicast counted once.
  double memory_bytes = 0;
  bool complete = true;  ///< False if it was too long to keep.
};

/// The hooks by which execution fills a `recording`. All but `end_step` and `forget_since` describe
/// the instruction that a wave is running.
class recorder {
 public:
  /// Of a cluster's instructions, so that a recording stays within 512 MiB.
  static constexpr std::uint64_t max_steps = 32'000'000;

  /// A load fetches whole cache lines, and a store sends only the sectors that it changes.
  enum class reach : std::uint8_t { cached_load, load, store };

  explicit recorder(const cluster& of);

  void count(const wave& w, counter stream);
  void access_lds(const wave& w, std::uint64_t address, unsigned cycles);
  void access_global(const wave& w, std::uint32_t mask, const lanes<std::uint64_t>& addresses,
                     unsigned bytes, reach how);
  void round_trip(const wave& w);
  void transfer(const wave& w, std::span<const copy_run> runs, unsigned receivers);

  /// `barrier` is the address of anything that stands for it.
  void arrive(const wave& w, const void* barrier, std::size_t by_step);
  void arrive(const wave& w, const void* barrier) { arrive(w, barrier, position(w)); }
  /// Returns the gate that this opens.
  std::uint32_t end_phase(const void* barrier);
  void wait(const wave& w, std::uint32_t gate);
  /// If these bytes of LDS are a barrier, the read waits for its latest phase, in place of any
  /// rounds of a poll that came before it.
  void read_barrier(const wave& w, const void* cell);

  /// The number of the step that the wave is running.
  [[nodiscard]] std::size_t position(const wave& w) const;
  void end_step(const wave& w);
  /// Takes back a round of a poll, since the replay waits at a gate instead.
  void forget_since(const wave& w, std::size_t position);

  recording take();

 private:
  struct wave_state {
    step current{};
    std::vector<std::uint64_t> cached_lines;
    /// The word of LDS that it has done nothing but read, since this step, and when it last did.
    const void* polled = nullptr;
    std::size_t first_poll = 0;
    std::size_t last_poll = 0;
  };
  struct barrier_state {
    std::optional<std::uint32_t> filling;
    std::optional<std::uint32_t> opened;
  };

  std::uint32_t filling_gate(const void* barrier);

  recording made_;
  std::vector<wave_state> states_;
  std::map<const void*, barrier_state> barriers_;
};

}  // namespace tdm::sim
