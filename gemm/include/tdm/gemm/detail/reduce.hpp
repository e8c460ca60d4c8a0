// Adds up the splits: always in f32 and in split order, so that every run gives the same bits.
#pragma once

#include "tdm/gemm/detail/catalogue.hpp"
#include "tdm/gemm/detail/epilogue.hpp"

namespace tdm::gemm::detail {

struct kernel_parameters {
  work_map work;
  destination out;
  quad* exchange;  ///< The workspace of gfx1250's fused reduce.
};

/// No reduction in this kernel: a tile goes to C, or to its split's slice of the workspace.
template <class Atom>
struct direct_output {
  struct storage {};
  static constexpr int overlay_bytes = 0;

  TDM_DEVICE direct_output(storage& /*lds*/, const kernel_parameters& /*p*/, const cluster_seat& /*seat*/) {}
  TDM_DEVICE void announce() {}

  TDM_DEVICE void finish(const kernel_parameters& p, int /*number*/, const work_item& item, const Atom& atom, bool computed) {
    if (computed) write_tile(p.out, item.batch * p.work.separate_splits() + item.split, item, atom);
  }
};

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

  TDM_DEVICE cluster_reduce(storage& /*lds*/, const kernel_parameters& /*p*/, const cluster_seat& /*seat*/) {}
  TDM_DEVICE void announce() {}

  TDM_DEVICE void finish(const kernel_parameters& p, int number, const work_item& item, const Atom& atom, bool computed) {
    const int splits = p.work.fused_splits().value();
    quad* const parts = p.exchange + std::int64_t{number} * splits * units * wave_size + lane_id();
    if (computed) {
      quad* const own = parts + (item.split * units + wave_id()) * wave_size;
      static_for<Atom::quads>([&](auto q) TDM_INLINE { own[q * Atom::waves * wave_size] = atom.template result<q>(); });
    }
    sync_cluster();
    if (computed) add_share(p, item, [&](int unit, int /*slot*/, int split) TDM_INLINE { return parts[(split * units + unit) * wave_size]; });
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

  /// Before the ring is made, which synchronises the workgroup.
  TDM_DEVICE cluster_reduce(storage& lds, const kernel_parameters& p, const cluster_seat& seat) : lds_(lds) {
    if (thread_id() != 0) return;
    int owned = units - seat.split + p.work.fused_splits().value() - 1;
    p.work.fused_splits().take(owned);
    lds.delivered.init(1);
    tdm::detail::arch::barrier_arrive_expecting(lds.delivered.cell(), owned * p.work.fused_splits().value() * wave_size * sizeof(quad));
  }

  /// Tells the cluster that the inbox is ready. The answer is not needed until the sums are.
  TDM_DEVICE void announce() {
    if constexpr (!overlays) tdm::detail::arch::cluster_announce();
  }

  TDM_DEVICE void finish(const kernel_parameters& p, int /*number*/, const work_item& item, const Atom& atom, bool computed) {
    overlays ? sync_cluster() : tdm::detail::arch::cluster_wait();
    if (!computed) return;
    const int splits = p.work.fused_splits().value();
    const int first_rank = cluster_position().x - item.split;
    const int wave = wave_id();
    quad* const inbox = (overlays ? &shared<quad>() : lds_.inbox) + lane_id();
    static_for<Atom::quads>([&](auto q) TDM_INLINE {
      int slot = q * Atom::waves + wave;
      const int owner = p.work.fused_splits().take(slot);
      tdm::detail::arch::send_to_peer(inbox + (slot * splits + item.split) * wave_size, atom.template result<q>().at,
                                      lds_.delivered.cell(), first_rank + owner);
    });
    lds_.delivered.wait(0);
    add_share(p, item, [&](int /*unit*/, int slot, int split) TDM_INLINE { return inbox[(slot * splits + split) * wave_size]; });
  }
#endif

 private:
  template <class Fetch>
  TDM_DEVICE static void add_share(const kernel_parameters& p, const work_item& item, Fetch fetch) {
    const int splits = p.work.fused_splits().value();
    TDM_NO_UNROLL
    for (int slot = wave_id(); slot * splits + item.split < units; slot += Atom::waves) {
      const int unit = slot * splits + item.split;
      quad sum = fetch(unit, slot, 0);
      _Pragma("unroll 4") for (int split = 1; split < splits; ++split) sum.add(fetch(unit, slot, split));
      const quad_place at = Atom::place(unit / Atom::waves, unit % Atom::waves, lane_id());
      p.out.write<Atom::scaled>(item.batch, {item.row + at.row, item.column + at.column}, sum);
    }
  }

#if TDM_CUDA
  storage& lds_;
#endif
};

inline constexpr int reduce_waves = 4;

/// The second launch of the workspace pipelines. `from` holds `splits` matrices for each batch.
/// A wave adds up one strip: 128 columns of one row.
template <class Partial>
TDM_KERNEL TDM_THREADS(reduce_waves * wave_size) void reduce_kernel(
    TDM_ARGUMENT destination from, TDM_ARGUMENT destination to, int splits, int strips,
    divisor strips_in_row, divisor rows) {
  struct alignas(4 * sizeof(Partial)) four {
    Partial at[4];
  };
  int batch = workgroup_id().x * reduce_waves + wave_id();
  if (batch >= strips) return;
  const int column = 4 * (strips_in_row.take(batch) * wave_size + lane_id());
  const int row = rows.take(batch);
  if (column >= to.n) return;
  const Partial* part = static_cast<const Partial*>(from.data) + std::int64_t{batch} * splits * from.batch_pitch + row * from.pitch + column;
  const auto next = [&]() TDM_INLINE {
    const four values = *reinterpret_cast<const four*>(part);
    part += from.batch_pitch;
    return quad{{float(values.at[0]), float(values.at[1]), float(values.at[2]), float(values.at[3])}};
  };
  quad sum = next();
  _Pragma("unroll 4") for (int split = 1; split < splits; ++split) sum.add(next());
  to.write<true>(batch, {row, column}, sum);
}

}  // namespace tdm::gemm::detail
