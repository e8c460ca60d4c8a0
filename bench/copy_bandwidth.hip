// Times the first example's copy of 1 GiB beside the runtime's own, on a real GPU.
#include "bench/timing.hpp"
#include "examples/01_copy.hpp"
#include "examples/example.hpp"

int example() {
  require_real_gpu();
  constexpr int rows = 1 << 20;
  constexpr int steps = 2;
  constexpr int repeats = 15;
  const std::vector<float> values = numbers(rows * 256);
  const tdm::device_array<float> in(values);
  const tdm::device_array<float> out(values.size());
  const auto ours = [&] {
    tdm::launch(copy, {.grid = rows / 16 / steps, .lds_bytes = sizeof(ring::storage)},
                view::bind({in.data(), {rows, 256}}), view::bind({out.data(), {rows, 256}}), steps);
  };
  const auto theirs = [&] {
    tdm::check(TDM_RUNTIME(MemcpyAsync)(out.data(), in.data(), in.bytes(),
                                        TDM_RUNTIME(MemcpyDeviceToDevice), nullptr),
               "a copy");
  };
  ours();
  const int status = verify(out.to_host(), [&](int i) { return values[i]; });
  std::vector<float> times[2];
  for (int i = 0; i < repeats; ++i) {
    times[0].push_back(milliseconds(ours));
    times[1].push_back(milliseconds(theirs));
  }
  std::printf("%s, 1 GiB, median of %d: pipeline %.4f ms, memcpy %.4f ms, %.1f %% of its speed\n",
              tdm::current_device().name.c_str(), repeats, median(times[0]), median(times[1]),
              100 * median(times[1]) / median(times[0]));
  return status;
}
