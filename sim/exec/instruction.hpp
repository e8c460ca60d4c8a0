// An instruction made ready to run, and the families that make them.
#pragma once

#include <array>
#include <bit>
#include <functional>
#include <stdexcept>
#include <utility>

#include "sim/code/disassembly.hpp"

namespace tdm::sim {

struct wave;

inline constexpr int lane_count = 32;

template <class T>
using lanes = std::array<T, lane_count>;

template <class Body>
void for_each_lane(std::uint32_t mask, Body body) {
  for (; mask != 0; mask &= mask - 1) body(std::countr_zero(mask));
}

/// Numbers in the scalar register file. Those below 128 are the hardware's own.
namespace scalar {
inline constexpr int vcc = 106;
inline constexpr int ttmp = 108;
inline constexpr int m0 = 125;
inline constexpr int exec = 126;
inline constexpr int scratch_base = 128;
inline constexpr int shared_base = 130;
inline constexpr int shared_limit = 132;
inline constexpr int scc = 134;
inline constexpr int count = 144;
}  // namespace scalar

/// Which field of `s_set_vgpr_msb` extends a register number.
enum class role : std::uint8_t { source0, source1, source2, destination, none };

struct operand {
  enum class kind : std::uint8_t { null, scalar, vector, integer, real };

  kind is = kind::null;
  role bank = role::none;
  bool negate = false;
  bool absolute = false;
  bool high_half = false;
  bool wide_literal = false;
  int index = 0;
  int registers = 1;
  std::int64_t integer = 0;
  double real = 0;
};

/// Thrown while binding an instruction that the simulator lacks. It stops only a run that reaches
/// that instruction.
struct unsupported : std::runtime_error {
  using std::runtime_error::runtime_error;
};

operand parse_operand(std::string_view text, role bank = role::none);
operand scalar_operand(int index);
/// A destination and then sources, in the usual roles.
std::vector<operand> parse_operands(const assembly& text);

/// 0 workgroup, 1 shader engine (a cluster), 2 device, 3 system.
int scope_of(const assembly& text);

enum class instruction_kind : std::uint8_t {
  scalar,
  vector,
  matrix,
  tensor,
  lds,
  global,
  barrier,
  wait,
  branch,
  other
};
inline constexpr int instruction_kinds = 10;
inline constexpr std::array<const char*, instruction_kinds> instruction_kind_names{
    "scalar", "vector", "matrix", "tdm", "lds", "global", "barrier", "wait", "branch", "other"};

/// For any AMD target, by mnemonic.
instruction_kind classify(std::string_view mnemonic);

using action = std::function<void(wave&)>;

/// Each family returns an empty action for an instruction that is not its own.
action bind_arithmetic(const machine_instruction& code);
action bind_cross_lane(const machine_instruction& code);
action bind_matrix(const machine_instruction& code);
action bind_scaled_convert(const machine_instruction& code);
action bind_global_memory(const machine_instruction& code);
action bind_lds(const machine_instruction& code);
action bind_tensor(const machine_instruction& code);
action bind_synchronisation(const machine_instruction& code);
action bind_control(const machine_instruction& code);

struct instruction {
  machine_instruction code;
  action run;
  instruction_kind kind = instruction_kind::other;
  bool polls = false;  ///< A load that a short loop repeats: a flag, not data.
  const instruction* next = nullptr;
  const instruction* target = nullptr;  ///< Of a direct branch.
};

}  // namespace tdm::sim
