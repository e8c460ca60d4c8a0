// Loads arrive on a slot's "full" barrier, and readers on its "free" barrier.
#pragma once

#include "pipeline/detail/loader.hpp"

#if TDM_GPU_COMPILER
namespace tdm::pipeline::detail::inline TDM_TARGET {

template <class Schedule, class Loader>
class barrier_protocol {
  static constexpr int slots = Schedule::slots;
  /// Where a multicast writes into the peers, a slot is free only when it is free in all of them.
  static constexpr bool pushes = arch::multicast_writes_to_peers && Loader::multicasts;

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
        lds.free[slot].init(Schedule::consumers * integer::count_bits(peers_));
      });
      arch::fence_barrier_init();
    }
    if constexpr (pushes) arch::share_barriers_with_cluster();
    arch::workgroup_barrier();
  }

  barrier_protocol(const barrier_protocol&) = delete;
  barrier_protocol& operator=(const barrier_protocol&) = delete;

  /// Keeps the workgroup alive until its peers have stopped arriving on its barriers.
  TDM_DEVICE_DESTRUCTOR ~barrier_protocol() {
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
    wait_until_full(tail_);
    return tail_.slot;
  }

  TDM_DEVICE void release() {
    if constexpr (pushes) {
      arch::barrier_arrive_at_peers(lds_.free[tail_.slot].cell(), peers_);
    } else {
      lds_.free[tail_.slot].arrive();
    }
    tail_.advance();
  }

  /// Starts the first steps around the wait for the previous kernel. The operands of the mask are
  /// weights. `run` then has that many steps fewer to start.
  template <unsigned Weights>
  TDM_DEVICE void overlap_previous_kernel(int steps, overlap mode, int prefetched) {
    if (mode != overlap::none && wave_ >= Schedule::first_loader) {
      started_ = min(steps, Schedule::specialised ? slots : slots - 1);
      const int preloaded = mode == overlap::weights ? started_ : 0;
      Loader::on_own_wave(wave_, [&](auto wave) TDM_INLINE {
        constexpr int own = decltype(wave)::value;
        TDM_NO_UNROLL
        for (int slot = 0; slot < preloaded; ++slot) start<own, Weights>(slot);
        loader_.template prefetch<own, Weights>(min(steps, prefetched) - preloaded);
        preloaded == 0 ? wait_and_start<own, ~0U>() : wait_and_start<own, ~Weights>();
      });
    }
    wait_for_previous_kernel();
  }

  TDM_DEVICE void release_next_kernel_at(int steps_left) { releases_at_ = steps_left; }

  template <class Body>
  TDM_DEVICE void run(int steps, Body body) {
    if (Schedule::specialised && wave_ >= Schedule::consumers) {
      produce(steps - take_started());
      return;
    }
    if constexpr (!Schedule::specialised) produce(min(steps, slots - 1) - take_started());
    TDM_NO_UNROLL
    for (int step = 0; step < steps; ++step) {
      if (!Schedule::specialised && steps - step >= slots) produce(1);
      body(lds_.tiles[wait()], step);
      release();
    }
  }

  /// Each slot is released only after the body's next call, or after `finish`.
  template <bool Fenced, class Body, class Finish>
  TDM_DEVICE void run_releasing_late(int steps, Body body, Finish finish) {
    if (Schedule::specialised && wave_ >= Schedule::consumers) {
      produce<Fenced>(steps - take_started());
      return;
    }
    if constexpr (!Schedule::specialised) produce<Fenced>(min(steps, slots) - take_started());
    ring_index<slots> next = tail_;
    TDM_NO_UNROLL
    for (int step = 0; step < steps; ++step, next.advance()) {
      wait_until_full(next);
      body(lds_.tiles[next.slot], step);
      if (step > 0) release();
      if (!Schedule::specialised && step > 0 && steps - step >= slots) produce<Fenced>(1);
    }
    finish();
    if (steps > 0) release();
  }

  /// Waits for loads that nobody will read, since the LDS would otherwise be freed while they still
  /// write to it.
  TDM_DEVICE void abandon(int unread, bool reading) {
    if constexpr (!arch::exit_waits_for_transfers) {
      if (reading) release();
      for (; unread > 0; --unread, release()) wait();
    }
  }

 private:
  TDM_DEVICE int take_started() {
    const int started = started_;
    started_ = 0;
    return started;
  }

  /// With the wait inside the loop, the compiler works out the first addresses ahead of it.
  template <int Wave, unsigned Mask>
  TDM_DEVICE void wait_and_start() {
    TDM_NO_UNROLL
    for (int slot = 0; slot < started_; ++slot) {
      wait_for_previous_kernel();
      start<Wave, Mask>(slot);
      commit();
    }
  }

  TDM_DEVICE void wait_until_full(const ring_index<slots>& at) {
    lds_.full[at.slot].wait(at.lap);
    if constexpr (Loader::needs_fence) fence_lds();
  }

  template <bool Fenced = true>
  TDM_DEVICE void wait_until_free() {
    if (lapped_ == 0) return;
    lds_.free[head_.slot].wait(head_.lap ^ 1);
    if constexpr (Fenced && arch::transfers_bypass_barriers) fence_lds();
  }

  template <bool Fenced = true>
  TDM_DEVICE void produce(int steps) {
    Loader::on_own_wave(wave_, [&](auto wave) TDM_INLINE {
      TDM_NO_UNROLL
      for (int step = 0; step < steps; ++step) {
        wait_until_free<Fenced>();
        start<decltype(wave)::value>(head_.slot);
        commit();
        if (releases_at_ >= 0 && steps - 1 - step == releases_at_) release_next_kernel();
      }
      // Even with no steps left, since they may all have been started early.
      if (releases_at_ >= 0) release_next_kernel();
    });
  }

  template <int Wave, unsigned Mask = ~0U>
  TDM_DEVICE void start(int slot) {
    loader_.template load<Wave, Mask>(lds_.tiles[slot],
                                      [&](const auto& from, auto& tile, int operand) TDM_INLINE {
                                        // The peers take turns to send, in the order of their
                                        // ranks.
                                        unsigned& waiting = senders_[operand];
                                        if (waiting == 0) waiting = from.peers();
                                        const bool sends = (waiting & -waiting) == 1U << rank_;
                                        waiting &= waiting - 1;
                                        from.async_load_with_peers(tile, lds_.full[slot], sends);
                                      });
  }

  storage& lds_;
  Loader loader_;
  int wave_ = wave_id();
  unsigned peers_ = 1;
  int rank_ = pushes ? cluster_rank() : 0;
  unsigned senders_[Loader::operands] = {};  ///< The peers that have not yet had their turn.
  int lapped_ = 0;
  int releases_at_ = -1;
  int started_ = 0;         ///< Steps of the coming run whose loads are already on their way.
  ring_index<slots> head_;  ///< The next slot to fill.
  ring_index<slots> tail_;  ///< The next to read.
};

}  // namespace tdm::pipeline::detail::inline TDM_TARGET
#endif
