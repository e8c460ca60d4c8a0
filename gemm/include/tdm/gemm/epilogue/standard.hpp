// The GEMM's own epilogue: alpha, a bias, an activation, a gate and a residual.
#pragma once

#include "tdm/gemm/epilogue/epilogue.hpp"

#if TDM_GPU_COMPILER
namespace tdm::gemm::inline TDM_TARGET {

/// Applies one of the activations that need no gate.
template <int Count>
TDM_DEVICE void activate(activation function, quad (&sums)[Count]) {
  if (function == activation::relu) {
    each_sum(sums, [](float x) TDM_INLINE { return relu(x); });
  } else if (function == activation::silu) {
    each_sum(sums, [](float x) TDM_INLINE { return silu(x); });
  } else if (function == activation::gelu) {
    each_sum(sums, [](float x) TDM_INLINE { return gelu(x); });
  } else if (function == activation::gelu_tanh) {
    each_sum(sums, [](float x) TDM_INLINE { return gelu_tanh(x); });
  } else if (function == activation::relu2) {
    each_sum(sums, [](float x) TDM_INLINE { return relu(x) * relu(x); });
  }
}

/// `activation(alpha * sum + bias) + residual`. With a gate it takes the sums in pairs, first the
/// gate and then the value.
///
/// If `Fixed`, it serves only calls whose `epilogue_form` is `Form` and whose matrices are made of
/// aligned vectors, and holds no code for any other. The results have the same bits either way.
template <bool Fixed, epilogue_form Form = epilogue_form{}>
class basic_epilogue : public quad_epilogue_base {
  static constexpr bool may_have_values_first = !Fixed || Form.has_separate_gate;

 public:
  static constexpr bool applies_arguments = true;
  static constexpr bool has_column_values = !Fixed || Form.has_bias;

  explicit basic_epilogue(const call& what)
      : form_(epilogue_form_of(what)),
        alpha_(what.data.alpha),
        limit_(what.data.limit.value_or(
            form_.function == activation::gpt_oss ? 7 : __builtin_huge_valf())),
        values_first_(what.has_values_first()),
        bias_(what.data.gate.bias != nullptr && !values_first_ ? what.data.gate.bias
                                                               : what.data.bias.data),
        bias_batch_pitch_(what.data.bias.batch_pitch),
        residual_(what.residual.data),
        residual_pitch_(what.residual.pitch[1]),
        residual_batch_pitch_(what.residual.pitch[0]) {
    const arguments& data = what.data;
    if (what.chosen.problem.gate == gating::halves) {
      odd_bias_ = what.chosen.problem.n / 2;
    } else if (data.gate.bias != nullptr) {
      odd_bias_ = bytes_between(bias_, values_first_ ? data.gate.bias : data.bias.data) /
                  size_of(data.bias.type);
    }
    interleaves_bias_ = what.chosen.problem.gate == gating::halves || data.gate.bias != nullptr;
    constexpr epilogue_form fixed = Form;
    if (Fixed && (form_ != fixed || !has_aligned_vectors(what) || interleaves_bias_))
      throw invalid_argument("the kernel's epilogue was compiled for calls of another form");
  }

  /// For a kernel that adds the residual later.
  void leave_out_residual()
    requires(!Fixed)
  {
    form_.has_residual = false;
  }

  [[nodiscard]] bool is_identity() const { return alpha_ == 1 && form_.has_only_alpha(); }
  [[nodiscard]] TDM_DEVICE bool halves_columns() const { return form().gated; }

  /// The bias of a column of the tile.
  [[nodiscard]] TDM_DEVICE float column_value(const output_tile& tile, int column) const {
    if (!form().has_bias || column >= tile.columns) return no_bias_;
    column += tile.column;
    const std::int64_t index =
        tile.batch * bias_batch_pitch_ +
        (!Fixed && interleaves_bias_ ? (column >> 1) + (column & 1) * odd_bias_ : column);
    if (form().bias_type == data_type::f32) return static_cast<const float*>(bias_)[index];
    const std::uint16_t bits = static_cast<const std::uint16_t*>(bias_)[index];
    return form().bias_type == data_type::bf16 ? float(meta::bit_cast<bf16>(bits))
                                               : float(meta::bit_cast<f16>(bits));
  }

