// Times the first example's copy of 1 GiB beside the runtime's own, on a real GPU.
#include <algorithm>

#include "examples/01_copy.hpp"
#include "examples/example.hpp"

namespace {

template <class Work>
float milliseconds(Work work) {
  TDM_RUNTIME(Event_t) marks[2];
  for (auto& mark : marks) tdm::check(TDM_RUNTIME(EventCreate)(&mark), "making an event");
  work();  // Keeps the GPU busy while the timed one is submitted.
  tdm::check(TDM_RUNTIME(EventRecord)(marks[0], nullptr), "recording an event");
  work();
  tdm::check(TDM_RUNTIME(EventRecord)(marks[1], nullptr), "recording an event");
  tdm::synchronize();
  float elapsed = 0;
  tdm::check(TDM_RUNTIME(EventElapsedTime)(&elapsed, marks[0], marks[1]), "reading an event");
  for (auto& mark : marks) tdm::check(TDM_RUNTIME(EventDestroy)(mark), "freeing an event");
  return elapsed;
}

}  // namespace

int example() {
  if (tdm::current_device().name == "tdm simulator")
    throw tdm::invalid_argument("timing needs a real GPU");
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
  for (auto& each : times) std::ranges::sort(each);
  std::printf("%s, 1 GiB, median of %d: pipeline %.4f ms, memcpy %.4f ms, %.1f %% of its speed\n",
              tdm::current_device().name.c_str(), repeats, times[0][repeats / 2],
              times[1][repeats / 2], 100 * times[1][repeats / 2] / times[0][repeats / 2]);
  return status;
}
