#include "sim/exec/instruction.hpp"

#include <cctype>
#include <cstdlib>

namespace tdm::sim {
namespace {

bool strip(std::string_view& text, std::string_view before, std::string_view after) {
  if (!text.starts_with(before) || !text.ends_with(after)) return false;
  text = text.substr(before.size(), text.size() - before.size() - after.size());
  return true;
}

bool is_digit(char c) { return std::isdigit(static_cast<unsigned char>(c)) != 0; }

/// "12" or "[12:15]".
bool parse_registers(std::string_view text, int first, operand& parsed) {
  const bool range = strip(text, "[", "]");
  if (text.empty() || !is_digit(text[0])) return false;
  const auto low = static_cast<int>(parse_integer(text));
  parsed.index = first + low;
  if (range) {
    parsed.registers = static_cast<int>(parse_integer(text.substr(text.find(':') + 1))) - low + 1;
  }
  return true;
}

int named_register(std::string_view name) {
  static const std::map<std::string_view, int> names{
      {"vcc", scalar::vcc},
      {"vcc_lo", scalar::vcc},
      {"vcc_hi", scalar::vcc + 1},
      {"m0", scalar::m0},
      {"exec", scalar::exec},
      {"exec_lo", scalar::exec},
      {"exec_hi", scalar::exec + 1},
      {"src_scc", scalar::scc},
      {"src_shared_base", scalar::shared_base},
      {"src_shared_limit", scalar::shared_limit},
      {"src_flat_scratch_base_lo", scalar::scratch_base},
      {"src_flat_scratch_base_hi", scalar::scratch_base + 1}};
  const auto found = names.find(name);
  if (found == names.end()) throw unsupported("the operand " + std::string(name));
  return found->second;
}

}  // namespace

operand scalar_operand(int index) { return {.is = operand::kind::scalar, .index = index}; }

operand parse_operand(std::string_view text, role bank) {
  operand parsed{.bank = bank};
  if (text.find("/*") != std::string_view::npos) throw unsupported("an invalid operand");
  if (text == "null" || text == "off") return parsed;
  parsed.negate =
      strip(text, "neg(", ")") || (text.size() > 1 && !is_digit(text[1]) && strip(text, "-", ""));
  parsed.absolute = strip(text, "|", "|") || strip(text, "abs(", ")");
  parsed.wide_literal = strip(text, "lit64(", ")");
  strip(text, "lit(", ")");
  parsed.high_half = strip(text, "", ".h");
  strip(text, "", ".l");

  if (text.starts_with('-') || is_digit(text.at(0))) {
    const bool real = text.find('.') != std::string_view::npos;
    parsed.is = real ? operand::kind::real : operand::kind::integer;
    parsed.integer = parse_integer(text);
    parsed.real = std::strtod(std::string(text).c_str(), nullptr);
  } else if (text.starts_with('v') && parse_registers(text.substr(1), 0, parsed)) {
    parsed.is = operand::kind::vector;
  } else {
    parsed.is = operand::kind::scalar;
    const bool numbered =
        (text.starts_with('s') && parse_registers(text.substr(1), 0, parsed)) ||
        (text.starts_with("ttmp") && parse_registers(text.substr(4), scalar::ttmp, parsed));
    if (!numbered) parsed.index = named_register(text);
  }
  return parsed;
}

std::vector<operand> parse_operands(const assembly& text) {
  std::vector<operand> all;
  for (const std::string& each : text.operands) {
    const std::size_t at = all.size();
    all.push_back(parse_operand(each, at == 0   ? role::destination
                                      : at <= 3 ? static_cast<role>(at - 1)
                                                : role::none));
  }
  return all;
}

int scope_of(const assembly& text) {
  const std::string_view scope = text.word("scope");
  return scope == "SCOPE_SE" ? 1 : scope == "SCOPE_DEV" ? 2 : scope == "SCOPE_SYS" ? 3 : 0;
}

instruction_kind classify(std::string_view mnemonic) {
  using enum instruction_kind;
  static constexpr std::pair<std::string_view, instruction_kind> prefixes[] = {
      {"v_wmma", matrix},     {"v_swmmac", matrix},  {"v_mfma", matrix},   {"v_smfmac", matrix},
      {"v_nop", other},       {"v_", vector},        {"tensor_", tensor},  {"ds_", lds},
      {"global_", global},    {"buffer_", global},   {"flat_", global},    {"scratch_", global},
      {"cluster_", global},   {"tbuffer_", global},  {"s_load", global},   {"s_buffer", global},
      {"s_barrier", barrier}, {"s_wait", wait},      {"s_branch", branch}, {"s_cbranch", branch},
      {"s_nop", other},       {"s_delay", other},    {"s_clause", other},  {"s_set_vgpr", other},
      {"s_sleep", other},     {"s_code_end", other}, {"s_endpgm", other},  {"s_", scalar}};
  for (const auto& [prefix, kind] : prefixes) {
    if (mnemonic.starts_with(prefix)) return kind;
  }
  return other;
}

}  // namespace tdm::sim
