#include "sim/code/call_graph.hpp"

#include "sim/code/disassembly.hpp"

namespace tdm::sim {
namespace {

/// Code takes an address by reading the program counter and then adding a literal to it.
std::vector<std::uint64_t> addresses_taken(const std::vector<machine_instruction>& code) {
  std::vector<std::uint64_t> taken;
  std::optional<std::uint64_t> counter;
  for (const machine_instruction& each : code) {
    const assembly& text = each.parsed;
    if (text.mnemonic == "s_get_pc_i64") counter = each.address + each.size;
    if (!counter || !text.mnemonic.starts_with("s_add_") || text.operands.size() != 3) continue;
    const std::string& distance = text.operands[2];
    taken.push_back(*counter + static_cast<std::int32_t>(
                                   parse_integer(distance.substr(distance.find('(') + 1))));
    counter.reset();
  }
  return taken;
}

}  // namespace

std::set<const symbol_info*> reachable_symbols(const code_object& object,
                                               const kernel_info& kernel) {
  const auto relocations = object.relocations();
  std::set<const symbol_info*> reached;
  for (std::vector<std::uint64_t> open{kernel.entry}; !open.empty();) {
    std::uint64_t address = open.back();
    open.pop_back();
    // An entry of the global offset table has no symbol of its own.
    if (object.symbol_at(address) == nullptr && relocations.contains(address))
      address = relocations.at(address);
    const symbol_info* symbol = object.symbol_at(address);
    if (symbol == nullptr || !reached.insert(symbol).second) continue;
    if (symbol->is_function) {
      const auto taken = addresses_taken(disassemble(
          object.processor(), kernel.wave_lanes, object.image(), symbol->address, symbol->size));
      open.insert(open.end(), taken.begin(), taken.end());
    }
    for (auto entry = relocations.lower_bound(symbol->address);
         entry != relocations.lower_bound(symbol->address + symbol->size); ++entry) {
      open.push_back(entry->second);
    }
  }
  return reached;
}

}  // namespace tdm::sim
