#include "sim/exec/program.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "sim/exec/wave.hpp"

namespace tdm::sim {
namespace {

action bind(const machine_instruction& code) {
  std::string lack = "this instruction";
  try {
    if (code.text.empty()) {
      throw unsupported(
          fmt::format("the word {:#010x}, which LLVM cannot decode", code.first_word));
    }
    for (const auto family :
         {bind_arithmetic, bind_synchronisation, bind_control, bind_cross_lane, bind_lds,
          bind_global_memory, bind_matrix, bind_tensor, bind_scaled_convert}) {
      if (action found = family(code)) return found;
    }
  } catch (const unsupported& reason) {
    lack = reason.what();
  } catch (const std::out_of_range&) {
    lack = "this form of the instruction";
  }
  return [lack](wave& w) { w.stop_unsupported(lack); };
}

bool has_effect(const instruction& each) {
  const std::string& name = each.code.parsed.mnemonic;
  return each.kind == instruction_kind::matrix || each.kind == instruction_kind::tensor ||
         each.kind == instruction_kind::barrier || name.find("_store") != std::string::npos;
}

/// A flag in LDS is read by an ordinary load. What gives it away is a short loop that does nothing
/// but read one address again.
void mark_polls(function_code& function, std::size_t first, std::size_t last) {
  constexpr std::size_t longest = 24;
  const std::span all(function.instructions);
  const auto loop = all.subspan(first, last + 1 - first);
  if (loop.size() > longest || std::ranges::any_of(loop, has_effect)) return;
  for (const instruction& load : loop) {
    const assembly& text = load.code.parsed;
    if (text.mnemonic != "ds_load_b32" && text.mnemonic != "ds_load_b64") continue;
    const bool moves = std::ranges::any_of(loop, [&](const instruction& other) {
      return other.kind == instruction_kind::vector && other.code.parsed.mnemonic != "v_mov_b32" &&
             other.code.text.find(" " + text.operands[1] + ",") != std::string::npos;
    });
    if (moves) continue;
    function.polls_lds = true;
    // The compiler may have peeled the first round off the loop.
    const std::size_t before = first - std::min(first, longest);
    for (instruction& other : all.subspan(before, last + 1 - before)) {
      const assembly& twin = other.code.parsed;
      other.polls =
          other.polls || (twin.mnemonic == text.mnemonic && twin.operands[1] == text.operands[1] &&
                          twin.modifiers == text.modifiers);
    }
  }
}

std::size_t index_of(const function_code& function, std::uint64_t address) {
  const auto& all = function.instructions;
  return std::ranges::lower_bound(all, address, {},
                                  [](const instruction& each) { return each.code.address; }) -
         all.begin();
}

void link(function_code& function) {
  auto& all = function.instructions;
  for (std::size_t i = 0; i < all.size(); ++i) {
    if (i + 1 < all.size()) all[i].next = &all[i + 1];
    const assembly& text = all[i].code.parsed;
    const bool may_return = text.mnemonic.find("_load") != std::string::npos && text.has("scope");
    if ((may_return && all[i].kind == instruction_kind::global) ||
        text.word("th").find("RETURN") != std::string_view::npos ||
        text.mnemonic == "s_swap_pc_i64") {
      function.reads_signals = true;
    }
    const auto target = all[i].code.branch_target();
    if (!target) continue;
    const std::size_t to = index_of(function, *target);
    if (to == all.size() || all[to].code.address != *target) continue;
    all[i].target = &all[to];
    if (to <= i) mark_polls(function, to, i);
  }
}

}  // namespace

void program::load_at(unsigned char* place) {
  object_.load(place);
  base_ = reinterpret_cast<std::uintptr_t>(place);
}

const function_code* program::function_at(std::uint64_t address) {
  const symbol_info* symbol = object_.symbol_at(address);
  if (symbol == nullptr || !symbol->is_function) return nullptr;
  const std::scoped_lock lock(mutex_);
  const auto [place, fresh] = functions_.try_emplace(symbol->address);
  if (fresh) {
    for (machine_instruction& code : disassemble(object_.processor(), lane_count, object_.image(),
                                                 symbol->address, symbol->size)) {
      action run = bind(code);
      const instruction_kind kind = classify(code.parsed.mnemonic);
      place->second.instructions.push_back({std::move(code), std::move(run), kind});
    }
    link(place->second);
  }
  return &place->second;
}

const instruction* program::instruction_at(std::uint64_t address) {
  const function_code* function = function_at(address);
  if (function == nullptr) return nullptr;
  const std::size_t index = index_of(*function, address);
  const auto& all = function->instructions;
  return index < all.size() && all[index].code.address == address ? &all[index] : nullptr;
}

}  // namespace tdm::sim
