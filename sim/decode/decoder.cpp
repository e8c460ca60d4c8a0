#include "sim/decode/decoder.hpp"

namespace tdm::sim {
namespace {

void list_registers(std::vector<register_range>& list, const operand& of, halves part) {
  if (!of.is_register()) return;
  list.push_back({of.is == operand::kind::vector, of.bank, part,
                  static_cast<std::uint8_t>(of.registers), static_cast<std::uint16_t>(of.index)});
}

}  // namespace

operand decoder::next(role bank) {
  if (operands_left() == 0) throw unsupported("this number of operands");
  return parse_operand(text_.operands[taken_++], bank);
}

operand decoder::plain(role bank) {
  const operand taken = next(bank);
  if (taken.negate || taken.absolute || taken.high_half)
    throw unsupported("the modifier on the operand " + text_.operands[taken_ - 1]);
  return taken;
}

operand decoder::source(role bank) {
  const operand from = plain(bank);
  reads(from);
  return from;
}

operand decoder::destination(halves part) {
  const operand to = plain(role::destination);
  writes(to, part);
  return to;
}

operand decoder::updated(role bank) {
  const operand both = source(bank);
  writes(both);
  return both;
}

std::uint16_t decoder::immediate() {
  if (operands_left() > 0) ++taken_;
  return static_cast<std::uint16_t>(into_.code.first_word);
}

void decoder::reads(const operand& from, halves part) { list_registers(into_.reads, from, part); }
void decoder::writes(const operand& to, halves part) { list_registers(into_.writes, to, part); }

void decoder::take(std::string_view modifier) {
  if (const auto found = text_.modifiers.find(modifier); found != text_.modifiers.end())
    taken_modifiers_.insert(&found->first);
}

bool decoder::flag(std::string_view name) {
  take(name);
  return text_.has(name);
}

std::int64_t decoder::number(std::string_view name, std::int64_t absent) {
  take(name);
  return text_.number(name, absent);
}

std::string_view decoder::word(std::string_view name) {
  take(name);
  return text_.word(name);
}

std::vector<int> decoder::list(std::string_view name) {
  take(name);
  return text_.list(name);
}

unsigned decoder::bits(std::string_view name, unsigned absent) {
  unsigned mask = absent;
  for (unsigned place = 1; const int entry : list(name)) {
    mask = entry != 0 ? mask | place : mask & ~place;
    place <<= 1;
  }
  return mask;
}

int decoder::cache_scope() {
  take("th");
  take("nv");
  const std::string_view scope = word("scope");
  return scope == "SCOPE_SE" ? 1 : scope == "SCOPE_DEV" ? 2 : scope == "SCOPE_SYS" ? 3 : 0;
}

void decoder::finish() const {
  if (operands_left() > 0) throw unsupported("the operand " + text_.operands[taken_]);
  for (const auto& [name, value] : text_.modifiers) {
    if (!taken_modifiers_.contains(&name)) throw unsupported("the modifier " + name);
  }
}

}  // namespace tdm::sim
