// Both targets: loads arrive on a slot's "full" barrier, and readers on its "free" barrier.
#pragma once

#include "pipeline/detail/loader.hpp"

#if TDM_HIP || TDM_CUDA
namespace tdm::detail {

template <class Schedule, class Loader>
class barrier_protocol {
  static constexpr int slots = Schedule::slots;
  /// Hopper's multicast writes into its peers, so a slot is free only when it is free in all of
  /// them. On gfx1250 each workgroup receives only what it asked for.
  static constexpr bool pushes = TDM_CUDA && Loader::multicasts;

 public:
  struct storage {
    typename Loader::tiles tiles[slots];
    barrier full[slots];
    barrier free[slots];
  };

  TDM_DEVICE barrier_protocol(storage& lds, const Loader& loader) : lds_(lds), loader_(loader) {
    if constexpr (pushes) peers_ = loader_.peers() | 1U << rank_;
    if (thread_id() == 0) {
      static_for<slots>([&](int slot) TDM_INLINE {
        lds.full[slot].init(Loader::jobs);
        lds.free[slot].init(Schedule::consumers * count_bits(peers_));
      });
    }
    if constexpr (TDM_HIP) arch::fence_lds_for_transfers();
#if TDM_CUDA
    if constexpr (pushes) {
      arch::cluster_announce();
      arch::cluster_wait();
    }
#endif
    arch::workgroup_barrier();
  }

  barrier_protocol(const barrier_protocol&) = delete;
  barrier_protocol& operator=(const barrier_protocol&) = delete;

  /// Keeps the workgroup alive until its peers have stopped arriving on its barriers.
  TDM_DETAIL_DESTRUCTOR ~barrier_protocol() {
    if (pushes && wave_ == Schedule::first_loader) {
      // On the first lap this asks for the phase before the first, which counts as over.
      for (int i = 0; i < slots; ++i, head_.advance()) lds_.free[head_.slot].wait(head_.lap ^ 1);
    }
  }

  TDM_DEVICE Loader& loader() { return loader_; }
  [[nodiscard]] TDM_DEVICE int wave() const { return wave_; }

  TDM_DEVICE int acquire() {
    if (wave_ - Schedule::first_loader < Loader::busy_waves) wait_until_free();
    return head_.slot;
  }

  TDM_DEVICE void load(int slot) {
    Loader::on_own_wave(wave_, [&](auto wave) TDM_INLINE { start<decltype(wave)::value>(slot); });
  }

  TDM_DEVICE void commit() {
    head_.advance();
    lapped_ |= head_.lap;
  }

  TDM_DEVICE void drain() {}

  TDM_DEVICE int wait() {
    lds_.full[tail_.slot].wait(tail_.lap);
    return tail_.slot;
  }

  TDM_DEVICE void release() {
    if constexpr (!pushes) lds_.free[tail_.slot].arrive();
#if TDM_CUDA
    if constexpr (pushes) {
      __syncwarp();
      if (((peers_ >> lane_id()) & 1) != 0) {
        arch::barrier_arrive_at(lds_.free[tail_.slot].cell(), lane_id());
      }
    }
#endif
    tail_.advance();
  }

  template <class Body>
  TDM_DEVICE void run(int steps, Body body) {
    if (Schedule::specialised && wave_ >= Schedule::consumers) {
      produce(steps);
      return;
    }
    if constexpr (!Schedule::specialised) produce(min(steps, slots - 1));
    TDM_NO_UNROLL
    for (int step = 0; step < steps; ++step) {
      if (!Schedule::specialised && steps - step >= slots) produce(1);
      body(wait(), step);
      release();
    }
  }

  /// For a body that reads only by wgmma, which needs no fence before a refill, and leaves its
  /// reads in flight until the end of its next call or of `finish`.
  template <class Body, class Finish>
  TDM_DEVICE void run_lagging(int steps, Body body, Finish finish) {
    static_assert(Schedule::specialised);
    if (wave_ >= Schedule::consumers) {
      produce<false>(steps);
      return;
    }
    ring_index<slots> next = tail_;
    TDM_NO_UNROLL
    for (int step = 0; step < steps; ++step, next.advance()) {
      lds_.full[next.slot].wait(next.lap);
      body(next.slot, step);
      if (step > 0) release();
    }
    finish();
    if (steps > 0) release();
  }

 private:
  template <bool Fenced = TDM_CUDA>
  TDM_DEVICE void wait_until_free() {
    if (lapped_ == 0) return;
    lds_.free[head_.slot].wait(head_.lap ^ 1);
    if constexpr (Fenced) arch::fence_lds_for_transfers();
  }

  template <bool Fenced = TDM_CUDA>
  TDM_DEVICE void produce(int steps) {
    Loader::on_own_wave(wave_, [&](auto wave) TDM_INLINE {
      TDM_NO_UNROLL
      for (int step = 0; step < steps; ++step) {
        wait_until_free<Fenced>();
        start<decltype(wave)::value>(head_.slot);
        commit();
      }
    });
  }

  template <int Wave>
  TDM_DEVICE void start(int slot) {
    loader_.template load<Wave>(lds_.tiles[slot], [&](const auto& from, auto& tile,
                                                      [[maybe_unused]] int operand) TDM_INLINE {
#if TDM_CUDA
      // The peers take turns to send, in the order of their ranks.
      unsigned& waiting = senders_[operand];
      if (waiting == 0) waiting = from.peers();
      const bool sends = (waiting & -waiting) == 1U << rank_;
      waiting &= waiting - 1;
      window_access::load_together(from, tile, lds_.full[slot], sends);
#else
          from.async_load(tile, lds_.full[slot]);
#endif
    });
  }

  storage& lds_;
  Loader loader_;
  int wave_ = wave_id();
  unsigned peers_ = 1;
  int rank_ = pushes ? cluster_rank() : 0;
  unsigned senders_[Loader::operands] = {};  ///< The peers that have not yet had their turn.
  int lapped_ = 0;
  ring_index<slots> head_;  ///< The next slot to fill.
  ring_index<slots> tail_;  ///< The next to read.
};

}  // namespace tdm::detail
#endif
