// gfx1250: a loading wave waits on its own counter, then tells the others by a hardware barrier.
#pragma once

#include "pipeline/detail/loader.hpp"

#if TDM_HIP
namespace tdm::detail {

template <class Schedule, class Loader>
class counter_protocol {
  static constexpr int slots = Schedule::slots;
  static constexpr bool named =
      std::is_same_v<typename Schedule::completion, pipeline::named_barriers>;
  /// With a "full" and a "free" barrier for each slot. Otherwise all waves meet once a step: that
  /// meeting says both that step k has landed and that step k - 1 has been read.
  static constexpr bool decoupled = named && Schedule::specialised;
  static constexpr int barrier_count = decoupled ? 2 * slots : 1;
  using barriers = arch::named_barrier_set<counter_protocol, barrier_count>;
  static_assert(barrier_count <= limits::named_barriers);

 public:
  struct storage {
    typename Loader::tiles tiles[slots];
  };

  TDM_DEVICE counter_protocol(storage& lds, const Loader& loader) : lds_(lds), loader_(loader) {
    if constexpr (named) {
      if (wave_ == 0) {
        static_for<barrier_count>([](int i) TDM_INLINE { barriers::init(i, Schedule::waves); });
      }
      arch::workgroup_barrier();
    }
  }

  counter_protocol(const counter_protocol&) = delete;
  counter_protocol& operator=(const counter_protocol&) = delete;

  /// A wave may not end while a phase that it signalled is open, so all close the last ones.
  TDM_DETAIL_DESTRUCTOR ~counter_protocol() {
    if constexpr (decoupled) {
      if (wave_ >= Schedule::consumers) {
        for (int i = 0; i < slots; ++i, head_.advance()) reclaim();
      }
      arch::workgroup_barrier();
    }
  }

  TDM_DEVICE Loader& loader() { return loader_; }
  [[nodiscard]] TDM_DEVICE int wave() const { return wave_; }

  TDM_DEVICE int acquire() {
    if constexpr (decoupled) {
      reclaim();
    } else if constexpr (!Schedule::specialised) {
      if (in_flight_ + unconfirmed_ >= slots) meet();
    }
    return head_.slot;
  }

  TDM_DEVICE void load(int slot) {
    Loader::on_own_wave(wave_, [&](auto wave) TDM_INLINE { start<wave>(slot, true); });
  }

  TDM_DEVICE void commit() {
    head_.advance();
    ++in_flight_;
    if constexpr (Schedule::specialised) {
      if (used_ < slots) ++used_;
      // Publishing before the next acquire can block keeps a full slot ahead of the consumers.
      if (in_flight_ == slots - 1) publish();
    }
  }

  TDM_DEVICE void drain() {
    while (Schedule::specialised && in_flight_ > 0) publish();
  }

  TDM_DEVICE int wait() {
    if constexpr (decoupled) {
      barriers::signal_and_wait(tail_.slot);
    } else {
      if constexpr (!Schedule::specialised) wait_for_oldest();
      meet();
      unconfirmed_ = 1;
    }
    return tail_.slot;
  }

  TDM_DEVICE void release() {
    arch::wait_lds();
    if constexpr (decoupled) barriers::signal(slots + tail_.slot);
    tail_.advance();
  }

  template <class Body>
  TDM_DEVICE void run(int steps, Body body) {
    if constexpr (!Schedule::specialised) {
      run_together(steps, body);
    } else if (wave_ < Schedule::consumers) {
      TDM_NO_UNROLL
      for (int step = 0; step < steps; ++step) {
        body(wait(), step);
        release();
      }
    } else if (decoupled || (Loader::busy_waves < Schedule::producers &&
                             wave_ - Schedule::consumers >= Loader::busy_waves)) {
      for (int step = 0; step < steps; ++step) {
        load(acquire());
        commit();
      }
      drain();
    } else {
      Loader::on_own_wave(wave_, [&](auto wave) TDM_INLINE { produce<wave>(steps); });
    }
  }

