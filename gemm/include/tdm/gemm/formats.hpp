// The number formats of a GEMM's inputs and output, and which of them go together.
#pragma once

#include "tdm/config.hpp"

/// Marks what the GEMM libraries export. The tag names the layout of the structures, so that a
/// program that was built for another layout fails to load, and does not misread them.
#define TDM_GEMM_API __attribute__((visibility("default"), abi_tag("v2")))

namespace tdm::gemm {

/// The type of a matrix's elements. C, a bias and a residual have one of the first three.
///
/// The others go with block scales, and are packed along K, the first element in the lowest bits.
/// They are OCP's E4M3, E5M2, E2M3, E3M2 and E2M1, in the order of gfx1250's matrix instruction.
enum class data_type : std::uint8_t { bf16, f16, f32, fp8, bf8, fp6, bf6, fp4 };
using element_format = data_type;

/// Whether the type is one of those that go with block scales.
TDM_HOST_DEVICE constexpr bool is_quantised(data_type type) {
  return type >= data_type::fp8 && type <= data_type::fp4;
}

/// E5M3 is unsigned. f32 scales go with FP8 elements, as checkpoints hold them.
enum class scale_format : std::uint8_t { e8m0, e5m3, e4m3, none, f32 };

/// As the `block` of FP8 weights: one scale for all of a row.
inline constexpr int whole_row = 1 << 26;

struct input_format {
  element_format a = element_format::bf16;
  element_format b = element_format::bf16;
  scale_format a_scale = scale_format::none;
  scale_format b_scale = scale_format::none;
  /// Elements of a row to a scale: 32 or 16, any multiple of 32 for f32 scales, or 0 for no scales.
  int block = 0;
  /// A is given as bf16, with no scales, and the GEMM quantises it. MXFP4 only.
  bool quantise_a = false;
  /// Rows of B to a scale. Only f32 scales can have more than 1.
  std::uint16_t block_rows = 1;

