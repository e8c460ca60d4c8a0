// Tables of measured or estimated choices, as `tdm tune` writes them. docs/gemm.md gives the
// format.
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
    double microseconds = 0;  ///< An estimate if `device.modelled`.
  };

  /// Throws `invalid_argument`, naming the line.
  static tuning_table load(const std::string& path);
  /// The same for a table that is to be used, not added to: it also throws if there are no rows.
  static tuning_table load_rows(const std::string& path);
  /// Replaces the file in one step. Throws `invalid_argument` if it is a file of another kind.
  void save(const std::string& path) const;

  [[nodiscard]] const std::vector<row>& rows() const { return rows_; }
  [[nodiscard]] const row* find(const problem& what, const device_model& device) const;
  /// Replaces any row for the same problem and device.
  void add(const row& measured);

  /// The table's plan for this problem. It is the planner's if the table has no row, if the options
  /// or the device rule the row's choice out, or if the row names a kernel of an earlier release
  /// that is gone. Throws `invalid_argument` if the table has rows but none for this device, or if
  /// the row names a kernel that never existed.
  [[nodiscard]] plan make_plan(const problem& what, const device_model& device,
                               const options& how = {}) const;

 private:
  std::vector<row> rows_;
};

}  // namespace tdm::gemm
