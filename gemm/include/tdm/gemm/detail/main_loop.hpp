// The GEMM kernel: one main loop, for every target, format and pipeline.
#pragma once

#include "pipeline/pipeline.hpp"
#include "tdm/gemm/detail/fused_reduce.hpp"

namespace tdm::gemm::detail {

/// A `tiling` as a type.
template <int M, int N, int K, int WavesM, int WavesN, int Producers, int Stages>
struct tile_of {
  static constexpr int m = M, n = N, k = K;
  static constexpr int waves_m = WavesM, waves_n = WavesN, producers = Producers, stages = Stages;
  static constexpr int waves = WavesM * WavesN + Producers;
};

// The pipelines. `Size` is that of the cluster, or 0 where the launch gives it.

struct alone {
  static constexpr bool fused = false, multicasts = false;
  static constexpr int cluster = 0;
};

template <int Size>
struct clustered {
  static constexpr bool fused = false, multicasts = true;
  static constexpr int cluster = Size;
};

template <int Size>
struct fused_reduce {
  static constexpr bool fused = true, multicasts = false;
  static constexpr int cluster = Size;
};

template <class Inputs, class Tile, class Pipeline>
struct main_loop {
  using inputs = typename Inputs::template bound<Tile, Pipeline::multicasts>;
  using atom = typename inputs::atom;
  using output = std::conditional_t<Pipeline::fused, cluster_reduce<atom>, direct_output<atom>>;

  template <class... Tags>
  using ring_with = pipeline::ring<typename inputs::windows, pipeline::stages<Tile::stages>,
                                   pipeline::waves<Tile::waves>, Tags...>;
  using ring = std::conditional_t<Tile::producers == 0, ring_with<>,
                                  ring_with<pipeline::producer_waves<Tile::producers>>>;

  struct storage {
    typename ring::storage tiles;
    typename output::storage sums;
  };
  static_assert(output::overlay_bytes + 1024 <= sizeof(typename ring::storage));

  /// On Hopper a workgroup goes on to further tiles, and loads the next while it writes the last.
  static constexpr bool persistent = TDM_CUDA && !Pipeline::fused;

  TDM_DEVICE static void run(const inputs& in, const kernel_parameters& p) {
    constexpr bool in_cluster = Pipeline::fused || Pipeline::multicasts;
#if TDM_HIP
    storage& lds = tdm::detail::arch::static_lds<storage>();
#else
    if (thread_id() == 2 * wave_size) {
      in.b.warm_up();
      in.a.warm_up();
    }
    storage& lds = tdm::detail::arch::kept(shared<storage>());
#endif
    const int rank = !in_cluster ? 0 : TDM_CUDA ? workgroup_id().x : cluster_rank();
    const cluster_seat seat = Pipeline::multicasts ? p.work.seat(rank) : cluster_seat{rank};
    int number = TDM_CUDA ? workgroup_id().y : workgroup_id().x >> (in_cluster ? 1 : 0);
    // On Hopper the first load is what all wait for. While its wave works out what to load, the
    // others set up the barriers, and learn their place afterwards.
    const bool first_to_know = TDM_HIP || wave_id() >= atom::waves;
    work_item item{};
    // Nothing that differs by lane may go in an `else` here: ptxas then loses sight of which
    // values are uniform, and the kernel takes 0.3 us longer.
    if (first_to_know) item = p.work.item(number, seat);

    output out(lds.sums, &lds.tiles);
    ring pipe = in.with_cursors(
        item, seat, [&](const auto&... from) TDM_INLINE { return ring(lds.tiles, from...); });
    out.announce();
    if (!first_to_know) item = p.work.item(number, seat);
    while (true) {
      if (pipe.is_consumer()) out.begin(p, item);
      atom sums;
      tdm::detail::ring_access::run_lagging(
          pipe, static_cast<int>(ceil_div<unsigned>(item.k_end - item.k_begin, Tile::k)),
          [&](const auto&... tiles)
              TDM_INLINE -> decltype(in.multiply(sums, tiles...)) { in.multiply(sums, tiles...); },
          [&]() TDM_INLINE { sums.flush(); });
      out.finish(p, number, item, sums, pipe.is_consumer());
      if (!persistent) return;
      number += grid_size().y;
      if (number >= p.work.count()) return;
      item = p.work.item(number, seat);
      in.with_cursors(item, seat, [&](const auto&... from) TDM_INLINE { pipe.reset(from...); });
    }
  }
};

template <class Inputs, class Tile, class Pipeline>
TDM_KERNEL
TDM_THREADS(Tile::waves * wave_size) void gemm_kernel(
    TDM_ARGUMENT kernel_parameters p, TDM_ARGUMENT typename main_loop<Inputs, Tile, Pipeline>::inputs in) {
  main_loop<Inputs, Tile, Pipeline>::run(in, p);
}

#if TDM_HIP
/// A kernel of its own, since even a cluster of 1 x 1 is reported to hang.
template <class Inputs, class Tile, class Pipeline>
TDM_KERNEL TDM_THREADS(Tile::waves* wave_size) TDM_CLUSTER(2, Pipeline::cluster / 2) void gemm_cluster_kernel(
    TDM_ARGUMENT kernel_parameters p, TDM_ARGUMENT typename main_loop<Inputs, Tile, Pipeline>::inputs in) {
  main_loop<Inputs, Tile, Pipeline>::run(in, p);
}
#endif

}  // namespace tdm::gemm::detail