  /// Two threads ask for each row of the residual, which has at most 256 columns in a tile.
  TDM_DEVICE void prefetch(const output_tile& tile) const {
    if constexpr (Fixed && Form.has_residual) {
      const int row = thread_id() / 2;
      meta::static_for<2>([&](int i) TDM_INLINE {
        const quad_place at{row, 64 * (2 * i + thread_id() % 2)};
        arch::prefetch_if(tile.holds(at), residual_at(tile, at));
      });
    }
  }

  template <int Count>
  TDM_DEVICE void apply(quad (&sums)[Count], const quad_place (&at)[Count],
                        const output_tile& tile) const {
    if (Fixed || tile.column_values != nullptr || form().has_bias || alpha_ != 1) {
      quad bias[Count];
      meta::static_for<Count>([&](int i) TDM_INLINE { bias[i] = bias_at(tile, at[i].column); });
      TDM_UNROLL
      for (int n = 0; n < 4 * Count; ++n)
        sums[n / 4].at[n % 4] =
            __builtin_fmaf(alpha_, sums[n / 4].at[n % 4], bias[n / 4].at[n % 4]);
    }
    if (form().gated) {
      apply_gate(sums);
    } else {
      activate(form().function, sums);
    }
    if (form().has_residual) add_residual(sums, at, tile);
  }

 private:
  template <class T, int Count>
  struct alignas(Count * sizeof(T)) vector_of {
    T at[Count];
  };

  [[nodiscard]] TDM_DEVICE epilogue_form form() const {
    constexpr epilogue_form fixed = Form;
    return Fixed ? fixed : form_;
  }

  [[nodiscard]] TDM_DEVICE quad bias_at(const output_tile& tile, int column) const {
    if (has_column_values && tile.column_values != nullptr)
      return *reinterpret_cast<const quad*>(tile.column_values + column);
    if constexpr (Fixed && Form.has_bias) {
      // The column is clamped and the bias is read as constant memory, so the compiler can use one
      // load for all rows.
      using bias_type = type_of<Form.bias_type>;
      const auto four = arch::load_constant(reinterpret_cast<const vector_of<bias_type, 4>*>(
          static_cast<const bias_type*>(bias_) + tile.batch * bias_batch_pitch_ +
          max(tile.column + min(column, tile.columns - 4), 0)));
      return {{float(four.at[0]), float(four.at[1]), float(four.at[2]), float(four.at[3])}};
    } else {
      const auto value = [&](int j) TDM_INLINE { return column_value(tile, column + j); };
      return {{value(0), value(1), value(2), value(3)}};
    }
  }

  template <int Count>
  TDM_DEVICE void apply_gate(quad (&sums)[Count]) const {
    if (may_have_values_first && values_first_) {
      meta::static_for<Count>([&](int i) TDM_INLINE {
        sums[i] = {{sums[i].at[1], sums[i].at[0], sums[i].at[3], sums[i].at[2]}};
      });
    }
    // The gates of two quads make one quad.
    quad gates[(Count + 1) / 2] = {};
    TDM_UNROLL
    for (int n = 0; n < 2 * Count; ++n) gates[n / 4].at[n % 4] = sums[n / 2].at[2 * (n % 2)];
    // Written with comparisons, which keep a NaN where `min` would drop it.
    each_sum(gates, [&](float x) TDM_INLINE { return x > limit_ ? limit_ : x; });
    const bool is_gpt_oss = form().function == activation::gpt_oss;
    if (is_gpt_oss) {
      each_sum(gates, [](float x) TDM_INLINE { return x * sigmoid(1.702F * x); });
    } else {
      activate(form().function, gates);
    }
    TDM_UNROLL
    for (int n = 0; n < 2 * Count; ++n) {
      const float value = sums[n / 2].at[2 * (n % 2) + 1];
      const float limited = value > limit_ ? limit_ : value < -limit_ ? -limit_ : value;
      sums[n / 2].at[n % 2] = gates[n / 4].at[n % 4] * (is_gpt_oss ? limited + 1 : limited);
    }
  }

