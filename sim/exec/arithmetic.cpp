// Binds arithmetic instructions, in all their encodings, to the table of operations.
#include <algorithm>
#include <set>

#include "sim/exec/alu.hpp"

namespace tdm::sim {
namespace {

using hidden = operation::hidden;

const operation* find_operation(const std::string& name) {
  static const operation_table table = [] {
    operation_table all;
    define_scalar_operations(all);
    define_integer_operations(all);
    define_float_operations(all);
    define_conversions(all);
    return all;
  }();
  return table.find(name);
}

bool replace_prefix(std::string& name, std::string_view prefix, std::string_view by) {
  if (!name.starts_with(prefix)) return false;
  name.replace(0, prefix.size(), by);
  return true;
}

bool bit_of(const std::vector<int>& list, std::size_t index, bool absent = false) {
  return index < list.size() ? list[index] != 0 : absent;
}

void refuse_unknown_modifiers(const assembly& text) {
  static const std::set<std::string_view> known{
      "clamp",  "mul",  "div", "op_sel",    "op_sel_hi", "neg_lo",    "neg_hi",
      "bitop3", "dpp8", "fi",  "quad_perm", "bank_mask", "bound_ctrl"};
  for (const auto& [name, value] : text.modifiers) {
    if (!known.contains(name) && !name.starts_with("row_"))
      throw unsupported("the modifier " + name);
  }
}

void add_sources(alu_step& step, const assembly& text, std::size_t first) {
  for (std::size_t i = first; i < text.operands.size(); ++i) {
    step.sources.push_back({parse_operand(text.operands[i], static_cast<role>(i - first))});
  }
  for (const hidden source : step.op->unseen) {
    if (source == hidden::destination) step.sources.push_back(step.result);
    if (source == hidden::scc) step.sources.push_back({scalar_operand(scalar::scc)});
    if (source == hidden::vcc) step.sources.push_back({scalar_operand(scalar::vcc)});
    if (source == hidden::bitop3) {
      step.sources.push_back({{.is = operand::kind::integer, .integer = text.number("bitop3")}});
    }
  }
  // The short dual-issue encoding does not show the mask.
  if (text.mnemonic == "v_dual_cndmask_b32" && step.sources.size() == 2) {
    step.sources.push_back({scalar_operand(scalar::vcc)});
  }
  const auto lane_numbers = std::ranges::count(step.op->unseen, hidden::lane);
  if (step.sources.size() + lane_numbers != step.op->sources.size()) {
    throw unsupported("this number of operands");
  }
  for (std::size_t i = 0; i < step.sources.size(); ++i) step.sources[i].as = step.op->sources[i];
}

/// The operands as written, before halves are chosen and constants resolved.
alu_step make_step(const operation& op, const assembly& text, bool writes_exec = false) {
  refuse_unknown_modifiers(text);
  alu_step step;
  step.op = &op;
  step.on_lanes = text.mnemonic.starts_with("v_") && !text.mnemonic.starts_with("v_s_");
  std::size_t next = 0;
  if (op.result == type::bit && (writes_exec || !step.on_lanes)) {
    step.result = {scalar_operand(writes_exec ? scalar::exec : scalar::scc), type::bit};
  } else {
    step.result = {parse_operand(text.operands.at(next++), role::destination), op.result};
  }
  if (op.flag != nullptr || op.flags_nonzero) {
    step.flag =
        step.on_lanes ? parse_operand(text.operands.at(next++)) : scalar_operand(scalar::scc);
  }
  add_sources(step, text, next);
  step.clamp = text.has("clamp");
  if (step.clamp && (op.result == type::u64 || op.result == type::i64)) {
    throw unsupported("a clamp of 64-bit integers");
  }
  step.output_scale =
      static_cast<double>(text.number("mul", 1)) / static_cast<double>(text.number("div", 1));
  step.shuffle = parse_shuffle(text);
  return step;
}

std::vector<alu_step> plain_steps(const assembly& text) {
  std::string name = text.mnemonic;
  const bool writes_exec = replace_prefix(name, "v_cmpx_", "v_cmp_");
  replace_prefix(name, "v_dual_", "v_");
  replace_prefix(name, "v_s_", "v_");
  const operation* op = find_operation(name);
  if (op == nullptr) return {};
  alu_step step = make_step(*op, text, writes_exec);
  const std::vector<int> halves = text.list("op_sel");
  if (!halves.empty() && op->result != type::bit && bits(op->result) == 16) {
    step.result.high_half = halves.back() != 0;
  }
  for (std::size_t i = 0; i < step.sources.size(); ++i) {
    typed_operand& source = step.sources[i];
    if (bits(source.as) == 16 && bit_of(halves, i) && source.is != operand::kind::real) {
      source.high_half = true;
    }
    resolve_constant(source);
  }
  return {step};
}

void choose_half(typed_operand& of, bool high) {
  if (bits(of.as) == 16) {
    // An inline bf16 constant is the same in either half.
    of.high_half = high && (of.is != operand::kind::real || of.as != type::bf16);
  } else if (high && (of.is == operand::kind::vector || of.is == operand::kind::scalar)) {
    ++of.index;
  }
}

std::vector<alu_step> packed_steps(const assembly& text) {
  std::string name = text.mnemonic;
  if (!replace_prefix(name, "v_pk_", "v_")) return {};
  const operation* op = find_operation(name);
  if (op == nullptr || bits(op->result) > 32) return {};
  std::vector<alu_step> steps(2, make_step(*op, text));
  for (const bool high : {false, true}) {
    alu_step& step = steps[high ? 1 : 0];
    choose_half(step.result, high);
    for (std::size_t i = 0; i < step.sources.size(); ++i) {
      choose_half(step.sources[i], bit_of(text.list(high ? "op_sel_hi" : "op_sel"), i, high));
      step.sources[i].negate = bit_of(text.list(high ? "neg_hi" : "neg_lo"), i);
      resolve_constant(step.sources[i]);
    }
  }
  return steps;
}

/// An f32 multiply-add whose sources may each be a 16-bit float.
std::vector<alu_step> mixed_steps(const assembly& text) {
  if (!text.mnemonic.starts_with("v_fma_mix")) return {};
  const type half = text.mnemonic.ends_with("bf16") ? type::bf16 : type::f16;
  alu_step step = make_step(*find_operation("v_fma_f32"), text);
  step.float_sources_as_f32 = true;
  if (!text.mnemonic.starts_with("v_fma_mix_")) step.result.as = half;
  step.result.high_half = text.mnemonic.starts_with("v_fma_mixhi");
  for (std::size_t i = 0; i < step.sources.size(); ++i) {
    typed_operand& source = step.sources[i];
    if (bit_of(text.list("op_sel_hi"), i)) {
      source.as = half;
      choose_half(source, bit_of(text.list("op_sel"), i));
    }
    resolve_constant(source);
  }
  return {step};
}

}  // namespace

action bind_arithmetic(const machine_instruction& code) {
  std::vector<alu_step> steps = plain_steps(code.parsed);
  if (steps.empty()) steps = packed_steps(code.parsed);
  if (steps.empty()) steps = mixed_steps(code.parsed);
  if (steps.empty()) return {};
  if (const std::size_t join = code.text.find(" :: "); join != std::string::npos) {
    const std::vector<alu_step> second = plain_steps(parse_assembly(code.text.substr(join + 4)));
    if (second.empty()) return {};
    steps.push_back(second[0]);
  }
  return [steps](wave& w) { run_steps(w, steps); };
}

}  // namespace tdm::sim
