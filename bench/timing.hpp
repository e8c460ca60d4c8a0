// How the benchmarks in this folder take a time.
#pragma once

#include "tdm/runtime.hpp"

#include <algorithm>

inline void require_real_gpu() {
  if (tdm::current_device().name == "tdm simulator")
    throw tdm::invalid_argument("timing needs a real GPU");
}

/// The time on the GPU of what `work` queues on the stream.
template <class Work>
float milliseconds(Work work, tdm::stream_t stream = nullptr) {
  TDM_RUNTIME(Event_t) marks[2];
  for (auto& mark : marks) tdm::check(TDM_RUNTIME(EventCreate)(&mark), "making an event");
  work();  // Keeps the GPU busy while the timed one is submitted.
  tdm::check(TDM_RUNTIME(EventRecord)(marks[0], stream), "recording an event");
  work();
  tdm::check(TDM_RUNTIME(EventRecord)(marks[1], stream), "recording an event");
  tdm::synchronize();
  float elapsed = 0;
  tdm::check(TDM_RUNTIME(EventElapsedTime)(&elapsed, marks[0], marks[1]), "reading an event");
  for (auto& mark : marks) tdm::check(TDM_RUNTIME(EventDestroy)(mark), "freeing an event");
  return elapsed;
}

inline float median(std::vector<float> times) {
  std::ranges::sort(times);
  return times[times.size() / 2];
}
