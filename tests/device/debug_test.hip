// Printing in kernels. tests/sim/value_hazards.hip has the assertions, which end a process.
#include <gtest/gtest.h>

#include <array>

#include "tdm/debug.hpp"

namespace {

using namespace tdm;

std::string printed_by(void (*kernel)(int), int value) {
  testing::internal::CaptureStdout();
  launch(kernel, {.lds_bytes = 4096}, value);
  synchronize();
  return testing::internal::GetCapturedStdout();
}

TDM_KERNEL void print_values(int value) {
  TDM_ASSERT(value == -7, "it is %d", value);
  if (lane_id() == 3) {
    debug::printf("%d %5u|%-4x|%lld %c %s %.2f %g 100%%\n", value, lane_id(), 255,
                  value * (1LL << 40), 'x', "text", 0.125 * value, convert<bf16>(1.5F));
    debug::printf("done\n");
  }
}

TEST(Debug, PrintfTakesWhatCDoesAndElements) {
  EXPECT_EQ(printed_by(print_values, -7),
            "-7     3|ff  |-7696581394432 x text -0.88 1.5 100%\ndone\n");
}

TDM_KERNEL void print_matrices(int step) {
  const auto f = generate<fragment<bf16, 16, 16>>([&](int row, int column) {
    return convert<bf16>(0.5F * static_cast<float>(step * row - column));
  });
  auto& buffer = shared<tile_buffer<bf16, tile<16, 16>, padding_auto>>();
  store(buffer, f);
  fence_lds();
  debug::print("fragment", f);
  debug::print("buffer", buffer);
  debug::print("view", transposed(subtile<2, 8>(buffer, 1, 1)));
  debug::print("column", row_max(convert<int>(convert<float>(f) * 2)));
}

template <class Element>
std::string matrix_text(const std::string& name, int rows, int columns, Element element) {
  std::string text = name + ": " + std::to_string(rows) + " x " + std::to_string(columns) +
                     ", in workgroup (0,0,0) wave 0\n";
  std::array<char, 32> cell{};
  for (int row = 0; row < rows; ++row, text += '\n') {
    text.append(cell.data(), std::snprintf(cell.data(), cell.size(), "%4d:", row));
    for (int column = 0; column < columns; ++column)
      text.append(cell.data(),
                  std::snprintf(cell.data(), cell.size(), " %10g", element(row, column)));
  }
  return text;
}

TEST(Debug, FragmentsAndTilesPrintAsMatrices) {
  const auto value = [](int row, int column) { return 0.5 * (16 * row - column); };
  EXPECT_EQ(printed_by(print_matrices, 16),
            matrix_text("fragment", 16, 16, value) + matrix_text("buffer", 16, 16, value) +
                matrix_text("view", 8, 2,
                            [&](int row, int column) { return value(2 + column, 8 + row); }) +
                matrix_text("column", 16, 1, [](int row, int /*column*/) { return 16.0 * row; }));
}

}  // namespace
