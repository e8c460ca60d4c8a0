// Tile math: softmax(Q * K^T) * V for 16 queries, a tile of keys at a time, in one wave.
#include "example.hpp"
#include "pipeline/pipeline.hpp"
#include "tdm/math.hpp"

namespace pipeline = tdm::pipeline;

using view = tdm::window<tdm::bf16, tdm::tile<32, 64>, tdm::padding_auto>;
using ring = pipeline::ring<pipeline::operands<view, view>, pipeline::stages<3>>;

struct attend {
  static constexpr int waves = ring::waves;
  using storage = ring::storage;

  TDM_DEVICE void operator()(storage& lds, tdm::grid_place /*place*/) const {
    const auto query = tdm::generate<tdm::fragment<tdm::bf16, 16, 64>>(
        [&](int row, int column) { return queries[64 * row + column]; });
    auto peak = tdm::filled<tdm::fragment<float, 16, 1>>(-INFINITY);
    tdm::fragment<float, 16, 1> weight{};
    tdm::fragment<float, 16, 64> sum{};
    ring pipe{lds, view{keys}.along<0>(), view{values}.along<0>()};
    pipe.run((length + 31) / 32, [&](const view::buffer& k, const view::buffer& v, int step) {
      tdm::fragment<float, 16, 32> scores{};
      tdm::mma(scores, query, k);
      scores =
          tdm::mask(scores / 8, [&](int, int key) { return 32 * step + key < length; }, -INFINITY);
      const auto higher = tdm::max(peak, tdm::row_max(scores));
      const auto shrink = tdm::exp(peak - higher);
      const auto weights = tdm::exp(scores - higher);
      weight = weight * shrink + tdm::row_sum(weights);
      sum *= shrink;
      tdm::mma(sum, tdm::convert<tdm::bf16>(weights), tdm::transposed(v));
      peak = higher;
    });
    tdm::for_each(sum / weight,
                  [&](float value, int row, int column) { out[64 * row + column] = value; });
  }

  view::argument keys, values;
  const tdm::bf16* queries;
  float* out;
  int length;
};

int example() {
  constexpr int length = 107;
  const auto q = numbers<tdm::bf16>(16 * 64, 1);
  const auto k = numbers<tdm::bf16>(length * 64, 2);
  const auto v = numbers<tdm::bf16>(length * 64, 9);
  const tdm::device_array queries(q);
  const tdm::device_array keys(k);
  const tdm::device_array values(v);
  const tdm::device_array<float> out(q.size());
  tdm::launch(attend{view::bind({keys.data(), {length, 64}}),
                     view::bind({values.data(), {length, 64}}), queries.data(), out.data(), length},
              {});
  const auto expected = [&](int at) {
    double sum = 0;
    double weight = 0;
    for (int key = 0; key < length; ++key) {
      double score = 0;
      for (int i = 0; i < 64; ++i) score += float(q[at / 64 * 64 + i]) * float(k[64 * key + i]) / 8;
      sum += std::exp(score) * float(v[64 * key + at % 64]);
      weight += std::exp(score);
    }
    return sum / weight;
  };
  // The weights are rounded to bf16, which is off by at most 2^-8 of the largest value.
  return verify(out.to_host(), expected, 9.0 / 256);
}
