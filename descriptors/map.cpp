// Draws each row of a tile twice: where it lies in global memory, and where in LDS.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "descriptors/check.hpp"
#include "io/xml.hpp"

namespace tdm::descriptors {
namespace {

constexpr std::size_t max_rows = 128;
constexpr double row_height = 16;
constexpr double top = 96;
constexpr double bar_width = 300;
constexpr double global_left = 150;
constexpr double lds_left = 640;

using tile_row = std::vector<byte_run>;

std::vector<tile_row> first_rows(const descriptor_fields& f, direction way) {
  std::vector<tile_row> rows;
  std::uint64_t done = 0;
  for_each_run(f, way, [&](const byte_run& run) {
    const std::size_t row = done / (f.tile_dims[0] * f.element_bytes);
    done += run.bytes;
    if (row >= max_rows) return;
    rows.resize(row + 1);
    rows[row].push_back(run);
  });
  return rows;
}

std::string label(double x, double y, const std::string& text, const char* anchor = "start",
                  const char* weight = "normal") {
  return fmt::format("<text x=\"{}\" y=\"{}\" text-anchor=\"{}\" font-weight=\"{}\">{}</text>\n", x,
                     y, anchor, weight, io::xml_text(text));
}

std::string bar(double x, double y, double width, const std::string& fill,
                const std::string& tip = {}) {
  return fmt::format(
      "<rect x=\"{:.2f}\" y=\"{}\" width=\"{:.2f}\" height=\"{}\" "
      "fill=\"{}\"><title>{}</title></rect>\n",
      x, y, std::max(width, 0.5), row_height - 3, fill, tip);
}

constexpr const char* untouched = "#eeeeee";
constexpr const char* outside = "#777777";

std::string draw_row(const descriptor_fields& f, const tile_row& row, std::size_t number,
                     double global_scale, double lds_scale) {
  constexpr const char* colours[] = {"#0072b2", "#e69f00", "#009e73",
                                     "#cc79a7", "#56b4e9", "#d55e00"};
  const double y = top + row_height * static_cast<double>(number);
  const byte_run& first = row.front();
  std::string svg =
      label(global_left - 8, y + 10, fmt::format("+{}", first.global_addr - f.global_addr), "end") +
      label(lds_left - 8, y + 10, std::to_string(first.lds_addr), "end") +
      bar(global_left, y, bar_width, untouched) + bar(lds_left, y, bar_width, untouched) +
      label((global_left + bar_width + lds_left) / 2 - 30, y + 10, fmt::format("row {}", number),
            "middle");
  for (const byte_run& run : row) {
    const std::string fill = run.in_bounds ? colours[number % std::size(colours)] : outside;
    const std::string tip =
        fmt::format("{} bytes: global {:#x}, LDS {}", run.bytes, run.global_addr, run.lds_addr);
    const auto bytes = static_cast<double>(run.bytes);
    if (run.in_bounds)
      svg +=
          bar(global_left + static_cast<double>(run.global_addr - first.global_addr) * global_scale,
              y, bytes * global_scale, fill, tip);
    svg += bar(lds_left + static_cast<double>(run.lds_addr - first.lds_addr) * lds_scale, y,
               bytes * lds_scale, fill, tip);
  }
  return svg;
}

}  // namespace

std::string descriptor_map(const descriptor_fields& f, direction way, const std::string& title) {
  const std::uint64_t bytes =
      f.valid ? detail::saturating_multiply(tile_bytes(f), detail::pass_count(f)) : 0;
  detail::require_range("the size of the transfer to draw", bytes, 0, limits::gfx1250_lds_bytes);
  const std::vector<tile_row> rows = first_rows(f, way);
  const std::uint64_t row_bytes = std::max<std::uint64_t>(f.tile_dims[0] * f.element_bytes, 1);
  const std::uint64_t global_span =
      std::clamp(f.strides.empty() ? 0 : f.strides[0] * f.element_bytes, row_bytes, 4 * row_bytes);
  const bool loads = way == direction::load;
  std::uint64_t lds_span = detail::with_gaps(f, way, row_bytes);
  for (const tile_row& row : rows)
    lds_span = std::max(lds_span, row.back().lds_addr + row.back().bytes - row.front().lds_addr);

  std::string body =
      label(16, 24, title, "start", "bold") +
      label(16, 44,
            fmt::format("{} of {} bytes: tile {} of {}-byte elements, {} in bounds, contiguous "
                        "dimension first",
                        loads ? "Load" : "Store", bytes, fmt::join(f.tile_dims, " x "),
                        f.element_bytes, fmt::join(f.tensor_dims, " x "))) +
      label(global_left, top - 12, fmt::format("Global, from {:#x}", f.global_addr), "start",
            "bold") +
      label(lds_left, top - 12, "LDS", "start", "bold");
  for (std::size_t i = 0; i < rows.size(); ++i) {
    body += draw_row(f, rows[i], i, bar_width / static_cast<double>(global_span),
                     bar_width / static_cast<double>(lds_span));
  }
  const double y = top + row_height * static_cast<double>(rows.size()) + 12;
  if (bytes / row_bytes > rows.size())
    body +=
        label(lds_left, y + 10, fmt::format("and {} more rows", bytes / row_bytes - rows.size()));
  if (rows.empty()) body += label(lds_left, y + 10, "This descriptor moves nothing.");
  body += bar(16, y, 20, outside) +
          label(42, y + 10, loads ? "out of bounds: zeros" : "out of bounds: not stored") +
          bar(250, y, 20, untouched) + label(276, y + 10, "not touched");
  return fmt::format(
      "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"960\" height=\"{0}\" "
      "font-family=\"monospace\" font-size=\"12\">\n"
      "<rect width=\"960\" height=\"{0}\" fill=\"white\"/>\n{1}</svg>\n",
      y + 30, body);
}

}  // namespace tdm::descriptors
