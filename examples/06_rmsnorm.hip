// RMSNorm of x + residual. The two lie in one rank-3 tensor, so one transfer brings both.
#include "example.hpp"
#include "pipeline/pipeline.hpp"
#include "tdm/tdm.hpp"

namespace pipeline = tdm::pipeline;

constexpr int hidden = 128;
using both = tdm::window<float, tdm::tile<2, 4, hidden>>;
using ring = pipeline::ring<pipeline::operands<both>, pipeline::stages<3>, pipeline::waves<4>>;

TDM_KERNEL void rmsnorm(TDM_ARGUMENT both::argument in, const float* weight, float* out,
                        int tokens) {
  ring pipe{tdm::shared<ring::storage>(), both{in}.along<1>()};
  pipe.run((tokens + 3) / 4, [&](const both::buffer& tile, int step) {
    const int row = tdm::wave_id();
    const auto sum_at = [&](int column) { return tile(0, row, column) + tile(1, row, column); };
    float squares = 0;
    for (int i = tdm::lane_id(); i < hidden; i += tdm::wave_size) squares += sum_at(i) * sum_at(i);
    for (int mask = 1; mask < tdm::wave_size; mask *= 2) squares += tdm::shuffle_xor(squares, mask);
    const float scale = 1 / __builtin_sqrtf(squares / hidden + 1e-6F);
    const int token = 4 * step + row;
    for (int i = tdm::lane_id(); token < tokens && i < hidden; i += tdm::wave_size) {
      out[token * hidden + i] = sum_at(i) * scale * weight[i];
    }
  });
}

int example() {
  constexpr int tokens = 22;
  const std::vector<float> values = numbers(2 * tokens * hidden);
  const std::vector<float> weights = numbers(hidden, 3);
  const tdm::device_array<float> in(values);
  const tdm::device_array<float> weight(weights);
  const tdm::device_array<float> out(values.size() / 2);
  tdm::launch(rmsnorm, {.waves = ring::waves, .lds_bytes = sizeof(ring::storage)},
              both::bind({in.data(), {2, tokens, hidden}}), weight.data(), out.data(), tokens);
  const auto sum_at = [&](int i) { return double{values[i]} + values[tokens * hidden + i]; };
  const auto expected = [&](int i) {
    double squares = 0;
    for (int j = 0; j < hidden; ++j) squares += std::pow(sum_at(i / hidden * hidden + j), 2);
    return sum_at(i) / std::sqrt(squares / hidden + 1e-6) * weights[i % hidden];
  };
  return verify(out.to_host(), expected, 1e-5);
}
