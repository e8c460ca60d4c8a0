#include "io/table.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "tdm/error.hpp"

namespace tdm::io {
namespace {

constexpr std::size_t twice = SIZE_MAX;

std::string joined(const std::vector<std::string_view>& words) {
  std::string all;
  for (const std::string_view word : words) all += (all.empty() ? "" : ", ") + std::string(word);
  return all;
}

/// "Out type" and "out-type" are "out_type".
std::string column_name(std::string_view cell) {
  std::string name = lower_case(trimmed(cell));
  std::ranges::replace_if(name, [](char c) { return c == ' ' || c == '-'; }, '_');
  return name;
}

}  // namespace

bool table::row::has(std::string_view column) const {
  const auto found = owner_->columns_.find(column);
  if (found == owner_->columns_.end()) return false;
  if (found->second == twice)
    throw invalid_argument("two columns are named " + std::string(column) +
                           "; rename or remove one");
  return found->second < cells_.size() && !cells_[found->second].empty();
}

std::string_view table::row::text(std::string_view column) const {
  if (!has(column)) throw invalid_argument(std::string(column) + " is missing");
  return cells_[owner_->columns_.find(column)->second];
}

int table::row::choice(std::string_view column, const std::vector<std::string_view>& words) const {
  const auto found = std::ranges::find(words, word(column));
  if (found == words.end()) {
    throw invalid_argument(std::string(column) + " is " + quoted(text(column)) +
                           "; it must be one of " + joined(words));
  }
  return static_cast<int>(found - words.begin());
}

std::int64_t table::row::integer(std::string_view column, std::int64_t low,
                                 std::int64_t high) const {
  std::string_view digits = text(column);
  if (const std::size_t e = digits.find_first_of("eE");
      e != std::string_view::npos && digits.find_first_not_of("0123456789.,+-eE") == SIZE_MAX) {
    const double value = real(column);
    const std::size_t point = digits.find_first_of(".,");
    const std::size_t decimals = point < e ? e - point - 1 : 0;
    // A spreadsheet saves what it shows, and it shows 7168 as 7.17E+03.
    if (decimals >= 2 && value >= std::pow(10.0, static_cast<double>(decimals) + 1)) {
      throw invalid_argument(std::string(column) + " is " + quoted(digits) +
                             ", which may have lost its last digits; write the number in full");
    }
    if (value == std::trunc(value) && std::abs(value) < 0x1p62)
      return parse_integer(column, std::to_string(std::llround(value)), low, high);
    return parse_integer(column, digits, low, high);
  }
  const std::size_t mark = digits.find_first_of(".,");
  if (mark != std::string_view::npos && digits.size() - mark == 4) {
    throw invalid_argument(
        std::string(column) + " is " + quoted(digits) +
        ", which may be a thousands separator or a decimal point; write the number without it");
  }
  // Spreadsheets and pandas write 16 as 16.0.
  if (mark != std::string_view::npos &&
      digits.find_first_not_of('0', mark + 1) == std::string_view::npos)
    digits = digits.substr(0, mark);
  return parse_integer(column, digits, low, high);
}

bool table::row::is_summary() const {
  const auto first = std::ranges::find_if(cells_, [](const std::string& cell) {
    return cell.find_first_not_of("0123456789.,") != std::string::npos;
  });
  if (first == cells_.end()) return false;
  std::string label = lower_case(*first);
  if (label.ends_with(':')) label.pop_back();
  constexpr std::string_view labels[] = {"total", "totals",  "grand total", "subtotal",
                                         "sum",   "average", "mean"};
  return std::ranges::count(labels, label) != 0;
}

double table::row::real(std::string_view column) const {
  std::string digits(text(column));
  std::ranges::replace(digits, ',', '.');
  double value = 0;
  const auto [stop, status] = std::from_chars(digits.data(), digits.data() + digits.size(), value);
  if (status != std::errc{} || stop != digits.data() + digits.size() || !std::isfinite(value)) {
    throw invalid_argument(std::string(column) + " is " + quoted(text(column)) +
                           "; it must be a number");
  }
  return value;
}

std::vector<table::row> table::split(std::string_view text, char separator) {
  std::vector<row> rows;
  std::size_t line = 1;
  for (std::size_t i = 0; i < text.size(); ++i, ++line) {
    const std::size_t line_end = std::min(text.find('\n', i), text.size());
    if (trimmed(text.substr(i, line_end - i)).starts_with('#')) {
      i = line_end;
      continue;
    }
    row next;
    next.line_ = line;
    next.cells_.emplace_back();
    bool in_quotes = false;
    for (; i < text.size() && (in_quotes || text[i] != '\n'); ++i) {
      std::string& cell = next.cells_.back();
      if (text[i] == '\n') ++line;
      if (in_quotes && text.substr(i, 2) == "\"\"") {
        cell += text[i++];
      } else if (text[i] == '"' && (in_quotes || trimmed(cell).empty())) {
        in_quotes = !in_quotes;
      } else if (text[i] == separator && !in_quotes) {
        next.cells_.emplace_back();
      } else {
        cell += text[i];
      }
    }
    // No header is this wide, so the row is refused where it would otherwise swallow the rest.
    if (in_quotes) next.cells_.assign(4096, "\"");
    for (std::string& cell : next.cells_) cell = std::string(trimmed(cell));
    if (!std::ranges::all_of(next.cells_, &std::string::empty)) rows.push_back(std::move(next));
  }
  return rows;
}

bool table::take_header(const row& header, const std::vector<std::string_view>& required) {
  columns_.clear();
  width_ = header.cells_.size();
  for (std::size_t i = 0; i < width_; ++i) {
    const auto [place, fresh] = columns_.emplace(column_name(header.cells_[i]), i);
    if (!fresh) place->second = twice;
  }
  return std::ranges::all_of(required,
                             [&](std::string_view name) { return columns_.contains(name); });
}

table table::read_either(const std::string& path, const std::vector<std::string_view>& first,
                         const std::vector<std::string_view>& second) {
  const std::string text = read_text(path);
  try {
    return parse(text, display_name(path), first);
  } catch (const invalid_argument&) {
    return parse(text, display_name(path), second);
  }
}

table table::parse(std::string_view text, const std::string& name,
                   const std::vector<std::string_view>& required) {
  table parsed;
  parsed.name_ = name;
  for (const char separator : {',', ';', '\t', '|'}) {
    std::vector<row> rows = split(text, separator);
    const auto header = std::ranges::find_if(
        rows, [&](const row& each) { return parsed.take_header(each, required); });
    if (header == rows.end()) continue;
    // Files that were joined end to end repeat the header.
    std::copy_if(header + 1, rows.end(), std::back_inserter(parsed.rows_),
                 [&](const row& each) { return each.cells_ != header->cells_; });
    return parsed;
  }
  throw invalid_argument(name + " has no header row with the columns " + joined(required));
}

table table::read(const std::string& path, const std::vector<std::string_view>& required) {
  return parse(read_text(path), display_name(path), required);
}

void table::for_each(const std::function<void(const row&)>& visit) const {
  for (row each : rows_) {
    each.owner_ = this;
    try {
      while (each.cells_.size() > width_ && each.cells_.back().empty()) each.cells_.pop_back();
      if (each.cells_.size() > width_) {
        throw invalid_argument("the row has more cells than the header's " +
                               std::to_string(width_) +
                               "; look for an unclosed quote, or a separator within a number");
      }
      visit(each);
    } catch (const invalid_argument& problem) {
      throw invalid_argument(name_ + ", line " + std::to_string(each.line_) + ": " +
                             problem.what());
    }
  }
}

std::string csv_cell(std::string_view text) {
  const bool formula = text.find_first_of("=+-@\t\r") == 0;
  if (!formula && text.find_first_of(",;\"\n#") == std::string_view::npos) return std::string(text);
  std::string cell = formula ? "\"'" : "\"";
  for (const char c : text) cell.append(c == '"' ? 2 : 1, c);
  return cell + '"';
}

}  // namespace tdm::io
