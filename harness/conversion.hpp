// Turns floats into the bytes that a GEMM reads, and measures what that costs.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "tdm/gemm/plan.hpp"
#include "tdm/gemm/quantise.hpp"

namespace tdm::harness {

using bytes = std::vector<std::uint8_t>;

/// Writes the K values of one row of A or of B as [N,K], counting rows through all batches.
/// Operands are passed like this so that a large one is never held as floats. Threads may share a
/// source.
using row_source = std::function<void(std::int64_t row, std::span<float> values)>;

bytes narrowed(std::span<const float> values, gemm::data_type type);
std::vector<float> widened(std::span<const std::uint8_t> stored, gemm::data_type type);

struct conversion_cost {
  double change_squares = 0;
  double given_squares = 0;
  std::int64_t flushed = 0;  ///< Values that were not zero, and now are.
  /// Finite values that are now NaN, because their block holds an infinity or a NaN.
  std::int64_t poisoned = 0;

  /// Counts more values. Throws `invalid_argument`, naming the operand and the format, if a finite
  /// value has become infinite.
  void add(std::span<const float> given, std::span<const float> converted, std::string_view operand,
           std::string_view format);

  /// The norm of the change over that of the given values.
  [[nodiscard]] double relative() const;
  [[nodiscard]] bool exact() const { return change_squares == 0 && poisoned == 0; }
};

/// A or B in the problem's format, with its rows one after another.
class stored_operand {
 public:
  /// Throws `invalid_argument` if a value is beyond the format's range.
  stored_operand(const row_source& given, const gemm::problem& p, bool is_a,
                 gemm::rounding rounding);

  /// The values that the kernel will see. It refers to this object.
  [[nodiscard]] row_source seen() const;

  /// 16-bit elements, or else empty. An A that the GEMM quantises has these and the quantised ones.
  bytes wide;
  bytes quantised;
  bytes scales;
  std::vector<float> factor;  ///< One value, or none.
  conversion_cost cost;

 private:
  void encode(std::int64_t row, std::span<float> values);
  void decode(std::int64_t row, std::span<float> values) const;

  gemm::data_type wide_type_;
  gemm::quantiser quantiser_;
};

}  // namespace tdm::harness
