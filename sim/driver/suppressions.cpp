#include "sim/driver/suppressions.hpp"

#include <fmt/format.h>

#include <sstream>

#include "io/file.hpp"
#include "sim/finding_ids.hpp"
#include "tdm/error.hpp"

namespace tdm::sim {
namespace {

void require_known(const std::string& id, const std::string& where) {
  if (std::ranges::count(finding_ids, id) + std::ranges::count(all_rules, id, &rule::id) != 0)
    return;
  throw invalid_argument(
      fmt::format("{}: no finding has the id '{}'; a report gives its id in brackets", where, id));
}

}  // namespace

suppression allow_id(const std::string& id) {
  require_known(id, "--allow");
  return {id, ""};
}

void read_suppressions(const std::string& path, std::vector<suppression>& into) {
  // They reach the program in one environment variable, which holds at most 128 KiB.
  constexpr std::size_t max_bytes = 65536;
  const std::string text = io::read_text(path);
  detail::require_range<std::size_t>("the size of " + path, text.size(), 0, max_bytes);
  std::istringstream lines(text);
  int number = 1;
  for (std::string line; std::getline(lines, line); ++number) {
    std::istringstream words(line.erase(line.find_last_not_of(" \t\r") + 1));
    suppression entry;
    if (!(words >> entry.id) || entry.id.starts_with('#')) continue;
    require_known(entry.id, fmt::format("{}:{}", path, number));
    std::getline(words >> std::ws, entry.pattern);
    into.push_back(std::move(entry));
  }
}

}  // namespace tdm::sim
