// The float64 product that results are checked against, and the conversions around it.
#pragma once

#include <span>
#include <vector>

#include "tdm/gemm/plan.hpp"

namespace tdm::harness {

std::vector<std::uint8_t> narrowed(std::span<const float> values, gemm::data_type type);
std::vector<float> widened(std::span<const std::uint8_t> bytes, gemm::data_type type);

/// Normal values, or whole numbers from -2 to 2. The same on every machine.
std::vector<float> random_values(std::size_t count, std::uint64_t seed, bool integers);

struct error_summary {
  double max_abs = 0;
  double relative = 0;  ///< Of the whole: the norm of the error over that of the reference.
  std::int64_t checked = 0;
  std::int64_t wrong = 0;  ///< Further off than f32 sums and the output's rounding explain.
};

/// Checks every element, or a spread of them if that would take over `budget` multiplications. `a`
/// and `b` hold the values that the kernel saw. `bias` is empty or has N.
error_summary compare_with_reference(const gemm::plan& chosen, std::span<const float> a,
                                     std::span<const float> b, std::span<const float> bias,
                                     std::span<const float> c,
                                     std::int64_t budget = std::int64_t{1} << 33);

}  // namespace tdm::harness
