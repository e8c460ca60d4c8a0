// A double buffer with no ring, and a race. Its answer is right whenever the waves keep pace, and
// `tdm sim` reports it on every run.
#include "example.hpp"
#include "tdm/tdm.hpp"

using view = tdm::window<float, tdm::tile<2, 32>>;
constexpr int steps = 3;

struct storage {
  view::buffer slots[2];
  tdm::barrier landed[steps];
};

TDM_KERNEL void sum_tiles(TDM_ARGUMENT view::argument in, float* out) {
  auto& lds = tdm::shared<storage>();
  if (tdm::thread_id() < steps) lds.landed[tdm::thread_id()].init(1);
  tdm::sync_workgroup();
  const auto load = [&](int step) {
    if (tdm::wave_id() != 0 || step == steps) return;
    view{in, {2 * step, 0}}.async_load(lds.slots[step % 2], lds.landed[step]);
  };
  float sum = 0;
  load(0);
  for (int step = 0; step < steps; ++step) {
    load(step + 1);
    lds.landed[step].wait(0);
    sum += lds.slots[step % 2](tdm::wave_id(), tdm::lane_id());
#ifdef MENDED
    tdm::sync_workgroup();  // Wave 1 is done with the slot that wave 0 refills next.
#else
    tdm::fence_lds();  // This wave is done with its slot, but the other may not be.
#endif
  }
  out[tdm::thread_id()] = sum;
}

int example() {
  const std::vector<float> values = numbers(3 * 64);
  const tdm::device_array<float> in(values);
  const tdm::device_array<float> out(64);
  tdm::launch(sum_tiles, {.waves = 2, .lds_bytes = sizeof(storage)},
              view::bind({in.data(), {6, 32}}), out.data());
  return verify(out.to_host(), [&](int i) { return values[i] + values[64 + i] + values[128 + i]; });
}
