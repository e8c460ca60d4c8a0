// Adds up the splits within their cluster: in f32 and in split order, so every run gives the same
// bits.
#pragma once

#include "tdm/gemm/detail/catalogue.hpp"
#include "tdm/gemm/detail/direct_output.hpp"

namespace tdm::gemm::detail {

/// The fused reduce. The splits of a tile are one cluster. A unit is one quad of each lane of one
/// wave, and unit u is added up by split `u % splits`, so that all workgroups share the work.
template <class Atom>
class cluster_reduce {
  static constexpr int units = Atom::quads * Atom::waves;

 public:
#if TDM_HIP
  // Partial sums cross through the workspace, as workgroups cannot reach each other's LDS.
  struct storage {};
  static constexpr int overlay_bytes = 0;

  TDM_DEVICE cluster_reduce(storage& /*lds*/, void* /*ring*/) {}
  TDM_DEVICE void announce() {}
  TDM_DEVICE void begin(const kernel_parameters& /*p*/, const work_item& /*item*/) {}

  TDM_DEVICE void finish(const kernel_parameters& p, int number, const work_item& item,
                         const Atom& atom, bool computed) {
    const int splits = p.work.fused_splits().value();
    quad* const parts = p.exchange + std::int64_t{number} * splits * units * wave_size + lane_id();
    if (computed) {
      quad* const own = parts + (item.split * units + wave_id()) * wave_size;
      static_for<Atom::quads>(
          [&](auto q) TDM_INLINE { own[q * Atom::waves * wave_size] = atom.template result<q>(); });
    }
    sync_cluster();
    if (!computed) return;
    add_share(
        splits, item.split, wave_id(),
        [&](int unit) TDM_INLINE { return parts + unit * wave_size; }, units * wave_size,
        general_store(p, item));
  }
#else
  // Each workgroup sends its units straight into the shared memory of their owners. Nobody reads a
  // peer's memory, and an owner waits for all its bytes, so none can end too early.
  static constexpr int inbox_quads = (units + 15) * wave_size;
  static constexpr bool overlays = units * wave_size * sizeof(quad) > max_separate_inbox_bytes;
  static constexpr int overlay_bytes = overlays ? inbox_quads * sizeof(quad) : 0;

  struct storage {
    quad inbox[overlays ? 1 : inbox_quads];
    barrier delivered;
  };

  TDM_DEVICE cluster_reduce(storage& lds, void* ring) : lds_(lds), ring_(ring) {}

  /// Tells the cluster that the inbox is ready. On its barrier each thread that computes arrives
  /// once, and the first once more with the bytes to expect.
  TDM_DEVICE void announce() {
    if (thread_id() == 0) lds_.delivered.init(Atom::waves * wave_size + 1);
    if constexpr (!overlays) tdm::detail::arch::cluster_announce();
  }

  TDM_DEVICE void begin(const kernel_parameters& p, const work_item& item) {
    namespace arch = tdm::detail::arch;
    const divisor& splits = p.work.fused_splits();
    arch::sync_first_waves<Atom::waves>();
    if (thread_id() == 0) {
      const int owned = splits.quotient(units - item.split + splits.value() - 1);
      arch::barrier_arrive_expecting(lds_.delivered.cell(),
                                     owned * (splits.value() - 1) * wave_size * sizeof(quad));
    }
    target_ = {p.out.within(item), item.batch, item};
    wave_ = wave_id();
    splits_ = arch::uniform(splits.value());
    first_rank_ = arch::uniform(workgroup_id().x - item.split);
    first_ = route_of(splits, wave_);
    step_ = route_of(splits, Atom::waves);
    if constexpr (!overlays) arch::cluster_wait();
  }

  TDM_DEVICE void finish(const kernel_parameters& p, int /*number*/, const work_item& item,
                         const Atom& atom, bool computed) {
    namespace arch = tdm::detail::arch;
    // An inbox on top of the ring is ready once every workgroup has multiplied its last tile.
    if constexpr (overlays) arch::cluster_announce();
    if (!computed) return;
    if constexpr (overlays) arch::cluster_wait();
    const int splits = splits_;
    quad* const inbox = (overlays ? static_cast<quad*>(ring_) : lds_.inbox) + lane_id();
    route to = first_;
    static_for<Atom::quads>([&](auto q) TDM_INLINE {
      arch::send_to_peer(inbox + (to.unit - to.owner + item.split) * wave_size,
                         atom.template result<q>().at, lds_.delivered.cell(),
                         first_rank_ + to.owner, to.owner == item.split);
      to = {to.unit + Atom::waves, to.owner + step_.owner};
      if (to.owner >= splits) to.owner -= splits;
    });
    arch::barrier_arrive_each(lds_.delivered.cell());
    const auto add_up = [&](auto store) TDM_INLINE {
      add_share(
          splits, item.split, wave_,
          [&](int unit) TDM_INLINE {
            const quad* const first = inbox + (unit - item.split) * wave_size;
            lds_.delivered.wait(0);
            return first;
          },
          wave_size, store);
    };
    if (!target_.with_store(add_up)) add_up(general_store(p, item));
  }
#endif

 private:
  TDM_DEVICE static auto general_store(const kernel_parameters& p, const work_item& item) {
    return [&](quad_place at) TDM_INLINE {
      return [&p, &item, at](const quad& sum) TDM_INLINE {
        p.out.within(item).write<Atom::scaled>(
            item.batch, {item.rows.first + at.row, item.columns.first + at.column}, sum);
      };
    };
  }

  /// Adds `Count` more splits, or as many as are `left`. Their reads overlap.
  template <int Count>
  TDM_DEVICE static void add_some(quad& sum, const quad* part, int pitch, int left) {
    quad parts[Count] = {};
    static_for<Count>([&](int i) TDM_INLINE {
      if (i < left) parts[i] = part[i * pitch];
    });
    static_for<Count>([&](int i) TDM_INLINE { sum.add(parts[i]); });
  }

  /// `first_part(unit)` is where split 0 of a unit lies, and the others follow at `pitch`.
  template <class Find, class Store>
  TDM_DEVICE static void add_share(int splits, int own_split, int wave, Find first_part, int pitch,
                                   Store store) {
    TDM_NO_UNROLL
    for (int unit = wave * splits + own_split; unit < units; unit += Atom::waves * splits) {
      const quad_place at = Atom::place(static_cast<unsigned>(unit) / Atom::waves,
                                        static_cast<unsigned>(unit) % Atom::waves, lane_id());
      const auto put = store(at);
      const quad* const part = first_part(unit);
      quad sum = part[0];
      sum.add(part[pitch]);
      if (TDM_CUDA && splits > 8) {
        add_some<14>(sum, part + 2 * pitch, pitch, splits - 2);
      } else if (splits > 4) {
        add_some<6>(sum, part + 2 * pitch, pitch, splits - 2);
      } else if (splits > 2) {
        add_some<2>(sum, part + 2 * pitch, pitch, splits - 2);
      }
      put(Atom::arranged(sum));
    }
  }

#if TDM_CUDA
  struct route {
    int unit;
    int owner;
  };

  TDM_DEVICE static route route_of(const divisor& splits, int unit) {
    int slot = unit;
    return {unit, tdm::detail::arch::uniform(splits.take(slot))};
  }

  storage& lds_;
  void* ring_;
  // Worked out while the first tiles are on their way.
  plain_target<typename Atom::element> target_;
  int wave_ = 0, splits_ = 0, first_rank_ = 0;
  route first_{}, step_{};
#endif
};

}  // namespace tdm::gemm::detail
