// Fits the constants of Hopper's three cost models to what time_plans measured. It needs no GPU.
//
// Usage: fit_constants TIMES.csv FOLDER. It writes one fitted_*.inc for each model there. Standard
// output gets the times and features of the bf16 plans under the new constants, for
// fit_correction.py.
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <filesystem>
#include <numeric>

#include "gemm/api/kernel_sources.hpp"
#include "gemm/io/output.hpp"
#include "gemm/io/table.hpp"
#include "gemm/plan/cost_narrow.hpp"
#include "gemm/plan/cost_prefill.hpp"
#include "gemm/plan/hopper_constants.hpp"
#include "tools/harness/gemm_job.hpp"

namespace {

using namespace tdm;
using gemm::detail::hopper_constants;
using gemm::detail::hopper_model_kind;
using gemm::detail::narrow_constants;
using gemm::detail::prefill_constants;

/// The fit moves the constants' logarithms, which keeps each of them positive.
using point = std::vector<double>;
using for_each_overlap = std::array<double, 3>;

template <class Constants>
using values_of = std::array<double, sizeof(Constants) / sizeof(double)>;

template <class Constants>
Constants constants_at(const point& logarithms) {
  values_of<Constants> values{};
  std::ranges::transform(logarithms, values.begin(), [](double each) { return std::exp(each); });
  return std::bit_cast<Constants>(values);
}

for_each_overlap costs_of(const gemm::plan& p, const hopper_constants& constants) {
  return costs_on_hopper(p, constants);
}

for_each_overlap costs_of(const gemm::plan& p, const narrow_constants& constants) {
  return narrow_costs(p, constants);
}

for_each_overlap costs_of(const gemm::plan& p, const prefill_constants& constants) {
  return prefill_costs(p, constants);
}

struct timed_plan {
  gemm::plan plan;
  for_each_overlap microseconds;
  for_each_overlap importance{};
};
using timed_problem = std::vector<timed_plan>;

/// The times that one of the models is fitted to.
std::vector<timed_problem> read_times(const std::string& path, hopper_model_kind model) {
  constexpr gemm::device_model h200{target::hopper, 132};
  std::vector<timed_problem> problems;
  std::vector<gemm::plan> candidates;
  io::table::read(path, {"format", "kernel"}).for_each([&](const io::table::row& row) {
    const auto size = [&](const char* name) { return row.integer(name, 1, gemm::max_extent); };
    const gemm::problem what = harness::in_fastest_layout(
        {size("m"), size("n"), size("k"), 1, gemm::format_named(row.word("format"))}, h200);
    if (candidates.empty() || candidates[0].problem != what) {
      candidates = gemm::candidate_plans(what, h200);
      problems.emplace_back();
    }
    const std::pair wanted(row.word("kernel"), static_cast<int>(size("split_k")));
    const auto found = std::ranges::find_if(candidates, [&](const gemm::plan& each) {
      return each.splits == wanted.second && each.kernel_name() == wanted.first;
    });
    // A plan that the planner no longer has says nothing about those that it has.
    if (found == candidates.end() || gemm::detail::model_for(*found) != model) return;
    // Rows that TMA cannot address ran in the stand-in tile, whichever the plan names.
    const bool is_moved = gemm::detail::expects_unaligned_rows(what);
    problems.back().push_back(
        {is_moved ? gemm::detail::stand_in_for(*found, false) : *found,
         {row.real("none_us"), row.real("launch_us"), row.real("weights_us")}});
  });
  std::erase_if(problems, [](const timed_problem& each) { return each.empty(); });
  // It matters most to rank the fast plans well, and each problem counts the same.
  for (timed_problem& plans : problems) {
    for (std::size_t mode = 0; mode < 3; ++mode) {
      const auto time_of = [&](const timed_plan& each) { return each.microseconds[mode]; };
      const double best = time_of(std::ranges::min(plans, {}, time_of));
      double total = 0;
      for (timed_plan& each : plans)
        total += each.importance[mode] = std::pow(best / time_of(each), 6);
      for (timed_plan& each : plans) each.importance[mode] /= total;
    }
  }
  return problems;
}

/// The sum of the squares of these is what the fit lowers.
template <class Constants>
std::vector<double> residuals_at(const point& where, const point& guess,
                                 const std::vector<timed_problem>& problems) {
  // An error that all plans of a problem share changes no choice, so most of it is forgiven. The
  // narrow model's costs are also compared with those of the tiles for prefill, so it is forgiven
  // less.
  constexpr double forgiven = std::is_same_v<Constants, narrow_constants> ? 0.6 : 0.85;
  // Beyond this, an error counts by its size and not by its square.
  constexpr double usual_error = 0.04;
  // This keeps a constant on which the times hardly depend near its first guess.
  constexpr double pull_of_guess = 0.05;
  const auto constants = constants_at<Constants>(where);
  std::vector<double> residuals;
  for (const timed_problem& plans : problems) {
    std::vector<for_each_overlap> errors;
    for_each_overlap shared{};
    for (const timed_plan& each : plans) {
      for_each_overlap& own = errors.emplace_back(costs_of(each.plan, constants));
      for (std::size_t mode = 0; mode < 3; ++mode) {
        own[mode] = std::log(own[mode] / each.microseconds[mode]);
        shared[mode] += each.importance[mode] * own[mode];
      }
    }
    for (std::size_t i = 0; i < 3 * plans.size(); ++i) {
      const double error = errors[i / 3][i % 3] - forgiven * shared[i % 3];
      residuals.push_back(
          error * std::sqrt(plans[i / 3].importance[i % 3] / (1 + std::abs(error) / usual_error)));
    }
  }
  for (std::size_t i = 0; i < where.size(); ++i)
    residuals.push_back(pull_of_guess * (where[i] - guess[i]));
  return residuals;
}

double dot(const std::vector<double>& a, const std::vector<double>& b) {
  return std::transform_reduce(a.begin(), a.end(), b.begin(), 0.0);
}

/// Gauss-Jordan elimination. The matrix is positive definite, so it needs no pivoting.
point solved(std::vector<point> matrix, point right) {
  const std::size_t unknowns = right.size();
  for (std::size_t i = 0; i < unknowns; ++i) {
    for (std::size_t row = 0; row < unknowns; ++row) {
      const double factor = row == i ? 0 : matrix[row][i] / matrix[i][i];
      for (std::size_t j = 0; j < unknowns; ++j) matrix[row][j] -= factor * matrix[i][j];
      right[row] -= factor * right[i];
    }
  }
  for (std::size_t i = 0; i < unknowns; ++i) right[i] /= matrix[i][i];
  return right;
}

/// The Levenberg-Marquardt method, with derivatives from differences.
template <class Constants>
point fit(const std::vector<timed_problem>& problems) {
  constexpr int steps = 12;
  constexpr double nudge = 1e-3;
  point guess;
  for (const double each : std::bit_cast<values_of<Constants>>(Constants{}))
    guess.push_back(std::log(each));
  const std::size_t unknowns = guess.size();
  point where = guess;
  std::vector<double> residuals = residuals_at<Constants>(where, guess, problems);
  double damping = 0.1;
  for (int step = 0; step < steps; ++step) {
    std::vector<std::vector<double>> slopes;
    std::vector<point> curvature(unknowns, point(unknowns));
    point gradient(unknowns);
    for (std::size_t i = 0; i < unknowns; ++i) {
      point nudged = where;
      nudged[i] += nudge;
      std::vector<double>& slope =
          slopes.emplace_back(residuals_at<Constants>(nudged, guess, problems));
      for (std::size_t n = 0; n < slope.size(); ++n) slope[n] = (slope[n] - residuals[n]) / nudge;
      gradient[i] = dot(slope, residuals);
      for (std::size_t j = 0; j <= i; ++j)
        curvature[i][j] = curvature[j][i] = dot(slope, slopes[j]);
    }
    for (int attempt = 0; attempt < 8; ++attempt, damping *= 4) {
      std::vector<point> damped = curvature;
      for (std::size_t i = 0; i < unknowns; ++i) damped[i][i] += damping;
      point next = solved(damped, gradient);
      for (std::size_t i = 0; i < unknowns; ++i) next[i] = where[i] - next[i];
      std::vector<double> there = residuals_at<Constants>(next, guess, problems);
      if (!(dot(there, there) < dot(residuals, residuals))) continue;
      where = next;
      residuals = std::move(there);
      damping /= 4;
      break;
    }
  }
  return where;
}

/// By how many percent the plan that costs least is slower than the fastest, as a geometric mean.
template <class Constants>
for_each_overlap regret(const std::vector<timed_problem>& problems, const Constants& constants) {
  for_each_overlap percent{};
  for (std::size_t mode = 0; mode < 3; ++mode) {
    const auto time_of = [&](const timed_plan& each) { return each.microseconds[mode]; };
    const auto cost_of = [&](const timed_plan& each) {
      return costs_of(each.plan, constants)[mode];
    };
    double logarithms = 0;
    for (const timed_problem& plans : problems) {
      logarithms += std::log(time_of(std::ranges::min(plans, {}, cost_of)) /
                             time_of(std::ranges::min(plans, {}, time_of)));
    }
    percent[mode] = 100 * std::expm1(logarithms / static_cast<double>(problems.size()));
  }
  return percent;
}

/// Fits the constants, writes them to a file, and returns them as they are written.
template <class Constants>
Constants fit_into(const std::filesystem::path& file, const char* header,
                   const std::vector<timed_problem>& problems) {
  auto values =
      std::bit_cast<values_of<Constants>>(constants_at<Constants>(fit<Constants>(problems)));
  for (double& each : values) each = std::stod(fmt::format("{:.3g}", each));
  io::write_file(
      file, fmt::format("// Written by bench/fit_constants.cpp, in the order of {}.\n{}\n", header,
                        fmt::join(values, ",\n")));
  const auto constants = std::bit_cast<Constants>(values);
  fmt::print(stderr, "{}: on {} problems, the first choice is slower than the best by {:.1f} %\n",
             header, problems.size(), fmt::join(regret(problems, constants), ", "));
  return constants;
}

}  // namespace

int main(int count, char** arguments) try {
  if (count != 3) throw invalid_argument("usage: fit_constants TIMES.csv FOLDER");
  const std::filesystem::path folder = arguments[2];
  fit_into<prefill_constants>(folder / "fitted_prefill_constants.inc", "cost_prefill.hpp",
                              read_times(arguments[1], hopper_model_kind::prefill));
  fit_into<narrow_constants>(folder / "fitted_narrow_constants.inc", "cost_narrow.hpp",
                             read_times(arguments[1], hopper_model_kind::narrow));
  const std::vector<timed_problem> problems = read_times(arguments[1], hopper_model_kind::dense);
  const auto constants =
      fit_into<hopper_constants>(folder / "fitted_constants.inc", "hopper_constants.hpp", problems);
  for (std::size_t number = 0; number < problems.size(); ++number) {
    for (const timed_plan& each : problems[number]) {
      if (!gemm::detail::has_correction(each.plan.problem)) continue;
      const auto features = features_on_hopper(each.plan, constants);
      fmt::print("{},{},{}\n", number, fmt::join(each.microseconds, ","), fmt::join(features, ","));
    }
  }
} catch (const std::exception& error) {
  fmt::print(stderr, "fit_constants: {}\n", error.what());
  return 2;
}
