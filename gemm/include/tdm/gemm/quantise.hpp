// Turns floats into block-scaled elements. The host and the device run the same functions.
//
// A block of zeros has scale code 0. Subnormal inputs count at their value. A block with an
// infinity or a NaN gets the scale that means NaN, and zeros for elements. Elements saturate.
#pragma once

#include "tdm/gemm/formats.hpp"
#include "tdm/integer.hpp"
#include "tdm/minifloat.hpp"

namespace tdm::gemm {

struct quantiser {
  element_format element = element_format::fp4;
  scale_format scale = scale_format::e8m0;
  int block = 32;
  gemm::rounding rounding{};
  /// Divides every value first. Only with E4M3 and E5M3 scales, whose range is narrow. Those scales
  /// are the block's largest magnitude over the largest element, rounded to nearest.
  float factor = 1;
  /// Rows to a scale. Only f32 scales, which go with `element_format::fp8`, can have more than 1.
  /// Those scales are powers of two too, and their `block` may be any length.
  int block_rows = 1;
};

struct quantise_arguments {
  const void* values = nullptr;  ///< `rows` by `columns`, with no gaps.
  data_type type = data_type::f32;
  std::int64_t rows = 0;
  std::int64_t columns = 0;  ///< A multiple of the block, except with f32 scales.
  std::uint8_t* elements = nullptr;
  std::uint8_t* scales = nullptr;
  float* f32_scales = nullptr;  ///< In place of `scales`: one for each block, whole or not.
  /// `f32_scales` has a row for each block of columns, as the GEMM takes those of A.
  bool transposed_scales = false;
};

/// For host memory. Throws `invalid_argument`.
TDM_GEMM_API void quantise(const quantiser& how, const quantise_arguments& data);

/// The `how.block` values that one block of packed elements and its one-byte scale stand for.
TDM_GEMM_API void dequantise_block(const quantiser& how, const std::uint8_t* elements,
                                   std::uint8_t scale, float* values);

namespace detail {

using meta::bit_cast;

TDM_HOST_DEVICE constexpr minifloat minifloat_of(element_format format) {
  switch (format) {
    case element_format::fp8: return tdm::minifloat_of<fp8_e4m3>();
    case element_format::bf8: return tdm::minifloat_of<fp8_e5m2>();
    case element_format::fp6: return tdm::minifloat_of<fp6_e2m3>();
    case element_format::bf6: return tdm::minifloat_of<fp6_e3m2>();
    default: return tdm::minifloat_of<fp4>();
  }
}

/// For E4M3 and E5M3. The code after the largest is NaN.
TDM_HOST_DEVICE constexpr minifloat minifloat_of(scale_format format) {
  return format == scale_format::e4m3 ? tdm::minifloat_of<fp8_e4m3>()
                                      : tdm::minifloat_of<scale_e5m3>();
}

inline constexpr std::uint32_t infinity_bits = 0x7f800000;
inline constexpr std::uint32_t e8m0_nan = 255;

/// The scale of a block whose largest magnitude has these f32 bits.
TDM_HOST_DEVICE constexpr std::uint32_t e8m0_scale(std::uint32_t largest, minifloat element,
                                                   scale_rule rule) {
  if (largest >= infinity_bits) return e8m0_nan;
  if (rule == scale_rule::even) largest += 1U << (22 - element.mantissa_bits);
  if (rule == scale_rule::round_up)
    largest += 0x7fffff - (element.widened(element.largest) & 0x7fffff);
  const int code = static_cast<int>(largest >> 23) - element.top_exponent();
  return code < 0 ? 0 : code;
}

/// What the values of a block are multiplied by: an exact power of two.
TDM_HOST_DEVICE float e8m0_reciprocal(std::uint32_t code) {
  return bit_cast<float>((254 - code) << 23);
}

TDM_HOST_DEVICE float load_as_float(const void* values, data_type type, std::int64_t index) {
  if (type == data_type::f32) return static_cast<const float*>(values)[index];
  if (type == data_type::bf16) return static_cast<float>(static_cast<const bf16*>(values)[index]);
  return static_cast<float>(static_cast<const f16*>(values)[index]);
}

/// Quantises block number `index` of the whole matrix.
TDM_HOST_DEVICE void quantise_block(const quantiser& how, const quantise_arguments& data,
                                    std::int64_t index) {
  const minifloat element = minifloat_of(how.element);
  const auto value = [&](int i) {
    return load_as_float(data.values, data.type, index * how.block + i);
  };
  std::uint32_t largest = 0;
  for (int i = 0; i < how.block; ++i) {
    const std::uint32_t magnitude = bit_cast<std::uint32_t>(value(i)) & 0x7fffffff;
    largest = magnitude > largest ? magnitude : largest;
  }

  const bool finite = largest < infinity_bits;
  const bool power_of_two = how.scale == scale_format::e8m0;
  std::uint32_t scale = e8m0_scale(largest, element, how.rounding.scale);
  float divisor = 1;
  if (!power_of_two) {
    const minifloat format = minifloat_of(how.scale);
    const float wanted = bit_cast<float>(largest) / element.decode(element.largest) / how.factor;
    scale = finite ? format.encode(bit_cast<std::uint32_t>(wanted)) : format.largest + 1;
    divisor = format.decode(scale) * how.factor;
  }
  data.scales[index] = static_cast<std::uint8_t>(scale);

  const int bits = bits_of(how.element);
  std::uint8_t* out = data.elements + index * (how.block * bits / 8);
  std::uint32_t pending = 0;
  int pending_bits = 0;
  for (int i = 0; i < how.block; ++i) {
    if (finite && divisor != 0) {
      const auto scaled = bit_cast<std::uint32_t>(power_of_two ? value(i) * e8m0_reciprocal(scale)
                                                               : value(i) / divisor);
      pending |=
          (element.encode(scaled & 0x7fffffff, how.rounding.ties == tie_rule::away_from_zero) |
           (scaled >> 31) << (bits - 1))
          << pending_bits;
    }
    pending_bits += bits;
    if (pending_bits >= 8) {
      *out++ = static_cast<std::uint8_t>(pending);
      pending >>= 8;
      pending_bits -= 8;
    }
  }
}

/// The same with an f32 scale, by `count` threads together, of which this is number `own`.
/// `largest_of_all` gives each of them the largest of their numbers.
template <class Join>
TDM_HOST_DEVICE void quantise_fp8_block(const quantiser& how, const quantise_arguments& data,
                                        std::int64_t index, int own, int count,
                                        Join largest_of_all) {
  constexpr minifloat element = minifloat_of(element_format::fp8);
  const std::int64_t in_row = integer::ceil_div<std::int64_t>(data.columns, how.block);
  const std::int64_t top = index / in_row * how.block_rows;
  const std::int64_t left = index % in_row * how.block;
  const auto each_element = [&](auto body) TDM_INLINE {
    for (std::int64_t row = top; row < integer::min(top + how.block_rows, data.rows); ++row) {
      for (std::int64_t i = left + own; i < integer::min(left + how.block, data.columns);
           i += count)
        body(row * data.columns + i, load_as_float(data.values, data.type, row * data.columns + i));
    }
  };
  std::uint32_t largest = 0;
  each_element([&](std::int64_t /*at*/, float value) TDM_INLINE {
    const std::uint32_t magnitude = bit_cast<std::uint32_t>(value) & 0x7fffffff;
    largest = magnitude > largest ? magnitude : largest;
  });
  // Code 0 would be a subnormal float.
  std::uint32_t scale = e8m0_scale(largest_of_all(largest), element, how.rounding.scale);
  scale = scale == 0 ? 1 : scale;
  const std::int64_t place =
      data.transposed_scales
          ? index % in_row * integer::ceil_div(data.rows, how.block_rows) + index / in_row
          : index;
  if (own == 0)
    data.f32_scales[place] = bit_cast<float>(scale == e8m0_nan ? 0x7fc00000 : scale << 23);
  each_element([&](std::int64_t at, float value) TDM_INLINE {
    const auto scaled =
        bit_cast<std::uint32_t>(scale == e8m0_nan ? 0 : value * e8m0_reciprocal(scale));
    data.elements[at] = static_cast<std::uint8_t>(
        element.encode(scaled & 0x7fffffff, how.rounding.ties == tie_rule::away_from_zero) |
        scaled >> 31 << 7);
  });
}

/// Throws unless the arguments make sense, and returns the number of blocks.
std::int64_t checked_blocks(const quantiser& how, const quantise_arguments& data);

}  // namespace detail
}  // namespace tdm::gemm
