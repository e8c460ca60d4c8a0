// Launches the kernel that a plan names.
#pragma once

#include "tdm/gemm/detail/main_loop.hpp"
#include "tdm/gemm/detail/operands.hpp"

namespace tdm::gemm::detail {

/// One call, checked.
struct call {
  const plan& chosen;
  const arguments& data;
  operands stored;
  destination c;
  destination partials;
  stream_t stream;
};

TDM_GEMM_API call prepare(const plan& chosen, const arguments& data, workspace scratch,
                          void* stream);
/// The second launch, if the plan has one.
TDM_GEMM_API void reduce_partials(const call& what);

#if TDM_CUDA
/// With the cluster along x and the clusters along y. A `persistent` kernel gets only as many
/// workgroups as can be resident.
TDM_GEMM_API void launch_on_hopper(const call& what, const void* kernel, void** arguments,
                                   int lds_bytes, bool persistent);
#endif

template <class Inputs, class Tile, class Pipeline>
void launch_kernel(const call& what) {
  using loop = main_loop<Inputs, Tile, Pipeline>;
  typename loop::inputs in(what.chosen, what.stored, what.data);
  kernel_parameters p{work_map(what.chosen), what.chosen.launches() == 2 ? what.partials : what.c,
                      static_cast<quad*>(what.partials.data)};
#if TDM_CUDA
  void* arguments[] = {&p, &in};
  launch_on_hopper(what, reinterpret_cast<const void*>(&gemm_kernel<Inputs, Tile, Pipeline>),
                   arguments, sizeof(typename loop::storage), loop::persistent);
#else
  if constexpr (Pipeline::cluster == 0) {
    launch(gemm_kernel<Inputs, Tile, Pipeline>, {dim3(p.work.count()), Tile::waves, 0, what.stream},
           p, in);
  } else {
    launch(gemm_cluster_kernel<Inputs, Tile, Pipeline>,
           {dim3(2 * p.work.count(), Pipeline::cluster / 2), Tile::waves, 0, what.stream}, p, in);
  }
#endif
  reduce_partials(what);
}

template <tiling T>
using shape_of = tile_of<T.m, T.n, T.k, T.waves_m, T.waves_n, T.producers, T.stages>;

template <class Inputs, bool Scaled, int Index>
struct catalogue_entry {
  static constexpr tiling t = tiles_for(current_target, Scaled)[Index];
  using shape = shape_of<t>;

  static void launch(const call& what) {
    const plan& chosen = what.chosen;
    if (chosen.cluster_size() == 1) return launch_kernel<Inputs, shape, alone>(what);
#if TDM_CUDA
    if constexpr (has_fused(current_target, t, 2)) {
      if (chosen.fused) return launch_kernel<Inputs, shape, fused_reduce<0>>(what);
    }
    if constexpr (has_multicast(current_target, t, 2, 2)) {
      if (!chosen.fused) return launch_kernel<Inputs, shape, clustered<0>>(what);
    }
#else
    if (!chosen.fused)
      return launch_kernel<Inputs, shape,
                           clustered<has_multicast(current_target, t, 2, 2) ? 4 : 2>>(what);
    if constexpr (has_fused(current_target, t, 2)) {
      if (chosen.splits == 2) return launch_kernel<Inputs, shape, fused_reduce<2>>(what);
      if (chosen.splits == 4) return launch_kernel<Inputs, shape, fused_reduce<4>>(what);
      if (chosen.splits == 8) return launch_kernel<Inputs, shape, fused_reduce<8>>(what);
    }
#endif
    throw invalid_argument("there is no kernel " + chosen.kernel_name());
  }
};

#if TDM_CUDA
/// The plan's splits, and so its bits, in the one tile that has a path around TMA.
template <class Inputs>
void launch_unaligned(const call& what) {
  plan other = what.chosen;
  other.tile = hopper_unaligned_tile;
  other.rows = other.tile.m;
  other.columns = other.tile.n;
  other.peers_m = other.peers_n = 1;
  const call same{other, what.data, what.stored, what.c, what.partials, what.stream};
  using shape = shape_of<hopper_unaligned_tile>;
  other.fused ? launch_kernel<Inputs, shape, fused_reduce<0>>(same)
              : launch_kernel<Inputs, shape, alone>(same);
}
#endif

template <class Inputs, bool Scaled, int... Index>
void launch_from_catalogue(const call& what, std::integer_sequence<int, Index...> /*all*/) {
  const bool found = ((what.chosen.tile == catalogue_entry<Inputs, Scaled, Index>::t &&
                       (catalogue_entry<Inputs, Scaled, Index>::launch(what), true)) ||
                      ...);
  if (!found) throw invalid_argument("there is no kernel " + what.chosen.kernel_name());
}

}  // namespace tdm::gemm::detail
