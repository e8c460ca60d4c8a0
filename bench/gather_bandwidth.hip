// How fast a ring reads shuffled rows, beside the same ring on rows that are in order.
#include "pipeline/pipeline.hpp"
#include "tdm/tdm.hpp"

#include <numeric>
#include <random>

#include "bench/timing.hpp"

namespace {

namespace pipeline = tdm::pipeline;

constexpr int height = 1 << 16;
constexpr int width = 2048;  // Of 4 bytes: 512 MiB in all.

/// A workgroup reads whole rows, a tile at a time, as a GEMM reads A.
template <class View>
struct read_rows {
  using ring = pipeline::ring<pipeline::operands<View>, pipeline::stages<6>, pipeline::waves<2>,
                              pipeline::producer_waves<1>>;
  using storage = typename ring::storage;
  static constexpr int waves = ring::waves;
  static constexpr int rows = View::buffer::rows;

  TDM_DEVICE View window(int first) const {
    if constexpr (View::gathers) {
      return {in, tdm::index_list{order, height}, {first, 0}};
    } else {
      return View{in, {first, 0}};
    }
  }

  TDM_DEVICE void operator()(storage& lds, tdm::grid_place place) const {
    ring pipe{lds, window(rows * place.index).template along<1>()};
    int sum = 0;
    pipe.run(width / View::buffer::columns, [&](const auto& tile) { sum += tile(rows - 1, 1); });
    if (tdm::thread_id() == 0) sums[place.index] = sum;
  }

  typename View::argument in;
  const int* order;
  int* sums;
};

template <class View>
double gigabytes_a_second(const int* data, const int* order) {
  const tdm::device_array<int> sums(height / View::buffer::rows);
  const read_rows<View> kernel{View::bind({data, {height, width}}), order, sums.data()};
  std::vector<float> times(15);
  for (float& time : times)
    time = milliseconds([&] { tdm::launch(kernel, {static_cast<int>(sums.size())}); });
  if (sums.to_host() != std::vector(sums.size(), width / View::buffer::columns))
    throw tdm::error("the sums are wrong");
  return 4e-6 * height * width / median(times);
}

template <int Rows, int Columns, class... Tags>
void compare(const int* data, const int* order) {
  using tile = tdm::tile<Rows, Columns>;
  std::printf("%d,%d,%d,%.0f,%.0f\n", Rows, 4 * Columns, int{sizeof...(Tags)},
              gigabytes_a_second<tdm::window<int, tile, Tags...>>(data, order),
              gigabytes_a_second<tdm::window<int, tile, tdm::gather<32>, Tags...>>(data, order));
}

}  // namespace

int main() try {
  require_real_gpu();
  std::vector<int> shuffled(height);
  std::iota(shuffled.begin(), shuffled.end(), 0);
  std::ranges::shuffle(shuffled, std::mt19937(0));
  const tdm::device_array order(shuffled);
  const tdm::device_array data(std::vector(std::size_t{height} * width, 1));
  std::printf("rows,row_bytes,padding_auto,dense_gb_s,gathered_gb_s\n");
  compare<128, 16, tdm::padding_auto>(data.data(), order.data());
  compare<128, 32, tdm::padding_auto>(data.data(), order.data());
  compare<32, 128, tdm::padding_auto>(data.data(), order.data());
  compare<32, 128>(data.data(), order.data());
  compare<16, 256>(data.data(), order.data());
} catch (const std::exception& problem) {
  std::fprintf(stderr, "%s\n", problem.what());
  return 2;
}
