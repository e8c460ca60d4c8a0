// How `narrow_inputs` reads scales and per-tensor factors.
//
// They do not travel through the ring, since a transfer on Hopper needs rows of whole 16-byte
// units. Each wave reads its own from global memory, some steps before it needs them.
#pragma once

#include "tdm/gemm/inputs/inputs.hpp"

#if TDM_GPU_COMPILER
namespace tdm::gemm::detail::inline TDM_TARGET {

/// Whether a format's scales multiply the sums of each block. If not, the scaled weights fit
/// in 16 bits, and the scales are applied as the weights are widened.
constexpr bool scales_multiply_sums(const input_format& f) {
  return f.b != element_format::fp4 || (f.block == 32 && f.a == element_format::f16);
}

/// The scales of B in global memory, or with `Transposed` those of A. `Block` is how many elements
/// of K share one, or 0 if only the constructor knows. `Paired` is for `gating::separate`.
template <class Scale, int Block, bool Transposed = false, bool Paired = false>
struct scale_matrix {
  scale_matrix(const stored_matrix& from, std::int64_t element_rows, int block_rows, int block)
      : data(static_cast<const Scale*>(from.data)),
        batch_pitch(from.pitch[0]),
        pitch(from.pitch[1]),
        last_row(static_cast<int>(element_rows) - 1),
        columns(static_cast<int>(from.shape[Transposed ? 1 : 2])),
        in_rows(block_rows),
        in_columns(block) {}

  /// The scales of one row of elements. The row index is clamped to the last row.
  [[nodiscard]] TDM_DEVICE const Scale* of_row(int batch, int row) const {
    if constexpr (Paired) {
      batch = row & 1;
      return data + (batch * batch_pitch + in_rows.quotient(min(row, last_row) >> 1) * pitch);
    }
    return data +
           (batch * batch_pitch +
            (Transposed ? min(row, last_row) : in_rows.quotient(min(row, last_row)) * pitch));
  }
  /// The index, in a row of scales, of the scale for element `k` of K.
  [[nodiscard]] TDM_DEVICE int column_of(int k) const {
    return min(in_columns.quotient(k), columns - 1);
  }

  /// Reads a row's scales for the elements of K from `k` on, `Step` apart.
  template <int Step, int Count>
  TDM_DEVICE void read(const Scale* row, unsigned k, Scale (&to)[Count]) const {
    if constexpr (Block == Step) {
      const std::int64_t stride = Transposed ? pitch : 1;
      const int first = static_cast<int>(k / Block);
      row += first * stride;
      meta::static_for<Count>([&](int i) TDM_INLINE {
        to[i] = {};
        if (i < columns - first) to[i] = *row;
        row += stride;
      });
    } else {
      static_assert(!Transposed);
      meta::static_for<Count>(
          [&](int i) TDM_INLINE { to[i] = row[static_cast<unsigned>(column_of(k + i * Step))]; });
    }
  }

  const Scale* data;
  std::int64_t batch_pitch, pitch;
  int last_row, columns;
  integer::fast_divisor in_rows, in_columns;
};

/// Walks along the scales of `Rows` rows, for multiplying sums. A lane holds those of a few rows.
/// The scales are loaded in batches, one batch ahead of their use. With `QuickSteps` a load takes
/// longer than a step, so a batch then covers several steps.
template <class Scale, int Rows, int Depth, int Block, bool QuickSteps>
class step_scales {
  static constexpr int own = integer::ceil_div(Rows, int{wave_size});
  static constexpr int in_step = Depth / Block;
  static constexpr int in_batch = QuickSteps && in_step < 4 ? 4 : in_step;

 public:
  TDM_DEVICE void find_rows(const auto& from, int batch, int first_row) {
    meta::static_for<own>([&](int i) TDM_INLINE {
      rows_[i] = from.of_row(batch, first_row + min(i * wave_size + lane_id(), Rows - 1));
    });
  }

  /// In place of `find_rows`, where each lane has one row and the caller has found it.
  TDM_DEVICE void set_row(const Scale* row) { rows_[0] = row; }

  /// Starts to load the batch from `k` on. The first step needs such a call ahead of it.
  TDM_DEVICE void load(const auto& from, int k) {
    meta::static_for<own>([&](int i)
                              TDM_INLINE { from.template read<Block>(rows_[i], k, coming_[i]); });
  }

