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

TDM_GEMM_API call prepare(const plan& chosen, const arguments& data, workspace scratch, void* stream);
/// The second launch, if the plan has one.
TDM_GEMM_API void reduce_partials(const call& what);

#if TDM_CUDA
/// With the cluster along x and the clusters along y. A `persistent` kernel gets only as many
/// workgroups as can be resident.
TDM_GEMM_API void launch_on_hopper(const call& what, const void* kernel, void** arguments, int lds_bytes, bool persistent);
#endif

template <class Inputs, class Tile, class Pipeline>
void launch_kernel(const call& what) {
  using loop = main_loop<Inputs, Tile, Pipeline>;
  typename loop::inputs in(what.stored, what.data);
  kernel_parameters p{work_map(what.chosen), what.chosen.launches() == 2 ? what.partials : what.c,
                      static_cast<quad*>(what.partials.data)};
#if TDM_CUDA
  void* arguments[] = {&in, &p};
  launch_on_hopper(what, reinterpret_cast<const void*>(&gemm_kernel<Inputs, Tile, Pipeline>), arguments, sizeof(typename loop::storage), loop::persistent);
#else
  if constexpr (Pipeline::cluster == 0) {
    launch(gemm_kernel<Inputs, Tile, Pipeline>, {dim3(p.work.count()), Tile::waves, 0, what.stream}, in, p);
  } else {
    launch(gemm_cluster_kernel<Inputs, Tile, Pipeline>,
           {dim3(2 * p.work.count(), Pipeline::cluster / 2), Tile::waves, 0, what.stream}, in, p);
  }
#endif
  reduce_partials(what);
}

template <class Inputs, bool Scaled, int Index>
struct catalogue_entry {
  static constexpr tiling t = tiles_for(current_target, Scaled)[Index];
  using shape = tile_of<t.m, t.n, t.k, t.waves_m, t.waves_n, t.producers, t.stages>;

  static void launch(const call& what) {
    const plan& chosen = what.chosen;
    const bool multicasts = chosen.peers_m * chosen.peers_n > 1;
    if (!chosen.fused && !multicasts) return launch_kernel<Inputs, shape, alone>(what);
#if TDM_CUDA
    if (!chosen.fused) return launch_kernel<Inputs, shape, clustered<0>>(what);
    if (!multicasts) return launch_kernel<Inputs, shape, fused_reduce<0>>(what);
    if constexpr (has_multicast(current_target, t, 2, 2, true)) return launch_kernel<Inputs, shape, fused_reduce<0, true>>(what);
#else
    if (multicasts) return launch_kernel<Inputs, shape, clustered<has_multicast(current_target, t, 2, 2, false) ? 4 : 2>>(what);
    if constexpr (has_fused(current_target, t, 2)) {
      if (chosen.splits == 2) return launch_kernel<Inputs, shape, fused_reduce<2>>(what);
      if (chosen.splits == 4) return launch_kernel<Inputs, shape, fused_reduce<4>>(what);
      if (chosen.splits == 8) return launch_kernel<Inputs, shape, fused_reduce<8>>(what);
    }
#endif
    throw invalid_argument("there is no kernel " + chosen.kernel_name());
  }
};

template <class Inputs, bool Scaled, int... Index>
void launch_from_catalogue(const call& what, std::integer_sequence<int, Index...> /*all*/) {
  const bool found = ((what.chosen.tile == catalogue_entry<Inputs, Scaled, Index>::t &&
                       (catalogue_entry<Inputs, Scaled, Index>::launch(what), true)) || ...);
  if (!found) throw invalid_argument("there is no kernel " + what.chosen.kernel_name());
}

}  // namespace tdm::gemm::detail
