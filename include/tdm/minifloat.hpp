// Floats of 8, 6 and 4 bits, and the scales that go with them. The host and both targets agree on
// every bit.
#pragma once

#include "tdm/numeric.hpp"

namespace tdm {

/// The magnitudes of a small float format.
struct minifloat {
  int mantissa_bits;
  int bias;
  std::uint32_t largest;  ///< The code of the largest finite value.

  /// The exponent of the largest finite value.
  [[nodiscard]] TDM_HOST_DEVICE constexpr int top_exponent() const {
    return static_cast<int>(largest >> mantissa_bits) - bias;
  }

  /// The f32 bits of a normal value.
  [[nodiscard]] TDM_HOST_DEVICE constexpr std::uint32_t widened(std::uint32_t code) const {
    return (code << (23 - mantissa_bits)) + ((127U - bias) << 23);
  }

  /// The value of a finite code that has no sign.
  [[nodiscard]] TDM_HOST_DEVICE float decode(std::uint32_t code) const {
    const auto smallest_normal = meta::bit_cast<float>(widened(1U << mantissa_bits));
    if (code >> mantissa_bits != 0) return meta::bit_cast<float>(widened(code));
    return meta::bit_cast<float>(widened(code | 1U << mantissa_bits)) - smallest_normal;
  }

  /// The nearest code to the f32 magnitude with these bits. It saturates, and a tie goes to the
  /// even code unless it is sent away from zero.
  [[nodiscard]] TDM_HOST_DEVICE constexpr std::uint32_t encode(std::uint32_t magnitude,
                                                               bool ties_away = false) const {
    if (magnitude >= widened(largest)) return largest;
    const int below_normal = 128 - bias - static_cast<int>(magnitude >> 23);
    const int shift = 23 - mantissa_bits + (below_normal > 0 ? below_normal : 0);
    if (shift > 24) return 0;
    const std::uint32_t fixed =
        below_normal > 0 ? (magnitude & 0x7fffff) | 0x800000 : magnitude - widened(0);
    if (!ties_away) return integer::shift_to_nearest(fixed, shift);
    return (fixed + (1U << (shift - 1))) >> shift;
  }
};

// Each of these holds a code. `convert`, in tdm/math/elements.hpp, gives and takes their values.

/// OCP FP8 with 4 bits of exponent: up to 448, with a NaN and no infinity. NVFP4's scale, too.
struct fp8_e4m3 {
  std::uint8_t code;
};
/// OCP FP8 with 5 bits of exponent: up to 57344, with infinities and NaNs.
struct fp8_e5m2 {
  std::uint8_t code;
};
/// FP6 up to 7.5. In memory, four lie in three bytes, the first in the lowest bits.
struct fp6_e2m3 {
  std::uint8_t code;
};
/// FP6 up to 28, packed in the same way.
struct fp6_e3m2 {
  std::uint8_t code;
};
/// The scale 2^(code - 127). Code 255 is NaN.
struct scale_e8m0 {
  std::uint8_t code;
};
/// An unsigned scale with 5 bits of exponent and 3 of mantissa. Code 255 is NaN.
struct scale_e5m3 {
  std::uint8_t code;
};

/// The magnitudes of one of these types, or of `fp4`. `scale_e8m0` has no mantissa to describe.
template <class T>
TDM_HOST_DEVICE constexpr minifloat minifloat_of() {
  if constexpr (std::is_same_v<T, fp8_e4m3>)
    return {3, 7, 0x7e};
  else if constexpr (std::is_same_v<T, fp8_e5m2>)
    return {2, 15, 0x7b};
  else if constexpr (std::is_same_v<T, fp6_e2m3>)
    return {3, 1, 0x1f};
  else if constexpr (std::is_same_v<T, fp6_e3m2>)
    return {2, 3, 0x1f};
  else if constexpr (std::is_same_v<T, scale_e5m3>)
    return {3, 15, 0xfe};
  else {
    static_assert(std::is_same_v<T, fp4>,
                  "tdm::minifloat_of: the type must be a float of 8, 6 or 4 bits");
    return {1, 1, 0x7};
  }
}

}  // namespace tdm