  [[nodiscard]] TDM_HOST_DEVICE constexpr bool scaled() const { return block != 0; }
  /// Only B is quantised, and it is widened to A's 16-bit type in registers.
  [[nodiscard]] TDM_HOST_DEVICE constexpr bool weights_only() const {
    return scaled() && a <= element_format::f16;
  }
  /// Whether a call gives `a_scales`.
  [[nodiscard]] TDM_HOST_DEVICE constexpr bool has_a_scales() const {
    return a_scale != scale_format::none && !quantise_a;
  }
  /// A and B both have one-byte scales, which gfx1250's matrix unit applies.
  [[nodiscard]] TDM_HOST_DEVICE constexpr bool microscaled() const {
    return scaled() && a_scale < scale_format::none;
  }
  friend constexpr bool operator==(const input_format&, const input_format&) = default;
};

namespace formats {
using enum scale_format;
inline constexpr input_format bf16{};
inline constexpr input_format f16{element_format::f16, element_format::f16};
inline constexpr input_format mxfp8{element_format::fp8, element_format::fp8, e8m0, e8m0, 32};
inline constexpr input_format mxfp6{element_format::fp6, element_format::fp6, e8m0, e8m0, 32};
inline constexpr input_format mxfp4{element_format::fp4, element_format::fp4, e8m0, e8m0, 32};
inline constexpr input_format mxfp8_mxfp4{element_format::fp8, element_format::fp4, e8m0, e8m0, 32};
inline constexpr input_format nvfp4{element_format::fp4, element_format::fp4, e4m3, e4m3, 16};
inline constexpr input_format bf16_mxfp4{
    element_format::fp4, element_format::fp4, e8m0, e8m0, 32, true};
/// Both in FP8, with f32 scales for each 1 x 128 of A and each 128 x 128 of B. Those of A
/// lie transposed, as [ceil(K / 128), M], so that a wave reads a step's in one piece.
inline constexpr input_format fp8_block{
    element_format::fp8, element_format::fp8, f32, f32, 128, false, 128};
}  // namespace formats

/// How a checkpoint holds quantised weights.
enum class weight_format : std::uint8_t {
  fp8_block,  ///< E4M3, and an f32 scale for each 128 x 128. Change `block` and `block_rows` for
              ///< others.
  fp8_row,    ///< E4M3, and an f32 scale for each row.
  mxfp4,      ///< E2M1, and an E8M0 scale for each 32.
  nvfp4,      ///< E2M1, an E4M3 scale for each 16, and `arguments::b_factor`.
};

/// The format in which A stays as it is in `activations`, bf16 or f16, and B is quantised.
constexpr input_format with_weights(const input_format& activations, weight_format weights) {
  using enum scale_format;
  constexpr element_format fp8 = element_format::fp8, fp4 = element_format::fp4;
  const element_format a = activations.a;
  switch (weights) {
    case weight_format::fp8_block: return {a, fp8, none, f32, 128, false, 128};
    case weight_format::fp8_row: return {a, fp8, none, f32, whole_row};
    case weight_format::mxfp4: return {a, fp4, none, e8m0, 32};
    default: return {a, fp4, none, e4m3, 16};
  }
}

/// How B and all scales lie in memory. A's elements are always row-major.
enum class input_layout : std::uint8_t {
  row_major,    ///< B is [N,K].
  preshuffled,  ///< Block-scaled formats, as aiter keeps them for gfx1250; see shuffle.hpp.
  kn,           ///< B is [K,N], row-major. bf16 and f16 only.
  /// MXFP4 or NVFP4 weights beside a bf16 A, after `tdm::repack_fp4`. Only Hopper needs this, and
  /// only Hopper takes it.
  repacked,
};

/// What is applied to `alpha * sum + bias`, or with a gate to the gate's half of those values.
enum class activation : std::uint8_t {
  none,
  relu,
  gelu,       ///< The exact form, `x * (1 + erf(x / sqrt(2))) / 2`.
  gelu_tanh,  ///< Its approximation by tanh.
  silu,       ///< `x * sigmoid(x)`.
  /// Needs a gate. It is `gate * sigmoid(1.702 * gate) * (value + 1)`, and `arguments::limit` is 7
  /// unless another is given.
  gpt_oss,
  relu2,  ///< The square of ReLU.
};

/// With a gate, B's N rows are N/2 gates and N/2 values, and C is [M,N/2]: `activation(gate) *
/// value`.
enum class gating : std::uint8_t {
  none,
  halves,       ///< The first N/2 rows are the gates. This takes a workspace and a second launch.
  interleaved,  ///< The even rows are the gates.
  /// The gates and the values are two matrices of N/2 rows, `arguments::gate` and `arguments::b`,
  /// which are read where they lie, in one launch.
  separate,
};

/// How a block's largest magnitude becomes its E8M0 scale.
enum class scale_rule : std::uint8_t {
  ocp,       ///< Its exponent minus that of the type's largest value. Values may clip.
  even,      ///< The same, after rounding it to the element's precision.
  round_up,  ///< The smallest power of two under which nothing clips.
};

enum class tie_rule : std::uint8_t { to_even, away_from_zero };

struct rounding {
  scale_rule scale = scale_rule::round_up;
  tie_rule ties = tie_rule::to_even;
};

/// In bytes, of bf16, f16 or f32.
TDM_HOST_DEVICE constexpr int size_of(data_type type) { return type == data_type::f32 ? 4 : 2; }

TDM_HOST_DEVICE constexpr int bits_of(data_type type) {
  constexpr int widths[] = {16, 16, 32, 8, 8, 6, 6, 4};
  return widths[static_cast<int>(type)];
}

constexpr const char* name_of(data_type type) {
  constexpr const char* names[] = {"bf16", "f16", "f32", "fp8", "bf8", "fp6", "bf6", "fp4"};
  return names[static_cast<int>(type)];
}

constexpr const char* name_of(scale_format format) {
  constexpr const char* names[] = {"e8m0", "e5m3", "e4m3", "none", "f32"};
  return names[static_cast<int>(format)];
}

// One text for each rule, for `static_assert` and for run time.
#define TDM_GEMM_RULE_PLAIN \
  "tdm::gemm: without scales, A and B must both be bf16 or both f16; convert one of them"
#define TDM_GEMM_RULE_BLOCK                                                                    \
  "tdm::gemm: scales go with 8-, 6- and 4-bit elements on both sides, in blocks of 16 or 32; " \
  "quantise both"
#define TDM_GEMM_RULE_FP4_SCALE \
  "tdm::gemm: only FP4 elements take E4M3 or E5M3 scales; use E8M0 for wider ones"
#define TDM_GEMM_RULE_SAME_SCALE \
  "tdm::gemm: when A and B are both FP4 their scales must be of one format; requantise one"
#define TDM_GEMM_RULE_QUANTISE \
  "tdm::gemm: the GEMM quantises A only to MXFP4; quantise other formats first"
#define TDM_GEMM_RULE_WEIGHTS                                                                    \
  "tdm::gemm: beside a 16-bit A, B must be MXFP4, NVFP4, or FP8 with f32 scales in blocks of a " \
  "multiple of 32; use with_weights"

enum class format_rule : std::uint8_t {
  none,
  plain,
  block,
  fp4_scale,
  same_scale,
  quantise,
  weights
};

/// The format that a kernel is compiled for. FP8 weights with blocks of any shape map to one of two
/// such formats, and so share their kernels.
constexpr input_format kernel_format(input_format f) {
  if (f.weights_only() && f.b_scale == scale_format::f32) {
    f.block = f.block % 128 == 0 ? 128 : 32;
    f.block_rows = 128;
  }
  return f;
}

/// The first rule that a format breaks.
constexpr format_rule broken_rule(const input_format& f) {
  using enum element_format;
  constexpr scale_format none = scale_format::none;
  constexpr scale_format e8m0 = scale_format::e8m0;
  if (f.quantise_a && (f.a != fp4 || f.a_scale != e8m0 || f.block != 32))
    return format_rule::quantise;
  if (!f.scaled()) {
    const bool fine =
        f.a == f.b && (f.a == bf16 || f.a == f16) && f.a_scale == none && f.b_scale == none;
    return fine ? format_rule::none : format_rule::plain;
  }
  if (f == formats::fp8_block) return format_rule::none;
  if (f.weights_only() && f.a_scale == none) {
    const bool is_fp8 = f.b == fp8 && f.b_scale == scale_format::f32 && f.block > 0 &&
                        f.block <= whole_row && f.block % 32 == 0 && f.block_rows > 0;
    const bool fine = is_fp8 || f == with_weights(f, weight_format::mxfp4) ||
                      f == with_weights(f, weight_format::nvfp4);
    return fine ? format_rule::none : format_rule::weights;
  }
  if ((f.block != 16 && f.block != 32) || f.block_rows != 1 || !is_quantised(f.a) ||
      !is_quantised(f.b) || f.a_scale >= none || f.b_scale >= none) {
    return format_rule::block;
  }
  if ((f.a != fp4 && f.a_scale != e8m0) || (f.b != fp4 && f.b_scale != e8m0))
    return format_rule::fp4_scale;
  if (f.a == fp4 && f.b == fp4 && f.a_scale != f.b_scale) return format_rule::same_scale;
  return format_rule::none;
}

}  // namespace tdm::gemm
