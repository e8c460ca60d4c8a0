#include <cmath>

#include "cli/shared.hpp"
#include "harness/measure.hpp"
#include "io/table.hpp"

namespace tdm::cli {
namespace {

io::json rounded(std::optional<double> value) {
  return value ? io::json(std::round(*value * 1000) / 1000) : io::json();
}

io::json to_row(const std::string& set, const harness::benchmark_row& row,
                const std::string& device) {
  const gemm::problem& p = row.chosen.problem;
  const auto& peer = row.peer_microseconds;
  return {{"M", p.m},
          {"N", p.n},
          {"K", p.k},
          {"us", rounded(row.microseconds)},
          {"peer_us", rounded(peer)},
          {"speedup", rounded(peer ? std::optional(*peer / row.microseconds) : std::nullopt)},
          {"cublaslt_best_us", rounded(row.best_suggested_microseconds)},
          {"batch_invariant_us", rounded(row.invariant_microseconds)},
          {"kernel", row.chosen.kernel_name()},
          {"split_k", row.chosen.splits},
          {"correct", row.correct},
          {"set", set},
          {"device", device}};
}

std::string to_csv(const io::json& rows) {
  std::vector<std::string> cells;
  for (const auto& [name, value] : rows[0].items()) cells.push_back(name);
  std::string text = fmt::format("{}\n", fmt::join(cells, ","));
  for (const io::json& row : rows) {
    cells.clear();
    for (const io::json& cell : row)
      cells.push_back(cell.is_string() ? io::csv_cell(cell.get<std::string>())
                      : cell.is_null() ? ""
                                       : cell.dump());
    text += fmt::format("{}\n", fmt::join(cells, ","));
  }
  return text;
}

void print_means(const io::json& rows) {
  std::map<std::string, std::vector<double>> by_set;
  for (const io::json& row : rows) {
    if (!row["speedup"].is_null()) by_set[row["set"]].push_back(row["speedup"]);
  }
  for (const auto& [set, speedups] : by_set) {
    double logs = 0;
    for (const double each : speedups) logs += std::log(each);
    fmt::print(
        stderr, "{}: {} shapes; cuBLAS time over ours: geometric mean {:.3f}, lowest {:.3f}\n",
        set.empty() ? "all" : io::quoted(set), speedups.size(),
        std::exp(logs / static_cast<double>(speedups.size())), *std::ranges::min_element(speedups));
  }
}

}  // namespace

int run_bench(const bench_flags& flags, bool json) {
  const gemm::data_type input_type =
      flags.format == "f16" ? gemm::data_type::f16 : gemm::data_type::bf16;
  const gemm::problem pattern = pattern_of(flags, input_type);
  const std::vector<harness::listed_shape> shapes = harness::read_shapes(flags.shapes, pattern);
  io::require_writable(flags.out);
  const gemm::tuning_table table = table_of(flags);
  backends::backend& device = device_of(flags);
  harness::require_timing(device, shapes);
  if (!flags.peer.empty() &&
      (device.model().chip != target::hopper || pattern.output != input_type)) {
    throw invalid_argument("--peer cublas needs an NVIDIA GPU, and the same type in and out");
  }
  io::json rows = io::json::array();
  bool correct = true;
  for (const auto& [set, what] : shapes) {
    const harness::benchmark_row row = harness::benchmark(
        device, table.make_plan(what, device.model(), options_of(flags)), !flags.peer.empty());
    rows.push_back(to_row(set, row, device.name()));
    correct = correct && row.correct;
    fmt::print(stderr, "[{}/{}] {}x{}x{}: {:.2f} us{}\n", rows.size(), shapes.size(), what.m,
               what.n, what.k, row.microseconds, row.correct ? "" : ", WRONG");
  }
  if (!json || flags.out != "-") io::write_file(flags.out, to_csv(rows));
  if (json) print(rows);
  print_means(rows);
  return correct ? fine : check_failed;
}

}  // namespace tdm::cli
