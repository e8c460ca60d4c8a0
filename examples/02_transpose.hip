// A padded transpose. Padding spreads a column over the LDS banks; a store ring writes results.
#include "example.hpp"
#include "pipeline/pipeline.hpp"
#include "tdm/tdm.hpp"

namespace pipeline = tdm::pipeline;

using view = tdm::window<float, tdm::tile<32, 32>, tdm::padding_auto>;
using loads = pipeline::ring<pipeline::operands<view>, pipeline::stages<3>, pipeline::waves<4>>;
using stores = pipeline::store_ring<view, pipeline::waves<4>>;

struct storage {
  loads::storage in;
  stores::storage out;
};

TDM_KERNEL void transpose(TDM_ARGUMENT view::argument in, TDM_ARGUMENT view::argument out,
                          int steps) {
  auto& lds = tdm::shared<storage>();
  const int strip = 32 * tdm::workgroup_id().x;
  loads pipe{lds.in, view{in, {strip, 0}}.along<1>()};
  stores results{lds.out, view{out, {0, strip}}.along<0>()};
  pipe.run(steps, [&](const view::buffer& tile) {
    view::buffer& turned = results.acquire();
    for (int row = tdm::wave_id(); row < 32; row += loads::waves) {
      turned(row, tdm::lane_id()) = tile(tdm::lane_id(), row);
    }
    results.commit();
  });
}

int example() {
  constexpr int rows = 72;
  constexpr int columns = 200;
  const std::vector<float> values = numbers(rows * columns);
  const tdm::device_array<float> in(values);
  const tdm::device_array<float> out(values.size());
  tdm::launch(transpose, {.grid = 3, .waves = loads::waves, .lds_bytes = sizeof(storage)},
              view::bind({in.data(), {rows, columns}}), view::bind({out.data(), {columns, rows}}),
              7);
  return verify(out.to_host(), [&](int i) { return values[i % rows * columns + i / rows]; });
}
