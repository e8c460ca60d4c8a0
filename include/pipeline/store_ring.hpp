// A ring of LDS slots whose tiles are stored while the next ones are computed.
#pragma once

#include "pipeline/detail/usage.hpp"

#if TDM_GPU_COMPILER
namespace tdm::pipeline::inline TDM_TARGET {

/// `store_ring<Window, Tags...>` takes `stages`, `waves` and `producer_waves`, as a `ring` does.
///
/// All waves construct it. The consumer waves then write each tile together: `acquire`, write,
/// `commit`. The stores are issued by the last of them, away from the waves that load.
template <class Window, class... Tags>
class store_ring {
  static_assert(window_type<Window>,
                "tdm::pipeline::store_ring: the first argument must be a tdm::window");
  using schedule = detail::schedule<Tags...>;
  static constexpr int first_issuer = schedule::consumers - Window::issuers;
  static_assert(first_issuer >= 0,
                "tdm::issuers: the window is shared by more waves than write it; raise "
                "tdm::pipeline::waves");

 public:
  static constexpr int slots = schedule::slots;

  struct storage {
    typename Window::buffer tiles[slots];
    barrier written;  ///< Used only where producer waves rule out the workgroup barrier.
  };
  static_assert(sizeof(storage) <= arch::lds_bytes,
                "tdm::pipeline::stages: the ring must fit in LDS (327680 bytes on gfx1250, 232448 "
                "on Hopper); use fewer slots or smaller tiles");

  TDM_DEVICE store_ring(storage& lds, const cursor<Window>& to)
      : lds_(detail::checked_storage<schedule>(lds)), to_(to) {
    arch::note_tiles<-1, slots, sizeof(typename Window::buffer)>(lds.tiles[0]);
    if constexpr (schedule::specialised) {
      if (thread_id() == 0) lds.written.init(schedule::consumers);
      fence_lds();
      arch::workgroup_barrier();
    }
  }

  store_ring(const store_ring&) = delete;
  store_ring& operator=(const store_ring&) = delete;

  /// gfx1250 waits for a wave's transfers when it ends. Hopper would free the LDS under them.
  TDM_DEVICE_DESTRUCTOR ~store_ring() {
    if (!arch::exit_waits_for_transfers && issues()) wait_stores<0>();
  }

  /// The tile to write next. No store still reads it.
  [[nodiscard]] TDM_DEVICE typename Window::buffer& acquire() {
    require_consumer();
    return lds_.tiles[next_.slot];
  }

  /// Starts the store of that tile, and moves the cursor on.
  TDM_DEVICE void commit() {
    require_consumer();
    // Freeing the next slot now lets one barrier say both "written" and "free".
    if (issues()) wait_stores<(slots - 2) * Window::transfers>();
    if constexpr (schedule::specialised) {
      if constexpr (arch::transfers_bypass_barriers) fence_lds();
      lds_.written.arrive();
      lds_.written.wait(phase_++);
    } else {
      fence_lds();
      arch::workgroup_barrier();
    }
    if (issues()) {
      to_.window.set_issuer(wave_ - first_issuer);
      to_.window.async_store(lds_.tiles[next_.slot]);
    }
    to_.window.move(to_.step);
    next_.advance();
  }

  /// Sends later tiles elsewhere.
  TDM_DEVICE void reset(const cursor<Window>& to) { to_ = to; }

  /// Waits, in the issuing waves, until every store has reached global memory. Needed, with a
  /// barrier after it, only if the kernel goes on to read the results or to reuse the LDS.
  TDM_DEVICE void drain() {
    if (issues()) finish_stores();
  }

 private:
  TDM_DEVICE void require_consumer() const {
    TDM_REQUIRE(!schedule::specialised || wave_ < schedule::consumers,
                "tdm::pipeline::store_ring: a producer wave called acquire or commit");
  }

  [[nodiscard]] TDM_DEVICE bool issues() const {
    return wave_ >= first_issuer && wave_ < schedule::consumers;
  }

  storage& lds_;
  cursor<Window> to_;
  int wave_ = wave_id();
  int phase_ = 0;
  detail::ring_index<slots> next_;
};

}  // namespace tdm::pipeline::inline TDM_TARGET
#endif
