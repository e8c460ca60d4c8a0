// Adds up the splits in a second launch, in the same order as the fused reduce.
#pragma once

#include "tdm/gemm/detail/epilogue.hpp"

namespace tdm::gemm::detail {

inline constexpr int reduce_waves = TDM_CUDA ? 8 : 4;

/// The second launch of the workspace pipelines. `from` holds `splits` matrices for each batch.
/// A wave adds up one strip: 128 columns of one row.
template <class Partial>
TDM_KERNEL
TDM_THREADS(reduce_waves * wave_size) void reduce_kernel(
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
#if TDM_CUDA
  tdm::detail::arch::await_previous_kernel();
#endif
  constexpr int together = 8;  // Loads whose latencies overlap.
  quad sum{};
  TDM_NO_UNROLL
  for (int left = splits; left > 0; left -= together, part += together * from.batch_pitch) {
    four values[together] = {};
    static_for<together>([&](int i) TDM_INLINE {
      if (i < left) values[i] = *reinterpret_cast<const four*>(part + i * from.batch_pitch);
    });
    static_for<together>([&](int i) TDM_INLINE {
      sum.add({{float(values[i].at[0]), float(values[i].at[1]), float(values[i].at[2]), float(values[i].at[3])}});
    });
  }
  to.write<true>(batch, {row, column}, sum);
}

}  // namespace tdm::gemm::detail