  /// Goes on to step `n`, which begins at `k`.
  TDM_DEVICE void step(const auto& from, unsigned n, int k) {
    if (n % (in_batch / in_step) == 0) {
      meta::static_for<in_batch * own>([&](int i) TDM_INLINE {
        // A plain copy would share its register, and the compiler would wait to move the next load.
        held_[i / own][i % own] = convert<float>(coming_[i % own][i / own]) + 0.0F;
        arch::compute_here(held_[i / own][i % own]);
      });
      load(from, k + in_batch * Block);
    } else {
      TDM_UNROLL
      for (int i = in_step * own; i < in_batch * own; ++i)
        held_[i / own - in_step][i % own] = held_[i / own][i % own];
    }
  }

  /// `part(scale)` for each row's scale in one block of the step, as a fragment of one column or
  /// else of one row.
  template <bool AsColumn, class Part>
  [[nodiscard]] TDM_DEVICE auto of_block(int block, Part part) const {
    float parts[own];
    meta::static_for<own>([&](int i) TDM_INLINE { parts[i] = part(held_[block][i]); });
    return from_lanes<fragment<float, AsColumn ? Rows : 1, AsColumn ? 1 : Rows>>(parts);
  }

  /// The scale of this lane's first row, for a block of the step.
  [[nodiscard]] TDM_DEVICE float of_lane(int block) const { return held_[block][0]; }

 private:
  const Scale* rows_[own];
  Scale coming_[own][in_batch];
  float held_[in_batch][own];
};

/// The largest power of two that is no larger than the magnitude of `x`, clamped to the powers of
/// two `lowest` and `highest`.
TDM_DEVICE float power_of_two_in(float x, float lowest, float highest) {
  const auto power = meta::bit_cast<float>(meta::bit_cast<std::uint32_t>(x) & 0x7f800000);
  return min(max(power, lowest), highest);
}

/// The exact reciprocal of a power of two from 2^-126 to 2^126.
TDM_DEVICE float inverse_of_power(float power) {
  return meta::bit_cast<float>(0x7f000000 - meta::bit_cast<std::uint32_t>(power));
}

/// NVFP4's per-tensor factors, in global memory.
class tensor_factors {
 public:
  explicit tensor_factors(const call& what)
      : of_a_(what.data.a_factor),
        of_b_(what.data.b_factor),
        of_gates_(what.data.b_gate_factor != nullptr ? what.data.b_gate_factor : of_b_),
        batch_pitch_(what.data.b_factor_batch_pitch),
        first_value_(what.chosen.problem.gate == gating::halves
                         ? static_cast<int>(what.chosen.problem.n / 2)
                         : 0),
        gate_parity_(what.has_values_first() ? 1 : 0) {}

  struct loaded {
    float power;  ///< The part of B's factor that goes into the widened weights.
    float of_b;   ///< The rest of it, for one row of B.
    float of_a;
  };

  /// `lowest_power` is the least that the widened weights can take.
  [[nodiscard]] TDM_DEVICE loaded load(int batch, int row_of_b, float lowest_power) const {
    const float value = of_b_ != nullptr ? of_b_[batch * batch_pitch_] : 1;
    const float gate = of_gates_ != nullptr ? of_gates_[batch * batch_pitch_] : 1;
    const bool is_gate =
        first_value_ != 0 ? row_of_b < first_value_ : (row_of_b & 1) == gate_parity_;
    const float power = power_of_two_in(min(abs(value), abs(gate)), lowest_power, 1);
    loaded factors{power, (is_gate ? gate : value) * inverse_of_power(power), 1};
    if (of_a_ != nullptr) {
      wait_for_previous_kernel();
      factors.of_a = *of_a_;
    }
    return factors;
  }

 private:
  const float* of_a_;
  const float* of_b_;
  const float* of_gates_;
  std::int64_t batch_pitch_;
  int first_value_;  ///< The first row of B that is no gate, if the gates all come first; else 0.
  int gate_parity_;  ///< Otherwise 0 if the gates are the even rows, and 1 if the odd ones.
};

struct no_tensor_factors {
  struct loaded {};
  explicit no_tensor_factors(const call& /*what*/) {}
};

}  // namespace tdm::gemm::detail::inline TDM_TARGET
#endif
