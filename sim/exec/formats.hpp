// The small floating-point formats, written apart from the library's own so that each can be
// tested against the other.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>

namespace tdm::sim {

/// The first four are numbered as in the MODE register.
enum class rounding : std::uint8_t { nearest, up, down, toward_zero, stochastic };

struct narrowing {
  rounding way = rounding::nearest;
  bool saturates = false;    ///< A finite value that is too large gives the largest number.
  std::uint32_t random = 0;  ///< Stochastic rounding adds this fraction of 2^32 to the last place.
};

/// For the exponents of normal doubles.
inline double power_of_two(int exponent) {
  return std::bit_cast<double>(static_cast<std::uint64_t>(exponent + 1023) << 52);
}

/// One step of the chip's random-number generator, a linear-feedback shift register.
inline std::uint32_t next_random(std::uint32_t seed) { return seed << 1 ^ (seed >> 31) * 197; }

struct float_format {
  enum class top : std::uint8_t { ieee, one_nan, finite };

  int exponent_bits;
  int mantissa_bits;
  top special;
  bool has_sign = true;

  [[nodiscard]] constexpr int magnitude_bits() const { return exponent_bits + mantissa_bits; }
  [[nodiscard]] constexpr int width() const { return magnitude_bits() + (has_sign ? 1 : 0); }
  [[nodiscard]] constexpr int bias() const { return (1 << (exponent_bits - 1)) - 1; }
  [[nodiscard]] constexpr std::uint32_t all_ones() const { return (1U << magnitude_bits()) - 1; }
  [[nodiscard]] constexpr std::uint32_t largest_finite() const {
    if (special == top::ieee) return all_ones() - (1U << mantissa_bits);
    return special == top::one_nan ? all_ones() - 1 : all_ones();
  }

  [[nodiscard]] double decode(std::uint32_t code) const {
    const std::uint32_t magnitude = code & all_ones();
    const int exponent = static_cast<int>(magnitude >> mantissa_bits);
    const std::uint32_t mantissa = magnitude & ((1U << mantissa_bits) - 1);
    double value = (mantissa | (exponent == 0 ? 0 : 1U << mantissa_bits)) *
                   power_of_two(std::max(exponent, 1) - bias() - mantissa_bits);
    if (magnitude > largest_finite()) {
      value = special == top::ieee && mantissa == 0 ? std::numeric_limits<double>::infinity()
                                                    : std::numeric_limits<double>::quiet_NaN();
    }
    return has_sign && ((code >> magnitude_bits()) & 1) != 0 ? -value : value;
  }

  /// Ties go to even. Overflow gives the next code up if there is one, and else saturates.
  [[nodiscard]] std::uint32_t encode(double value, narrowing how = {}) const {
    const std::uint32_t sign = has_sign && std::signbit(value) ? 1U << magnitude_bits() : 0;
    const std::uint32_t overflow = std::min(largest_finite() + 1, all_ones());
    if (std::isnan(value)) {
      return sign | (special == top::ieee ? overflow | 1U << (mantissa_bits - 1) : overflow);
    }
    if (std::isinf(value)) return sign | overflow;
    const double size = std::abs(value);
    const int exponent =
        std::max(static_cast<int>(std::bit_cast<std::uint64_t>(size) >> 52) - 1023, 1 - bias());
    const double units = size * power_of_two(mantissa_bits - exponent);
    const auto whole = static_cast<std::uint32_t>(units);
    const double rest = units - whole;
    const bool inward = how.way == rounding::toward_zero ||
                        how.way == (std::signbit(value) ? rounding::up : rounding::down);
    bool rises = !inward && rest > 0;
    if (how.way == rounding::nearest) rises = rest > 0.5 || (rest == 0.5 && whole % 2 != 0);
    if (how.way == rounding::stochastic) rises = rest + how.random * 0x1p-32 >= 1;
    const std::uint32_t code = whole + (rises ? 1 : 0) + ((exponent + bias() - 1) << mantissa_bits);
    if (code <= largest_finite()) return sign | code;
    return sign | (inward || how.saturates ? largest_finite() : overflow);
  }
};

inline constexpr float_format f16_format{5, 10, float_format::top::ieee};
inline constexpr float_format bf16_format{8, 7, float_format::top::ieee};
inline constexpr float_format fp8_format{4, 3, float_format::top::one_nan};
inline constexpr float_format bf8_format{5, 2, float_format::top::ieee};
inline constexpr float_format fp6_format{2, 3, float_format::top::finite};
inline constexpr float_format bf6_format{3, 2, float_format::top::finite};
inline constexpr float_format fp4_format{2, 1, float_format::top::finite};
inline constexpr float_format e5m3_format{5, 3, float_format::top::one_nan, false};

inline double decode_e8m0(std::uint32_t code) {
  return code == 255 ? std::numeric_limits<double>::quiet_NaN()
                     : power_of_two(static_cast<int>(code) - 127);
}

}  // namespace tdm::sim
