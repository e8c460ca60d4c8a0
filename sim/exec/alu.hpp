// Runs one operation of the table on a wave's registers.
#pragma once

#include <optional>

#include "sim/exec/operations.hpp"

namespace tdm::sim {

struct typed_operand : operand {
  type as = type::u32;
};

/// Which lane each lane reads its first source from.
struct lane_shuffle {
  lanes<int> from;  ///< -1 for none.
  std::uint32_t enabled;
  bool zero_if_missing;
  bool reads_inactive;
};

/// A packed or dual-issue instruction is two steps. Both read before either writes.
struct alu_step {
  const operation* op = nullptr;
  lane_function compute = nullptr;
  bool on_lanes = false;
  std::vector<typed_operand> sources;
  typed_operand result;
  operand flag;
  bool clamp = false;
  double output_scale = 1;
  bool reads_lane_number = false;     ///< As its last source.
  bool float_sources_as_f32 = false;  ///< The `v_fma_mix` family.
  std::optional<lane_shuffle> shuffle;
};

/// Replaces a floating-point constant by the bits that it has in this type.
void resolve_constant(typed_operand& source);

/// One step, or two.
action run_steps(std::vector<alu_step> steps);

}  // namespace tdm::sim
