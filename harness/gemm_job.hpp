// One GEMM from floats on the host to a checked result.
#pragma once

#include "backends/backend.hpp"
#include "harness/reference.hpp"
#include "io/array.hpp"

namespace tdm::harness {

/// Of each of A, B and C, which the host holds as floats.
inline constexpr std::int64_t max_host_elements = std::int64_t{1} << 30;

struct gemm_inputs {
  std::vector<float> a, b, bias;
};

/// `pattern`, with the sizes in "MxNxK".
gemm::problem parse_shape(std::string_view text, gemm::problem pattern);
/// Throws if the host could not hold the matrices.
void check_host_size(const gemm::problem& what);

gemm_inputs random_inputs(const gemm::problem& what, std::uint64_t seed, bool integers);

/// Sets the sizes of `what` from the files. A and B are matrices, or batches of them.
gemm_inputs read_inputs(const std::string& a, const std::string& b, const std::string& bias,
                        gemm::problem& what);

struct gemm_outcome {
  io::array c;
  error_summary error;
};

/// Converts the inputs to the plan's format, runs it, and compares with the float64 product of the
/// converted values.
gemm_outcome run_gemm(backends::backend& device, const gemm::plan& chosen, gemm_inputs inputs,
                      gemm::rounding rounding = {});

}  // namespace tdm::harness
