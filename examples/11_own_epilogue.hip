// The bundled GEMM with an epilogue of your own, built as one kernel.
#include "example.hpp"
#include "tdm/gemm/kernel.hpp"

namespace gemm = tdm::gemm;

struct clamp_and_scale {
  TDM_DEVICE float operator()(float sum, int /*row*/, int column) const {
    return tdm::min(sum * column_scale[column], limit);
  }

  float limit;
  const float* column_scale;
};

using tile = gemm::tile_shape<16, 64, 128, 1, 4, 1, 4>;
using my_gemm = gemm::kernel<gemm::dense_inputs<tdm::bf16, tile>, gemm::persistent_schedule<>,
                             gemm::workspace_reduce, clamp_and_scale>;

int example() {
  constexpr int m = 20;
  constexpr int n = 100;
  constexpr int k = 1000;
  const auto left = numbers<tdm::bf16>(m * k, 2);
  const auto right = numbers<tdm::bf16>(n * k, 3);
  const std::vector<float> factors = numbers(n, 5);
  const tdm::device_array a(left);
  const tdm::device_array b(right);
  const tdm::device_array scale(factors);
  const tdm::device_array<float> c(std::size_t{m} * n);

  const gemm::options how{
      .reduce = gemm::reduction::workspace, .split_k = 3, .batch_invariant = true};
  const gemm::problem what{.m = m, .n = n, .k = k, .output = gemm::data_type::f32};
  const gemm::plan plan =
      gemm::with_tile(gemm::make_plan(what, gemm::current_device(), how), tile::value());
  const tdm::device_array<char> scratch(plan.workspace_bytes);
  const gemm::arguments data{.a = {a.data()}, .b = {b.data()}, .c = {c.data()}};
  my_gemm::launch(gemm::checked_call(plan, data, {scratch.data(), scratch.size()}),
                  clamp_and_scale{5000, scale.data()});

  return verify(c.to_host(), [&](int at) {
    float sum = 0;
    for (int i = 0; i < k; ++i) sum += float(left[at / n * k + i]) * float(right[at % n * k + i]);
    return std::fmin(sum * factors[at % n], 5000.0F);
  });
}
