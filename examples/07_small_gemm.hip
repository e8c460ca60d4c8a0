// A small GEMM from scratch, C = A * B^T: two operands, producer waves, and the verbs beneath
// `run`.
#include "example.hpp"
#include "pipeline/pipeline.hpp"
#include "tdm/tdm.hpp"

namespace pipeline = tdm::pipeline;

using a_view = tdm::window<tdm::bf16, tdm::tile<8, 64>>;
using b_view = tdm::window<tdm::bf16, tdm::tile<32, 64>, tdm::padding_auto>;
using ring =
    pipeline::ring<pipeline::operands<a_view, b_view>, pipeline::stages<3>, pipeline::waves<10>,
                   pipeline::producer_waves<2>, pipeline::named_barriers>;

/// A wave computes one row of the tile, and a lane one column.
TDM_KERNEL void gemm(TDM_ARGUMENT a_view::argument a, TDM_ARGUMENT b_view::argument b, float* c,
                     int m, int n, int steps) {
  const int row = 8 * tdm::workgroup_id().y;
  const int column = 32 * tdm::workgroup_id().x;
  ring pipe{tdm::shared<ring::storage>(), a_view{a, {row, 0}}.along<1>(),
            b_view{b, {column, 0}}.along<1>()};
  if (pipe.is_producer()) {
    for (int step = 0; step < steps; ++step) {
      const auto slot = pipe.producer_acquire();
      slot.load();
      pipe.producer_commit(slot);
    }
    pipe.producer_drain();
    return;
  }
  const int i = tdm::wave_id();
  const int j = tdm::lane_id();
  float sum = 0;
  for (int step = 0; step < steps; ++step) {
    const auto slot = pipe.consumer_wait();
    for (int k = 0; k < 64; ++k) sum += float(slot.tile<0>()(i, k)) * float(slot.tile<1>()(j, k));
    pipe.consumer_release(slot);
  }
  if (row + i < m && column + j < n) c[(row + i) * n + column + j] = sum;
}

int example() {
  constexpr int m = 12;
  constexpr int n = 40;
  constexpr int k = 424;
  const auto left = numbers<tdm::bf16>(m * k, 7);
  const auto right = numbers<tdm::bf16>(n * k, 4);
  const tdm::device_array<tdm::bf16> a(left);
  const tdm::device_array<tdm::bf16> b(right);
  const tdm::device_array<float> c(std::size_t{m} * n);
  tdm::launch(gemm, {.grid = {2, 2}, .waves = ring::waves, .lds_bytes = sizeof(ring::storage)},
              a_view::bind({a.data(), {m, k}}), b_view::bind({b.data(), {n, k}}), c.data(), m, n,
              (k + 63) / 64);
  return verify(c.to_host(), [&](int at) {
    double sum = 0;
    for (int i = 0; i < k; ++i) sum += float(left[at / n * k + i]) * float(right[at % n * k + i]);
    return sum;
  });
}
