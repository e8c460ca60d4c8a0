// A split-K GEMM of your own, C = relu(A * B^T) * scale[column], for a few rows of A.
#pragma once

#include "pipeline/pipeline.hpp"
#include "tdm/math.hpp"

namespace pipeline = tdm::pipeline;

/// A cluster computes 16 x 64 of C, and each of its workgroups a stretch of K.
struct split_k_gemm {
  using a_view = tdm::window<tdm::bf16, tdm::tile<16, 128>, tdm::padding_auto, tdm::assume_aligned>;
  using b_view = tdm::window<tdm::bf16, tdm::tile<64, 128>, tdm::padding_auto, tdm::assume_aligned>;
  using ring = pipeline::ring<pipeline::operands<b_view, a_view>, pipeline::stages<5>,
                              pipeline::waves<5>, pipeline::producer_waves<1>>;
  using product = tdm::tile_product<tdm::bf16, 16, 64, 128, 1, 4>;
  using total = tdm::cluster_sum<product>;

  // The launch reads these.
  static constexpr int waves = ring::waves;
  static constexpr int cluster_size = 6;
  static constexpr bool waits_itself = true;
  struct storage {
    ring::storage tiles;
    total::storage sums;
  };

  TDM_DEVICE void operator()(storage& lds, tdm::grid_place place) const {
    const int first = steps * place.rank / cluster_size;
    const int count = steps * (place.rank + 1) / cluster_size - first;
    const int column = 64 * place.index;
    ring pipe{lds.tiles, b_view{b, {column, 128 * first}}.along<1>(),
              a_view{a, {0, 128 * first}}.along<1>()};
    total splits{lds.sums, &lds.tiles, place.rank, splits_in_cluster};
    splits.announce();
    if (pipe.is_consumer()) splits.begin();
    // One step's weights are as much as memory delivers between two kernels.
    pipe.overlap_previous_kernel<0>(count, overlap, 1);

    product sums;
    pipe.run_async(
        count, [&](const b_view::buffer& w, const a_view::buffer& x) { sums.step(x, w); },
        [&] { sums.finish(); });
    tdm::release_next_kernel();

    splits.send(sums, workspace + place.index * cluster_size * total::workspace_bytes,
                pipe.is_consumer());
    if (!pipe.is_consumer()) return;
    splits.for_each_total([&](tdm::quad_place at, const tdm::quad& sum) {
      for (int i = 0; i < 4; ++i) {
        const int j = column + at.column + i;
        if (at.row < m && j < n) c[at.row * n + j] = tdm::bf16(tdm::relu(sum.at[i]) * scale[j]);
      }
    });
  }

  a_view::argument a;
  b_view::argument b;
  tdm::bf16* c;
  const float* scale;
  char* workspace;  ///< `total::workspace_bytes` for each workgroup.
  int m, n, steps;
  tdm::overlap overlap = tdm::overlap::launch;
  tdm::integer::fast_divisor splits_in_cluster{cluster_size};
};
