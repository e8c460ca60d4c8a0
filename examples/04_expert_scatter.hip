// A mixture of experts sends its results back to their tokens. One wave only loads, two compute,
// and the store ring scatters.
#include "example.hpp"
#include "pipeline/pipeline.hpp"
#include "tdm/tdm.hpp"

namespace pipeline = tdm::pipeline;

using expert_rows = tdm::window<float, tdm::tile<16, 32>>;
using token_rows = tdm::window<float, tdm::tile<16, 32>, tdm::scatter<16>>;
using loads =
    pipeline::ring<pipeline::operands<expert_rows>, pipeline::stages<3>, pipeline::waves<3>,
                   pipeline::producer_waves<1>, pipeline::lds_barriers>;
using stores = pipeline::store_ring<token_rows, pipeline::waves<3>, pipeline::producer_waves<1>>;

struct storage {
  loads::storage in;
  stores::storage out;
};

/// Expert e holds rows `starts[e]` up to `starts[e + 1]`, and row r belongs to token `tokens[r]`.
TDM_KERNEL void combine(TDM_ARGUMENT expert_rows::argument in,
                        TDM_ARGUMENT token_rows::argument out, const int* starts,
                        const std::uint16_t* tokens, const float* gates) {
  auto& lds = tdm::shared<storage>();
  const int expert = tdm::workgroup_id().x;
  const int first = starts[expert];
  const int count = starts[expert + 1] - first;
  loads pipe{lds.in, expert_rows{in, {first, 0}}.along<0>()};
  stores results{lds.out, token_rows{out, {tokens + first, count}, {0, 0}}.along<0>()};
  pipe.run((count + 15) / 16, [&](const expert_rows::buffer& tile) {
    token_rows::buffer& gated = results.acquire();
    for (int row = tdm::wave_id(); row < 16; row += loads::consumer_waves) {
      gated(row, tdm::lane_id()) = gates[expert] * tile(row, tdm::lane_id());
    }
    results.commit();
  });
}

int example() {
  constexpr int rows = 101;
  const std::vector<float> values = numbers(rows * 32);
  std::vector<std::uint16_t> token_of(rows);
  std::vector<int> row_of(rows);
  for (int row = 0; row < rows; ++row) row_of[token_of[row] = row * 37 % rows] = row;
  const tdm::device_array<float> in(values);
  const tdm::device_array<float> out(values.size());
  const tdm::device_array<int> starts(std::vector{0, 85, 85, rows});  // Expert 1 got no token.
  const tdm::device_array<float> gates(std::vector{0.5F, 1.0F, 2.0F});
  const tdm::device_array<std::uint16_t> tokens(token_of);
  tdm::launch(combine, {.grid = 3, .waves = loads::waves, .lds_bytes = sizeof(storage)},
              expert_rows::bind({in.data(), {rows, 32}}),
              token_rows::bind({out.data(), {rows, 32}}), starts.data(), tokens.data(),
              gates.data());
  return verify(out.to_host(), [&](int i) {
    const int row = row_of[i / 32];
    return (row < 85 ? 0.5 : 2.0) * values[row * 32 + i % 32];
  });
}
