// The one table from mnemonics to their meanings.
#pragma once

#include <unordered_map>

#include "sim/decode/decoder.hpp"

namespace tdm::sim {

/// Takes an instruction's operands and modifiers, and returns what it does. Throws `unsupported`.
using binder = std::function<action(decoder&)>;

class registry {
 public:
  void define(std::string mnemonic, binder bind);
  /// For an instruction that is left out on purpose. The reason is shown to the user.
  void refuse(std::string mnemonic, const char* reason);
  /// Null for a mnemonic that is neither defined nor refused.
  [[nodiscard]] const binder* find(const std::string& mnemonic) const;

 private:
  std::unordered_map<std::string, binder> all_;
};

/// The instructions of gfx1250.
const registry& instruction_set();

/// Never throws for an instruction that is not supported: running the result stops the launch.
instruction decode_instruction(machine_instruction code);

// The families that fill the table.

void define_arithmetic(registry& table);
void define_control(registry& table);
void define_cross_lane(registry& table);
void define_global_memory(registry& table);
void define_lds(registry& table);
void define_matrix(registry& table);
void define_scaled_conversions(registry& table);
void define_synchronisation(registry& table);
void define_transfers(registry& table);
void define_refusals(registry& table);

}  // namespace tdm::sim
