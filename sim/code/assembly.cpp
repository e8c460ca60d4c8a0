#include <algorithm>
#include <cctype>
#include <cstdlib>

#include "sim/code/disassembly.hpp"

namespace tdm::sim {
namespace {

/// Splits at spaces and commas that no bracket encloses.
std::vector<std::string_view> tokens_of(std::string_view text) {
  std::vector<std::string_view> tokens;
  int depth = 0;
  std::size_t start = 0;
  for (std::size_t i = 0; i <= text.size(); ++i) {
    const char c = i < text.size() ? text[i] : ' ';
    if (c == '(' || c == '[') ++depth;
    if (c == ')' || c == ']') --depth;
    if (depth > 0 || (c != ' ' && c != ',' && c != '\t')) continue;
    if (i > start) tokens.push_back(text.substr(start, i - start));
    start = i + 1;
  }
  return tokens;
}

bool is_flag(std::string_view token) {
  constexpr std::string_view flags[] = {
      "clamp", "offen",      "idxen",           "nv",  "scale_offset",   "tfe",
      "gds",   "row_mirror", "row_half_mirror", "lds", "matrix_a_reuse", "matrix_b_reuse"};
  return std::ranges::find(flags, token) != std::end(flags);
}

}  // namespace

std::int64_t parse_integer(std::string_view text) {
  return static_cast<std::int64_t>(std::strtoull(std::string(text).c_str(), nullptr, 0));
}

assembly parse_assembly(std::string_view text) {
  assembly parsed;
  for (const std::string_view token : tokens_of(text)) {
    const std::size_t mark = token.find_first_of(":[(");
    if (parsed.mnemonic.empty()) {
      parsed.mnemonic = token;
    } else if (mark != std::string_view::npos && token[mark] == ':') {
      parsed.modifiers.emplace(token.substr(0, mark), token.substr(mark + 1));
    } else if (is_flag(token)) {
      parsed.modifiers.emplace(token, "");
    } else {
      parsed.operands.emplace_back(token);
    }
  }
  for (const std::string_view suffix : {"_dpp", "_e64", "_e32"}) {
    if (parsed.mnemonic.ends_with(suffix)) {
      parsed.mnemonic.resize(parsed.mnemonic.size() - suffix.size());
    }
  }
  return parsed;
}

std::string_view assembly::word(std::string_view modifier) const {
  const auto found = modifiers.find(modifier);
  return found == modifiers.end() ? std::string_view{} : found->second;
}

std::int64_t assembly::number(std::string_view modifier, std::int64_t absent) const {
  return has(modifier) ? parse_integer(word(modifier)) : absent;
}

std::vector<int> assembly::list(std::string_view modifier) const {
  std::vector<int> digits;
  for (const char c : word(modifier)) {
    if (std::isdigit(static_cast<unsigned char>(c)) != 0) digits.push_back(c - '0');
  }
  return digits;
}

std::optional<std::uint64_t> machine_instruction::branch_target() const {
  if (parsed.mnemonic == "s_add_pc_i64" && !parsed.operands[0].starts_with('s')) {
    const std::string& operand = parsed.operands[0];
    return address + size + parse_integer(operand.substr(operand.find('(') + 1));
  }
  if (parsed.mnemonic != "s_branch" && !parsed.mnemonic.starts_with("s_cbranch_")) return {};
  return address + 4 + std::int64_t{static_cast<std::int16_t>(first_word)} * 4;
}

}  // namespace tdm::sim
