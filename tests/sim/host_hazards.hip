// Faults of the host program: between its streams, its copies and its own reads and writes.
#include "tests/sim/hazards.hpp"

namespace {

using namespace tdm;

constexpr std::size_t row_bytes = 32 * sizeof(int);

TDM_KERNEL void fill_row(int* to) { to[lane_id()] = 1; }
TDM_KERNEL void copy_row(int* to, const int* from) { to[lane_id()] = from[lane_id()]; }

/// Two streams that nothing orders, some rows of device memory, and two rows of pinned memory.
struct host_setup {
  host_setup() {
    for (hipStream_t& each : streams)
      check(hipStreamCreateWithFlags(&each, hipStreamNonBlocking), "a stream");
    check(hipHostMalloc(reinterpret_cast<void**>(&pinned), 2 * row_bytes, 0), "pinned memory");
    std::fill_n(pinned, 64, 0);
  }

  [[nodiscard]] int* row(int index) const { return memory.data() + 32 * index; }
  void fill(int stream, int* to) const { fill_row<<<1, 32, 0, streams[stream]>>>(to); }
  void copy(int stream, void* to, const void* from) const {
    check(hipMemcpyAsync(to, from, row_bytes, hipMemcpyDefault, streams[stream]), "a copy");
  }
  void wait(int stream) const { check(hipStreamSynchronize(streams[stream]), "a wait"); }
  /// The second stream waits for what the first has been given so far.
  void order() const {
    hipEvent_t event = nullptr;
    check(hipEventCreate(&event), "an event");
    check(hipEventRecord(event, streams[0]), "an event");
    check(hipStreamWaitEvent(streams[1], event, 0), "an event");
    check(hipEventDestroy(event), "an event");
  }

  device_array<int> memory{std::vector<int>(std::size_t{32} * memory_rows)};
  hipStream_t streams[2] = {};
  int* pinned = nullptr;
};

void copied_while_written(bool mended) {
  const host_setup host;
  host.fill(0, host.row(0));
  if (mended) host.order();
  host.copy(1, host.row(1), host.row(0));
}

void cleared_while_written(bool mended) {
  const host_setup host;
  check(hipMemsetAsync(host.row(0), 0, row_bytes, host.streams[0]), "a fill");
  if (mended) host.order();
  host.fill(1, host.row(0));
}

void many_launches_between(bool mended) {
  const host_setup host;
  host.fill(0, host.row(0));
  if (mended) host.order();
  for (int i = 1; i < 10; ++i) host.fill(0, host.row(i));
  host.fill(1, host.row(0));
}

/// The later readers must not push the first one out of the checker's memory.
void many_readers_between(bool mended) {
  const host_setup host;
  copy_row<<<1, 32, 0, host.streams[0]>>>(host.row(1), host.row(0));
  if (mended) host.order();
  for (int i = 2; i < 20; ++i) copy_row<<<1, 32, 0, host.streams[1]>>>(host.row(i), host.row(0));
  host.fill(1, host.row(0));
}

int read(const int* from) { return *static_cast<const volatile int*>(from); }

void read_before_the_copy_ends(bool mended) {
  const host_setup host;
  host.copy(0, host.pinned, host.row(0));
  host.wait(mended ? 0 : 1);
  read(host.pinned);
}

/// The mended program reads the neighbouring row, on the same page.
void read_before_the_kernel_ends(bool mended) {
  const host_setup host;
  host.fill(0, host.pinned);
  read(host.pinned + (mended ? 32 : 31));
}

void source_reused_early(bool mended) {
  const host_setup host;
  host.copy(0, host.row(0), host.pinned);
  read(host.pinned);
  if (mended) host.wait(0);
  *static_cast<volatile int*>(host.pinned) = 1;
}

/// The next allocation must not take the place of the freed one, and so hide the fault.
void written_after_free(bool mended) {
  int* first = nullptr;
  check(hipMalloc(&first, row_bytes), "memory");
  check(hipFree(first), "freeing");
  const device_array<int> second(32);
  fill_row<<<1, 32>>>(mended ? second.data() : first);
}

void copy_past_the_end(bool mended) {
  const host_setup host;
  host.copy(0, host.row(memory_rows - 1) + (mended ? 0 : 1), host.row(0));
}

}  // namespace

hazard_list host_hazards() {
  return {{"concurrent-launches.copy", copied_while_written},
          {"concurrent-launches.fill", cleared_while_written},
          {"concurrent-launches.far-apart", many_launches_between},
          {"concurrent-launches.many-readers", many_readers_between},
          {"unsynchronised-host-access", read_before_the_copy_ends},
          {"unsynchronised-host-access.kernel", read_before_the_kernel_ends},
          {"unsynchronised-host-access.source", source_reused_early},
          {"use-after-free", written_after_free},
          {"bad-call", copy_past_the_end}};
}
