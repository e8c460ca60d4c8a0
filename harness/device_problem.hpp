// The operands of one GEMM in a device's memory.
#pragma once

#include "backends/backend.hpp"
#include "harness/reference.hpp"

namespace tdm::harness {

/// B's 16-bit elements in the order of the problem's layout. `spare` holds them if that needs a
/// copy.
const bytes& laid_out(const stored_operand& b, const gemm::problem& p, bytes& spare);

class device_problem {
 public:
  /// Converts the values to the problem's format and uploads them. Throws `invalid_argument` if one
  /// is beyond the format's range.
  device_problem(backends::backend& device, const gemm::problem& what, const gemm_values& values,
                 gemm::rounding rounding = {});
  device_problem(const device_problem&) = delete;
  device_problem& operator=(const device_problem&) = delete;

  /// Runs a plan for the problem, and returns C. An element that was not written is NaN.
  [[nodiscard]] std::vector<float> run(const gemm::plan& chosen) const;

  const stored_operand a, b;
  /// The values that the kernel sees.
  gemm_values seen;
  conversion_cost residual_cost;

 private:
  backends::backend& device_;
  std::vector<std::shared_ptr<void>> memory_;
  gemm::arguments arguments_;
  std::size_t c_bytes_;
};

}  // namespace tdm::harness
