// The registers and constants that an instruction names.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string_view>

namespace tdm::sim {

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
inline constexpr int mode = 135;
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

  [[nodiscard]] bool is_register() const { return is == kind::scalar || is == kind::vector; }
};

/// Thrown while decoding what the simulator lacks. It stops only a run that reaches that
/// instruction. The text completes the sentence "the simulator does not have ...".
struct unsupported : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Reads an operand as LLVM prints it. Throws `unsupported`.
operand parse_operand(std::string_view text, role bank = role::none);

inline operand scalar_operand(int index) { return {.is = operand::kind::scalar, .index = index}; }
inline operand integer_operand(std::int64_t value) {
  return {.is = operand::kind::integer, .integer = value};
}

}  // namespace tdm::sim
