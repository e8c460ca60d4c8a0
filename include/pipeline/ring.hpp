// A ring of LDS slots that loads tiles ahead of the code that reads them.
#pragma once

#include "pipeline/detail/barrier_protocol.hpp"
#include "pipeline/detail/counter_protocol.hpp"
#include "pipeline/tags.hpp"

#if TDM_HIP || TDM_CUDA
namespace tdm::detail {
struct ring_access;
}

namespace tdm::pipeline {

template <class Operands, class... Tags>
class ring {
  static_assert(sizeof(Operands) == 0,
                "tdm::pipeline::ring: the first argument lists the windows; write "
                "operands<A, B, ...>");
};

/// `ring<operands<A, B, ...>, Tags...>`. It owns the slots, the barriers and every wait count.
///
/// All waves of the workgroup construct it, call `run`, and reach the end of its scope. With
/// multicast operands, all peers run the same number of steps.
template <class... Windows, class... Tags>
class ring<operands<Windows...>, Tags...> {
  static_assert(sizeof...(Windows) > 0,
                "tdm::pipeline::operands: a ring needs at least one window; list them");
  friend struct detail::ring_access;
  using schedule = detail::schedule<Tags...>;
  using loader = detail::loader<schedule, Windows...>;
#if TDM_HIP
  using protocol = std::conditional_t<std::is_same_v<typename schedule::completion, lds_barriers>,
                                      detail::barrier_protocol<schedule, loader>,
                                      detail::counter_protocol<schedule, loader>>;
#else
  using protocol = detail::barrier_protocol<schedule, loader>;
#endif

 public:
  /// Place it in LDS. To use that LDS for something else afterwards, `sync_workgroup` first.
  using storage = typename protocol::storage;
  static_assert(sizeof(storage) <= detail::lds_limit,
                "tdm::pipeline::stages: the ring must fit in LDS (327680 bytes on gfx1250, 232448 "
                "on Hopper); use fewer slots or smaller tiles");

  static constexpr int slots = schedule::slots;
  static constexpr int waves = schedule::waves;
  /// Waves 0 up to this number run the body.
  static constexpr int consumer_waves = schedule::consumers;

  /// A slot that the caller may fill.
  class empty_slot {
   public:
    /// Starts the load of every operand, and moves each cursor on. Call it once.
    TDM_DEVICE void load() const { owner_->load(index_); }

   private:
    friend class ring;
    TDM_DEVICE empty_slot(protocol& owner, int index) : owner_(&owner), index_(index) {}
    protocol* owner_;
    int index_;
  };

  /// A slot whose tiles have landed.
  class full_slot {
   public:
    template <int Operand>
    [[nodiscard]] TDM_DEVICE const auto& tile() const {
      return detail::pick<Operand>(*tiles_);
    }

   private:
    friend class ring;
    TDM_DEVICE explicit full_slot(typename loader::tiles& tiles) : tiles_(&tiles) {}
    typename loader::tiles* tiles_;
  };

  /// Traps if the workgroup does not have the waves that the tags say, where it would else hang.
  TDM_DEVICE explicit ring(storage& lds, const cursor<Windows>&... cursors)
      : lds_(checked(lds)), protocol_(lds, loader(cursors...)) {}

  [[nodiscard]] TDM_DEVICE bool is_consumer() const {
    return !schedule::specialised || protocol_.wave() < consumer_waves;
  }
  [[nodiscard]] TDM_DEVICE bool is_producer() const {
    return !schedule::specialised || protocol_.wave() >= consumer_waves;
  }

  /// Calls `body(tiles...)`, or `body(tiles..., step)`, on the consumer waves for each of `steps`
  /// steps. The tiles are valid only during the call. A later `run` goes on from where this ended.
  template <class Body>
  TDM_DEVICE void run(int steps, Body&& body) {
    protocol_.run(steps, on_slot(body));
  }

  /// Points the ring at other tiles, between runs. The peers must stay the same.
  TDM_DEVICE void reset(const cursor<Windows>&... cursors) {
    protocol_.loader() = loader(cursors...);
  }

  // The verbs beneath `run`. All producer waves make the producer calls, and all consumer waves the
  // consumer calls. A wave holds one slot at a time, and at most `slots` are committed and not yet
  // released.

  /// Waits until the next slot is no longer read.
  [[nodiscard]] TDM_DEVICE empty_slot producer_acquire() {
    return {protocol_, protocol_.acquire()};
  }
  TDM_DEVICE void producer_commit(const empty_slot& /*slot*/) { protocol_.commit(); }
  /// Hands over every committed slot. Call it after the last commit.
  TDM_DEVICE void producer_drain() { protocol_.drain(); }

  /// Waits until the oldest committed slot has landed.
  [[nodiscard]] TDM_DEVICE full_slot consumer_wait() {
    return full_slot(lds_.tiles[protocol_.wait()]);
  }
  TDM_DEVICE void consumer_release(const full_slot& /*slot*/) { protocol_.release(); }

 private:
  TDM_DEVICE static storage& checked(storage& lds) {
    if (workgroup_threads() != waves * wave_size) detail::arch::trap();
    return lds;
  }

  template <class Body>
  TDM_DEVICE auto on_slot(Body& body) {
    return [&body, this](int slot, int step) TDM_INLINE {
      call(body, lds_.tiles[slot], step, std::make_integer_sequence<int, sizeof...(Windows)>{});
    };
  }

  template <class Body, int... I>
  TDM_DEVICE static void call(Body& body, typename loader::tiles& tiles, int step,
                              std::integer_sequence<int, I...> /*all*/) {
    if constexpr (std::is_invocable_v<Body&, const typename Windows::buffer&...>) {
      body(static_cast<const typename Windows::buffer&>(detail::pick<I>(tiles))...);
    } else {
      body(static_cast<const typename Windows::buffer&>(detail::pick<I>(tiles))..., step);
    }
  }

  storage& lds_;
  protocol protocol_;
};

}  // namespace tdm::pipeline

struct tdm::detail::ring_access {
  /// `run`, and then `finish` on the consumer waves. On Hopper a slot is released a step late, so
  /// the body may leave one step's wgmma in flight.
  template <class Ring, class Body, class Finish>
  TDM_DEVICE static void run_lagging(Ring& pipe, int steps, Body body, Finish finish) {
#if TDM_CUDA
    pipe.protocol_.run_lagging(steps, pipe.on_slot(body), finish);
#else
    pipe.run(steps, body);
    if (pipe.is_consumer()) finish();
#endif
  }
};
#endif
