// Runs the copy on a matrix that does not fill its last tiles. The windows clamp at the edges.
#include "01_copy.hpp"

#include "example.hpp"

int example() {
  constexpr int rows = 150;
  constexpr int columns = 200;
  const std::vector<float> values = numbers(rows * columns);
  const tdm::device_array<float> in(values);
  const tdm::device_array<float> out(values.size());
  tdm::launch(copy, {.grid = 2, .waves = ring::waves, .lds_bytes = sizeof(ring::storage)},
              view::bind({in.data(), {rows, columns}}), view::bind({out.data(), {rows, columns}}),
              5);
  return verify(out.to_host(), [&](int i) { return values[i]; });
}
