// The element types of tile math, and the conversion of one value between them.
#pragma once

#include "tdm/minifloat.hpp"

namespace tdm {
namespace detail {

template <class T, class... Choices>
inline constexpr bool is_one_of = (std::is_same_v<T, Choices> || ...);

template <class T>
inline constexpr bool is_fp8 = is_one_of<T, fp8_e4m3, fp8_e5m2>;
template <class T>
inline constexpr bool is_narrow_float = is_fp8<T> || is_one_of<T, fp6_e2m3, fp6_e3m2, fp4>;
template <class T>
inline constexpr bool is_half = is_one_of<T, bf16, f16>;
template <class T>
inline constexpr bool is_byte_integer = is_one_of<T, std::int8_t, std::uint8_t>;

}  // namespace detail

/// A type that a fragment can hold.
template <class T>
concept element_type =
    detail::is_one_of<T, float, int, scale_e8m0, scale_e5m3> || detail::is_half<T> ||
    detail::is_narrow_float<T> || detail::is_byte_integer<T>;

/// How many bits an element takes in memory and in a fragment.
template <element_type T>
inline constexpr int element_bits = std::is_same_v<T, fp4>                     ? 4
                                    : detail::is_one_of<T, fp6_e2m3, fp6_e3m2> ? 6
                                                                               : 8 * sizeof(T);

namespace detail {

/// An element's bits, in the low end of a word.
template <class T>
TDM_HOST_DEVICE std::uint32_t code_of(T value) {
  if constexpr (sizeof(T) == 4)
    return bit_cast<std::uint32_t>(value);
  else if constexpr (sizeof(T) == 2)
    return value.bits;
  else
    return bit_cast<std::uint8_t>(value);
}

template <class T>
TDM_HOST_DEVICE T from_code(std::uint32_t code) {
  if constexpr (sizeof(T) == 4)
    return bit_cast<T>(code);
  else if constexpr (sizeof(T) == 2)
    return bit_cast<T>(static_cast<std::uint16_t>(code));
  else
    return bit_cast<T>(static_cast<std::uint8_t>(code));
}

inline constexpr std::uint32_t f32_infinity = 0x7f800000;
inline constexpr std::uint32_t f32_nan = 0x7fc00000;

template <class T>
TDM_HOST_DEVICE float to_float(T value) {
  if constexpr (std::is_same_v<T, scale_e8m0>) {
    // 2^-127 is a subnormal f32.
    const std::uint32_t code = value.code;
    return bit_cast<float>(code == 255 ? f32_nan : code == 0 ? 1U << 22 : code << 23);
  } else if constexpr (is_narrow_float<T> || std::is_same_v<T, scale_e5m3>) {
    constexpr minifloat format = minifloat_of<T>();
    constexpr std::uint32_t sign = is_narrow_float<T> ? 1U << (element_bits<T> - 1) : 256;
    const std::uint32_t code = value.code & (sign - 1);
    const bool infinite = std::is_same_v<T, fp8_e5m2> && code == format.largest + 1;
    const float size = code <= format.largest
                           ? format.decode(code)
                           : bit_cast<float>(infinite ? 0U + f32_infinity : 0U + f32_nan);
    return (value.code & sign) != 0 ? -size : size;
  } else {
    return static_cast<float>(value);
  }
}

/// To nearest with ties to even, between `Low` and `High`. NaN gives 0.
template <int Low, int High>
TDM_HOST_DEVICE int to_integer(float value) {
  if (value >= static_cast<float>(High)) return High;
  if (value <= static_cast<float>(Low)) return Low;
  return value > static_cast<float>(Low) ? static_cast<int>(__builtin_rintf(value)) : 0;
}

template <class T>
TDM_HOST_DEVICE T from_float(float value) {
  [[maybe_unused]] const auto bits = bit_cast<std::uint32_t>(value);
  [[maybe_unused]] const std::uint32_t magnitude = bits & 0x7fffffff;
  if constexpr (std::is_same_v<T, scale_e8m0>) {
    return from_code<T>(magnitude > f32_infinity ? 255 : min(magnitude >> 23, 254U));
  } else if constexpr (std::is_same_v<T, scale_e5m3>) {
    return from_code<T>(magnitude > f32_infinity ? 255 : minifloat_of<T>().encode(magnitude));
  } else if constexpr (is_narrow_float<T>) {
    if (magnitude > f32_infinity) return from_code<T>(is_fp8<T> ? 0x7f : 0);
    return from_code<T>(minifloat_of<T>().encode(magnitude) | bits >> 31 << (element_bits<T> - 1));
  } else if constexpr (std::is_same_v<T, int>) {
    return to_integer<INT32_MIN, INT32_MAX>(value);
  } else if constexpr (is_byte_integer<T>) {
    constexpr int low = std::is_signed_v<T> ? -128 : 0;
    return static_cast<T>(to_integer<low, low + 255>(value));
  } else {
    return T(value);
  }
}

}  // namespace detail

/// A value as another element type, by way of f32, to nearest with ties to even. Integers and
/// floats of 8 bits or fewer saturate, even from an infinity. A NaN stays one, or is 0 in a type
/// that has none. The two scales drop the sign, and `scale_e8m0` takes just the exponent.
template <element_type To, element_type From>
TDM_HOST_DEVICE To convert(From value) {
  if constexpr (std::is_same_v<To, From>)
    return value;
  else
    return detail::from_float<To>(detail::to_float(value));
}

}  // namespace tdm