  /// The residual's first element for the quad of sums at a place in the tile.
  [[nodiscard]] TDM_DEVICE const char* residual_at(const output_tile& tile, quad_place at) const {
    const int shift = form().gated ? 1 : 0;
    const int size = size_of(form().output_type);
    const char* const corner =
        static_cast<const char*>(residual_) +
        (tile.batch * residual_batch_pitch_ + tile.row * residual_pitch_ + (tile.column >> shift)) *
            size;
    if constexpr (Fixed)
      return corner +
             std::int64_t{at.row * static_cast<int>(residual_pitch_) + (at.column >> shift)} * size;
    return corner + (at.row * residual_pitch_ + (at.column >> shift)) * size;
  }

  /// The residual may be C itself, so a sum outside the tile must not read another thread's
  /// element.
  template <int Count>
  TDM_DEVICE void add_residual(quad (&sums)[Count], const quad_place (&at)[Count],
                               const output_tile& tile) const {
    // If the compiler fused this with the activation's last multiplication in some kernels and not
    // in others, their results would differ.
    const auto add = [](float& sum, float residual)
                         TDM_INLINE { sum = arch::add_unfused(sum, residual); };
    if constexpr (Fixed) {
      constexpr int width = Form.gated ? 2 : 4;
      using elements = vector_of<type_of<Form.output_type>, width>;
      std::uint32_t words[Count][sizeof(elements) / 4] = {};
      meta::static_for<Count>([&](int i) TDM_INLINE {
        arch::load_if(tile.holds(at[i]), residual_at(tile, at[i]), words[i]);
      });
      meta::static_for<Count>([&](int i) TDM_INLINE {
        const auto loaded = meta::bit_cast<elements>(words[i]);
        meta::static_for<width>([&](int j) TDM_INLINE { add(sums[i].at[j], float(loaded.at[j])); });
      });
    } else {
      const data_type type = form().output_type;
      std::uint32_t bits[Count][4] = {};
      meta::static_for<Count>([&](int i) TDM_INLINE {
        const char* const first = residual_at(tile, at[i]);
        const int count = at[i].row < tile.rows
                              ? min(4, tile.columns - at[i].column) >> (form().gated ? 1 : 0)
                              : 0;
        meta::static_for<4>([&](int j) TDM_INLINE {
          if (j < count && type == data_type::f32)
            bits[i][j] = reinterpret_cast<const std::uint32_t*>(first)[j];
          if (j < count && type != data_type::f32)
            bits[i][j] = reinterpret_cast<const std::uint16_t*>(first)[j];
        });
      });
      const int widening = type == data_type::bf16 ? 16 : 0;
      TDM_UNROLL
      for (int n = 0; n < 4 * Count; ++n) {
        const std::uint32_t code = bits[n / 4][n % 4];
        const auto as_f16 = float(meta::bit_cast<f16>(static_cast<std::uint16_t>(code)));
        add(sums[n / 4].at[n % 4],
            type == data_type::f16 ? as_f16 : meta::bit_cast<float>(code << widening));
      }
    }
  }

  epilogue_form form_;
  float alpha_;
  /// Adding minus zero changes no sum. As a constant, it would let the compiler fuse alpha's
  /// multiplication into the activation, and so change the bits.
  float no_bias_ = -0.0F;
  float limit_;        ///< Of the gate and the value; infinity for none.
  bool values_first_;  ///< As in `call::has_values_first`.
  /// Whether the even columns and the odd columns take their biases from two separate arrays.
  bool interleaves_bias_ = false;
  std::int64_t odd_bias_ = 0;  ///< The elements from the even columns' array to the odd columns'.
  const void* bias_;
  std::int64_t bias_batch_pitch_;
  const void* residual_;
  std::int64_t residual_pitch_;
  std::int64_t residual_batch_pitch_;
};

/// Serves every call, and decides at run time what to apply.
struct standard_epilogue : basic_epilogue<false> {
  using basic_epilogue::basic_epilogue;
};

/// Serves only calls of one form.
template <epilogue_form Form>
using fixed_epilogue = basic_epilogue<true, Form>;

}  // namespace tdm::gemm::inline TDM_TARGET
#endif
