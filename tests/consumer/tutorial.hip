// The kernels of docs/tutorial.md.
#include "pipeline/pipeline.hpp"
#include "tdm/tdm.hpp"

using view = tdm::window<float, tdm::tile<8, 32>>;

struct one_tile {
  view::buffer tile;
  tdm::barrier landed;
};

TDM_KERNEL void copy_tile(TDM_ARGUMENT view::argument in, TDM_ARGUMENT view::argument out) {
  auto& lds = tdm::shared<one_tile>();
  if (tdm::thread_id() == 0) lds.landed.init(1);
  tdm::sync_workgroup();
  const view::position corner{8 * tdm::workgroup_id().x, 0};
  view{in, corner}.async_load(lds.tile, lds.landed);
  lds.landed.wait(0);
  view{out, corner}.async_store(lds.tile);
  tdm::finish_stores();
}

namespace pipeline = tdm::pipeline;
using loads = pipeline::ring<pipeline::operands<view, view>, pipeline::stages<4>,
                             pipeline::waves<9>, pipeline::producer_waves<1>>;
using stores = pipeline::store_ring<view, pipeline::waves<9>, pipeline::producer_waves<1>>;

struct rings {
  loads::storage in;
  stores::storage out;
};

TDM_KERNEL void add(TDM_ARGUMENT view::argument x, TDM_ARGUMENT view::argument y,
                    TDM_ARGUMENT view::argument sum, int steps) {
  auto& lds = tdm::shared<rings>();
  loads pipe{lds.in, view{x}.along<0>(), view{y}.along<0>()};
  stores results{lds.out, view{sum}.along<0>()};
  pipe.run(steps, [&](const view::buffer& a, const view::buffer& b) {
    const int row = tdm::wave_id();
    const int column = tdm::lane_id();
    results.acquire()(row, column) = a(row, column) + b(row, column);
    results.commit();
  });
}

int main() {
  const tdm::device_array in(std::vector<float>(50 * 32, 1.5F));
  const tdm::device_array<float> out(in.size());
  const view::argument from = view::bind({in.data(), {50, 32}});
  const view::argument to = view::bind({out.data(), {50, 32}});
  tdm::launch(copy_tile, {.grid = 7, .lds_bytes = sizeof(one_tile)}, from, to);

  const tdm::device_array<float> sum(in.size());
  tdm::launch(add, {.waves = loads::waves, .lds_bytes = sizeof(rings)}, from, to,
              view::bind({sum.data(), {50, 32}}), 7);
  return sum.to_host() == std::vector<float>(in.size(), 3) ? 0 : 1;
}