 private:
  template <int Wave, bool Guarded = true>
  TDM_DEVICE void start(int slot, bool live) {
    loader_.template load<Wave>(
        lds_.tiles[slot], [&](const auto& from, auto& tile, int /*operand*/)
                              TDM_INLINE { window_access::load_if<Guarded>(live, from, tile); });
  }

  /// Straight after `wait_leaving<slots - 2>`, which usually leaves room for a whole slot.
  template <int Wave>
  TDM_DEVICE void refill(int slot, bool live) {
    constexpr int most = (slots - 2) * Loader::transfers(Wave) + Loader::max_transfers(Wave);
    start<Wave, (most > limits::max_outstanding_transfers)>(slot, live);
  }

  template <int Wave, int Slots>
  TDM_DEVICE static void wait_leaving() {
    arch::wait_transfers<Slots * Loader::transfers(Wave)>();
  }

  TDM_DEVICE void wait_for_oldest() {
    --in_flight_;
    Loader::on_own_wave(wave_, [&](auto wave) TDM_INLINE {
      constexpr int own = wave;
      static_for<slots>([&](auto later) TDM_INLINE {
        if (in_flight_ == later) wait_leaving<own, later>();
      });
    });
  }

  TDM_DEVICE void meet() {
    if constexpr (named) {
      barriers::signal_and_wait(0);
    } else {
      arch::workgroup_barrier();
    }
    unconfirmed_ = 0;
  }

  TDM_DEVICE void publish() {
    wait_for_oldest();
    if constexpr (decoupled) {
      barriers::signal(tail_.slot);
    } else {
      meet();
    }
    tail_.advance();
  }

  TDM_DEVICE void reclaim() {
    if (head_.slot < used_) barriers::signal_and_wait(slots + head_.slot);
  }

  // Past the last step these two issue null descriptors. The wait count is then a constant, and
  // the loop needs no tail.

  template <int Wave>
  TDM_DEVICE void fill(int steps) {
    auto at = tail_;
    TDM_UNROLL
    for (int i = 0; i < slots - 1; ++i, at.advance()) start<Wave>(at.slot, i < steps);
  }

  template <int Wave>
  TDM_DEVICE void produce(int steps) {
    fill<Wave>(steps);
    int freed = (tail_.slot == 0 ? slots : tail_.slot) - 1;
    TDM_NO_UNROLL
    for (int left = steps; left > 0; --left) {
      wait_leaving<Wave, slots - 2>();
      meet();
      refill<Wave>(freed, left >= slots);
      freed = tail_.slot;
      tail_.advance();
    }
    loader_.template rewind<Wave>(slots - 1);
    head_ = tail_;
  }

  template <class Body>
  TDM_DEVICE void run_together(int steps, Body& body) {
    Loader::on_own_wave(wave_, [&](auto wave) TDM_INLINE { fill<wave>(steps); });
    int freed = (tail_.slot == 0 ? slots : tail_.slot) - 1;
    TDM_NO_UNROLL
    for (int step = 0; step < steps; ++step) {
      Loader::on_own_wave(wave_, [](auto wave) TDM_INLINE { wait_leaving<wave, slots - 2>(); });
      meet();
      Loader::on_own_wave(
          wave_, [&](auto wave) TDM_INLINE { refill<wave>(freed, steps - step >= slots); });
      freed = tail_.slot;
      body(tail_.slot, step);
      release();
    }
    Loader::on_own_wave(wave_,
                        [&](auto wave) TDM_INLINE { loader_.template rewind<wave>(slots - 1); });
    head_ = tail_;
    unconfirmed_ = 1;
  }

  storage& lds_;
  Loader loader_;
  int wave_ = wave_id();
  ring_index<slots> head_;  ///< The next slot to fill.
  ring_index<slots> tail_;  ///< The next to publish or to read.
  int in_flight_ = 0;       ///< Committed, and not yet waited for.
  int unconfirmed_ = 0;     ///< Read since the last meeting, so perhaps still in use.
  int used_ = 0;            ///< Slots that have ever been filled.
};

}  // namespace tdm::detail
#endif
