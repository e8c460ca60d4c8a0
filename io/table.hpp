// CSV as spreadsheets and people save it: commas, semicolons or tabs, quotes, any letter case,
// titles above the header, comments, blank rows and extra columns.
#pragma once

#include <functional>
#include <map>
#include <vector>

#include "io/file.hpp"

namespace tdm::io {

class table {
 public:
  /// Columns are named in lower case. Each call throws for a cell that is missing or wrong.
  class row {
   public:
    /// Whether the column exists and the cell is not blank.
    [[nodiscard]] bool has(std::string_view column) const;
    [[nodiscard]] std::string_view text(std::string_view column) const;
    /// In lower case.
    [[nodiscard]] std::string word(std::string_view column) const {
      return lower_case(text(column));
    }
    /// The place of the cell's word in `words`.
    [[nodiscard]] int choice(std::string_view column,
                             const std::vector<std::string_view>& words) const;
    [[nodiscard]] std::int64_t integer(std::string_view column, std::int64_t low,
                                       std::int64_t high) const;
    [[nodiscard]] double real(std::string_view column) const;
    /// Whether its first label is a spreadsheet's word for a summary, such as "Total".
    [[nodiscard]] bool is_summary() const;

   private:
    friend class table;
    const table* owner_ = nullptr;
    std::size_t line_ = 0;
    std::vector<std::string> cells_;
  };

  /// The header is the first row that has all the `required` columns.
  static table read(const std::string& path, const std::vector<std::string_view>& required);
  /// The same with the `first` columns, or if no row has those, with the `second`.
  static table read_either(const std::string& path, const std::vector<std::string_view>& first,
                           const std::vector<std::string_view>& second);
  static table parse(std::string_view text, const std::string& name,
                     const std::vector<std::string_view>& required);

  [[nodiscard]] bool has_column(std::string_view name) const { return columns_.contains(name); }

  /// An `invalid_argument` from `visit` gains the file's name and the line.
  void for_each(const std::function<void(const row&)>& visit) const;

 private:
  static std::vector<row> split(std::string_view text, char separator);
  bool take_header(const row& header, const std::vector<std::string_view>& required);

  std::string name_;
  /// A name that stands twice has no place.
  std::map<std::string, std::size_t, std::less<>> columns_;
  std::size_t width_ = 0;
  std::vector<row> rows_;
};

/// One cell, quoted if need be, and never something that a spreadsheet would run as a formula.
std::string csv_cell(std::string_view text);

}  // namespace tdm::io
