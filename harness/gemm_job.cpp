#include "harness/gemm_job.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "harness/probe.hpp"
#include "io/file.hpp"

namespace tdm::harness {
namespace {

std::string in_words(const io::array& data) {
  return fmt::format("[{}]", fmt::join(data.shape, ", "));
}

/// The rows of an array, or with `transposed` its columns.
row_source rows_of(io::array data, bool transposed) {
  const std::int64_t width = data.shape.back();
  return [all = std::make_shared<const std::vector<float>>(std::move(data.values)), width,
          transposed](std::int64_t row, std::span<float> values) {
    const std::int64_t k = std::ssize(values);
    const std::int64_t first = transposed ? row / width * width * k + row % width : row * k;
    for (std::int64_t i = 0; i < k; ++i) values[i] = (*all)[first + i * (transposed ? width : 1)];
  };
}

std::vector<std::int64_t> shape_of_c(const gemm::problem& p) {
  if (p.batch > 1) return {p.batch, p.m, p.output_columns()};
  return {p.m, p.output_columns()};
}

}  // namespace

gemm::problem parse_shape(std::string_view text, gemm::problem pattern) {
  const std::string lower = io::lower_case(text);
  if (std::ranges::count(lower, 'x') != 2)
    throw invalid_argument("the shape is " + io::quoted(text) +
                           "; it must be MxNxK, such as 16x2112x7168");
  const std::size_t first = lower.find('x');
  const std::size_t second = lower.rfind('x');
  const auto size = [&](const char* name, std::size_t begin, std::size_t end) {
    return io::parse_integer(name, lower.substr(begin, end - begin), 1, gemm::max_extent);
  };
  pattern.m = size("M", 0, first);
  pattern.n = size("N", first + 1, second);
  pattern.k = size("K", second + 1, lower.size());
  return pattern;
}

void check_host_size(const gemm::problem& what) {
  detail::require_range("the batch", what.batch, 1, gemm::max_extent);
  for (const auto& [name, each] :
       {std::pair{"A", what.m * what.k}, {"B", what.n * what.k}, {"C", what.m * what.n}}) {
    if (each <= io::max_array_elements / what.batch) continue;
    throw invalid_argument(
        fmt::format("{} has {}{} elements; an array on the host may have at most 2^30 = {}", name,
                    what.batch > 1 ? fmt::format("{} batches of ", what.batch) : "", each,
                    io::max_array_elements));
  }
}

gemm_inputs random_inputs(const gemm::problem& what, std::uint64_t seed, bool integers) {
  check_host_size(what);
  return {{random_rows(2 * seed, integers), random_rows(2 * seed + 1, integers)}};
}

gemm_inputs read_inputs(const std::string& a, const std::string& b, const std::string& bias,
                        gemm::problem& what) {
  io::array left = io::read_array(a);
  io::array right = io::read_array(b);
  const std::string shapes = "A is " + in_words(left) + " and B is " + in_words(right);
  const bool kn = what.layout == gemm::input_layout::kn;
  const std::size_t rank = left.shape.size();
  if ((rank != 2 && rank != 3) || right.shape.size() != rank ||
      (rank == 3 && left.shape[0] != right.shape[0])) {
    throw invalid_argument(shapes + "; they must be [M, K] and " + (kn ? "[K, N]" : "[N, K]") +
                           ", or the same number of each");
  }
  const std::int64_t b_depth = right.shape[rank - (kn ? 2 : 1)];
  what.n = right.shape[rank - (kn ? 1 : 2)];
  if (left.shape.back() != b_depth) {
    throw invalid_argument(fmt::format("{}: K is {} in A and {} in B, which is read as {}{}",
                                       shapes, left.shape.back(), b_depth, kn ? "[K, N]" : "[N, K]",
                                       left.shape.back() != what.n ? ""
                                       : kn ? "; give --b-layout nk"
                                            : "; transpose B, or give --b-layout kn"));
  }
  what.batch = rank == 3 ? left.shape[0] : 1;
  what.m = left.shape[rank - 2];
  what.k = left.shape.back();
  io::array vector = bias.empty() ? io::array{} : io::read_array(bias);
  if (!bias.empty() && (std::ssize(vector.values) != what.n ||
                        (what.n > 1 && std::ranges::count(vector.shape, what.n) != 1))) {
    throw invalid_argument(
        fmt::format("the bias is {}; it must have N = {} values", in_words(vector), what.n));
  }
  gemm_inputs inputs{{}, left.rounding_squares, right.rounding_squares};
  inputs.values = {rows_of(std::move(left), false),
                   rows_of(std::move(right), kn),
                   {.bias = std::move(vector.values)}};
  return inputs;
}

std::vector<float> read_residual(const std::string& path, const gemm::problem& what) {
  io::array residual = io::read_array(path);
  const std::vector<std::int64_t> with_batch{what.batch, what.m, what.output_columns()};
  if (residual.shape != shape_of_c(what) && residual.shape != with_batch) {
    throw invalid_argument(fmt::format("the residual is {}; it must have C's shape, [{}]",
                                       in_words(residual), fmt::join(shape_of_c(what), ", ")));
  }
  return std::move(residual.values);
}

gemm_outcome run_gemm(backends::backend& device, const gemm::plan& chosen,
                      const gemm_inputs& inputs, gemm::rounding rounding) {
  const gemm::problem& p = chosen.problem;
  check_host_size(p);
  gemm_outcome outcome;
  {
    const device_problem operands(device, p, inputs.values, rounding);
    outcome.a_cost = operands.a.cost;
    outcome.a_cost.change_squares += inputs.a_rounding_squares;
    outcome.b_cost = operands.b.cost;
    outcome.b_cost.change_squares += inputs.b_rounding_squares;
    outcome.residual_cost = operands.residual_cost;
    outcome.c = {shape_of_c(p), operands.run(chosen)};
    outcome.error = compare_with_reference(chosen, operands.seen, outcome.c.values);
  }
  constexpr std::int64_t sample = 256;
  outcome.relative_to_given =
      outcome.inputs_are_exact()
          ? outcome.error.relative
          : compare_with_reference(chosen, inputs.values, outcome.c.values, sample * p.k).relative;
  if (outcome.error.wrong == 0 && !outcome.error.sees_one_term())
    outcome.probe_wrong = coverage_probe(device, p).wrong_elements(chosen);
  return outcome;
}

}  // namespace tdm::harness
