// Tables of measured choices, as `tdm tune` writes them. docs/gemm.md gives the format.
#pragma once

#include "tdm/gemm/plan.hpp"

namespace tdm::gemm {

class TDM_GEMM_API tuning_table {
 public:
  static constexpr int version = 1;

  struct row {
    device_model device;
    gemm::problem problem;
    std::string kernel;
    int split_k = 1;
    double microseconds = 0;
  };

  /// Throws `invalid_argument`, naming the line.
  static tuning_table load(const std::string& path);
  /// Replaces the file in one step.
  void save(const std::string& path) const;

  [[nodiscard]] const std::vector<row>& rows() const { return rows_; }
  [[nodiscard]] const row* find(const problem& what, const device_model& device) const;
  /// Replaces any row for the same problem and device.
  void add(const row& measured);

  /// The table's plan for this problem, or the planner's if it has no row or the options rule its
  /// choice out. Throws `invalid_argument` if the table has rows but none for this device, or if
  /// the row names a kernel that does not exist.
  [[nodiscard]] plan make_plan(const problem& what, const device_model& device,
                               const options& how = {}) const;

 private:
  std::vector<row> rows_;
};

}  // namespace tdm::gemm
