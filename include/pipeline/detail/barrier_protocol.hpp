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
#if TDM_CUDA
    if (thread_id() == Schedule::first_loader * wave_size) loader_.warm_up();
#endif
    if constexpr (pushes) peers_ = loader_.peers() | 1U << cluster_rank();
    if (thread_id() < slots) {
      lds.full[thread_id()].init(Loader::jobs);
      lds.free[thread_id()].init(Schedule::consumers * count_bits(peers_));
    }
    arch::fence_lds_for_transfers();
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

  TDM_DEVICE void commit() { head_.advance(); }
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

 private:
  TDM_DEVICE void wait_until_free() {
    // On the first lap this asks for the phase before the first, which counts as over.
    lds_.free[head_.slot].wait(head_.lap ^ 1);
    if constexpr (TDM_CUDA) arch::fence_lds_for_transfers();
  }

  TDM_DEVICE void produce(int steps) {
    Loader::on_own_wave(wave_, [&](auto wave) TDM_INLINE {
      TDM_NO_UNROLL
      for (int step = 0; step < steps; ++step) {
        wait_until_free();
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
      // The peers take turns to send.
      bool sends = true;
      if (pushes && from.peers() != 0) {
        const unsigned earlier = from.peers() & ((1U << cluster_rank()) - 1);
        sends = (turn_ + operand) % __popc(from.peers()) == __popc(earlier);
      }
      window_access::load_together(from, tile, lds_.full[slot], sends);
#else
          from.async_load(tile, lds_.full[slot]);
#endif
    });
    ++turn_;
  }

  storage& lds_;
  Loader loader_;
  int wave_ = wave_id();
  unsigned peers_ = 1;
  unsigned turn_ = 0;
  ring_index<slots> head_;  ///< The next slot to fill.
  ring_index<slots> tail_;  ///< The next to read.
};

}  // namespace tdm::detail
#endif
