// Timing GEMMs on a real GPU, with cold weights and checked results.
#pragma once

#include <optional>

#include "backends/backend.hpp"
#include "backends/peer.hpp"

namespace tdm::harness {

struct listed_shape {
  std::string set;  ///< The file's own label, if it has that column.
  gemm::problem problem;
};

/// A CSV with columns M, N and K. The rest of each problem is that of `pattern`.
std::vector<listed_shape> read_shapes(const std::string& path, const gemm::problem& pattern);

/// Throws unless the device is real and every shape can be timed.
void require_timing(const backends::backend& device, const std::vector<listed_shape>& shapes);

/// Random operands for one problem. Launches take turns over copies of the weights that fill
/// 256 MB, or over 400 copies if that is less, so that they come from memory and not from L2.
class timing_rig {
 public:
  timing_rig(backends::backend& device, const gemm::problem& what);

  backends::launcher ours(const gemm::plan& chosen);
  backends::launcher theirs(const backends::peer_gemm& gemm);

  /// Runs it once, and compares a spread of elements with the float64 product. All must be finite.
  bool is_correct(const backends::launcher& candidate, const gemm::plan& chosen);

  /// Median microseconds of each.
  std::vector<double> time(const std::vector<backends::launcher>& rivals, int replays);

 private:
  [[nodiscard]] const void* weights(int launch) const;

  backends::backend& device_;
  gemm::problem problem_;
  std::vector<float> a_values_, b_values_;
  std::size_t b_pitch_;
  int copies_;
  std::shared_ptr<void> memory_;
  char *a_, *b_, *c_;
};

struct benchmark_row {
  gemm::plan chosen;
  double microseconds = 0;
  double invariant_microseconds = 0;
  std::optional<double> peer_microseconds;
  std::optional<double> best_suggested_microseconds;  ///< Of cuBLASLt's.
  bool correct = true;
};

benchmark_row benchmark(backends::backend& device, const gemm::plan& chosen, bool with_cublas);

struct tuning_result {
  gemm::plan candidate;
  double microseconds = 0;
  bool correct = true;
};

/// Measures up to `most` of the planner's candidates. The fastest correct one comes first.
std::vector<tuning_result> tune(backends::backend& device, const gemm::problem& what,
                                const gemm::options& how, int most);

}  // namespace tdm::harness
