// Floating-point arithmetic of both units. Reciprocals, roots and transcendentals are the host's,
// where the chip's are accurate to about one unit in the last place.
#include <cmath>
#include <limits>
#include <numbers>

#include "sim/exec/operations.hpp"

namespace tdm::sim {
namespace {

using enum type;
using hidden = operation::hidden;

/// Prefers a number to NaN, and orders -0 below +0.
template <class F>
F lesser(F a, F b) {
  return std::isnan(b) || a < b || (a == b && std::signbit(a)) ? a : b;
}

template <class F>
F greater(F a, F b) {
  return -lesser(-a, -b);
}

template <class F>
F minimum(F a, F b) {
  return std::isunordered(a, b) ? a + b : lesser(a, b);
}

template <class F>
F maximum(F a, F b) {
  return -minimum(-a, -b);
}

template <class F>
void define_comparisons(operation_table& t, type each) {
  const auto pair = [&]<class Test>(const std::string& name, const std::string& opposite,
                                    Test test) {
    for (const std::string unit : {"v_cmp_", "s_cmp_"}) {
      t.define(unit + name + "_" + suffix(each), bit, {each, each}, test);
      t.define(unit + opposite + "_" + suffix(each), bit, {each, each},
               [](F a, F b) { return !Test{}(a, b); });
    }
  };
  pair("lt", "nlt", [](F a, F b) { return a < b; });
  pair("le", "nle", [](F a, F b) { return a <= b; });
  pair("eq", "neq", [](F a, F b) { return a == b; });
  pair("ge", "nge", [](F a, F b) { return a >= b; });
  pair("gt", "ngt", [](F a, F b) { return a > b; });
  pair("lg", "nlg", [](F a, F b) { return std::islessgreater(a, b); });
  pair("u", "o", [](F a, F b) { return std::isunordered(a, b); });
}

/// Which bit of `v_cmp_class`'s mask a value with these raw bits answers to.
template <int Width, int Mantissa>
uint in_class(uint raw, uint mask) {
  const bool negative = (raw >> (Width - 1)) != 0;
  const uint exponent = low_bits(raw, Width - 1) >> Mantissa;
  const uint fraction = low_bits(raw, Mantissa);
  const bool top = exponent == low_bits(~uint{0}, Width - 1 - Mantissa);
  if (top && fraction != 0) return mask >> (fraction >> (Mantissa - 1));
  const int size = top ? 3 : exponent != 0 ? 2 : static_cast<int>(fraction != 0);
  return mask >> (negative ? 5 - size : 6 + size);
}

template <class F>
void define_arithmetic(operation_table& t, type each) {
  const std::string s = "_" + suffix(each);
  const auto one = [&](const std::string& name, auto function) {
    for (const std::string unit : {"v_", "s_"}) t.define(unit + name + s, each, {each}, function);
  };
  const auto two = [&](const std::string& name, auto function) {
    for (const std::string unit : {"v_", "s_"}) {
      t.define(unit + name + s, each, {each, each}, function);
    }
  };
  const auto three = [&](const std::string& name, auto function) {
    for (const std::string unit : {"v_", "s_"}) {
      t.define(unit + name + s, each, {each, each, each}, function);
    }
  };
  two("add", [](F a, F b) { return a + b; });
  two("sub", [](F a, F b) { return a - b; });
  two("subrev", [](F a, F b) { return b - a; });
  two("mul", [](F a, F b) { return a * b; });
  two("mul_dx9_zero", [](F a, F b) { return a == 0 || b == 0 ? F{0} : a * b; });
  three("fma_dx9_zero", [](F a, F b, F c) { return a == 0 || b == 0 ? c : std::fma(a, b, c); });
  const auto fma = [](F a, F b, F c) { return std::fma(a, b, c); };
  for (const char* name : {"fma", "fmaak", "fmamk"}) three(name, fma);
  for (const char* name : {"v_fmac", "s_fmac"}) {
    t.define(name + s, each, {each, each, each}, fma).reading(hidden::destination);
  }

  two("min_num", [](F a, F b) { return lesser(a, b); });
  two("max_num", [](F a, F b) { return greater(a, b); });
  two("minimum", [](F a, F b) { return minimum(a, b); });
  two("maximum", [](F a, F b) { return maximum(a, b); });
  three("min3_num", [](F a, F b, F c) { return lesser(lesser(a, b), c); });
  three("max3_num", [](F a, F b, F c) { return greater(greater(a, b), c); });
  three("minmax_num", [](F a, F b, F c) { return greater(lesser(a, b), c); });
  three("maxmin_num", [](F a, F b, F c) { return lesser(greater(a, b), c); });
  three("minimum3", [](F a, F b, F c) { return minimum(minimum(a, b), c); });
  three("maximum3", [](F a, F b, F c) { return maximum(maximum(a, b), c); });
  three("minimummaximum", [](F a, F b, F c) { return maximum(minimum(a, b), c); });
  three("maximumminimum", [](F a, F b, F c) { return minimum(maximum(a, b), c); });
  three("med3_num", [](F a, F b, F c) {
    if (std::isunordered(a, b) || std::isnan(c)) return lesser(lesser(a, b), c);
    return greater(lesser(a, b), lesser(greater(a, b), c));
  });

  one("floor", [](F a) { return std::floor(a); });
  one("ceil", [](F a) { return std::ceil(a); });
  one("trunc", [](F a) { return std::trunc(a); });
  // Unlike `nearbyint`, this does not depend on the rounding mode.
  one("rndne",
      [](F a) { return std::isinf(a) ? a : std::copysign(a - std::remainder(a, F{1}), a); });
  if (each == f16) {
    one("fract", [](F a) { return minimum(a - std::floor(a), F{1 - 0x1p-11}); });
  } else {
    one("fract", [](F a) { return minimum(a - std::floor(a), std::nextafter(F{1}, F{0})); });
  }
  const auto approximate = [&](const std::string& name, auto function) {
    t.define("v_" + name + s, each, {each}, function).flushes = each == f32;
  };
  approximate("rcp", [](F a) { return 1 / a; });
  approximate("rcp_iflag", [](F a) { return 1 / a; });
  approximate("sqrt", [](F a) { return std::sqrt(a); });
  approximate("rsq", [](F a) { return static_cast<F>(1 / std::sqrt(double{a})); });
  approximate("exp", [](F a) { return std::exp2(a); });
  approximate("log", [](F a) { return std::log2(a); });
  one("tanh", [](F a) { return std::tanh(a); });
  one("sin", [](F turns) { return static_cast<F>(std::sin(2 * std::numbers::pi * turns)); });
  one("cos", [](F turns) { return static_cast<F>(std::cos(2 * std::numbers::pi * turns)); });
  one("frexp_mant", [](F a) {
    int exponent = 0;
    return std::frexp(a, &exponent);
  });
  const type power = bits(each) == 16 ? i16 : i32;
  t.define("v_frexp_exp_" + suffix(power) + s, power, {each},
           [](F a) { return std::isfinite(a) && a != 0 ? std::ilogb(a) + 1 : 0; });
  t.define("v_ldexp" + s, each, {each, power},
           [](F a, sint n) { return std::ldexp(a, static_cast<int>(n)); });
  three("div_fixup", [](F quotient, F divisor, F dividend) {
    const bool plain = std::isfinite(divisor) && std::isfinite(dividend) && divisor != 0 &&
                       dividend != 0 && std::isfinite(quotient);
    const F exact = dividend / divisor;
    return plain && exact != 0 ? std::copysign(quotient, exact) : exact;
  });
  define_comparisons<F>(t, each);
}

/// Division is a Newton iteration on operands that these scale out of the denormal range.
template <class F, int Shift, int LargestGap>
struct division {
  struct scaling {
    F value;
    bool quotient_scaled;
  };

  static scaling scale(F x, F divisor, F dividend) {
    using limits = std::numeric_limits<F>;
    const auto exponent = [](F a) { return std::max(std::ilogb(a), limits::min_exponent - 2); };
    const auto denormal = [](F a) { return std::fpclassify(a) == FP_SUBNORMAL; };
    if (divisor == 0 || dividend == 0) return {limits::quiet_NaN(), false};
    if (!std::isfinite(divisor) || !std::isfinite(dividend)) return {x, false};
    const F up = std::ldexp(x, Shift);
    const F down = std::ldexp(x, -Shift);
    const bool tiny_quotient = std::abs(dividend / divisor) < limits::min();
    if (exponent(dividend) - exponent(divisor) >= LargestGap) return {x == divisor ? up : x, true};
    if (denormal(divisor)) return {up, false};
    if (denormal(1 / divisor)) {
      return tiny_quotient ? scaling{x == divisor ? down : x, true} : scaling{down, false};
    }
    if (tiny_quotient) return {x == dividend ? up : x, true};
    return {exponent(dividend) < limits::min_exponent - 1 + limits::digits ? up : x, false};
  }

  static void define(operation_table& t, type each) {
    t.define("v_div_scale_" + suffix(each), each, {each, each, each},
             [](F x, F divisor, F dividend) { return scale(x, divisor, dividend).value; })
        .with_flag(
            [](F x, F divisor, F dividend) { return scale(x, divisor, dividend).quotient_scaled; });
    t.define("v_div_fmas_" + suffix(each), each, {each, each, each, bit},
             [](F a, F b, F c, uint scaled) {
               if (scaled == 0) return std::fma(a, b, c);
               using wide = long double;
               const wide sum = std::fma(wide{a}, wide{b}, wide{c});
               return static_cast<F>(std::ldexp(sum, std::abs(c) >= 2 ? Shift : -Shift));
             })
        .reading(hidden::vcc);
  }
};

/// A piece of 53 bits of 2 / pi, with which `sin` and `cos` reduce a large argument. The pieces
/// start further in for a larger argument, to which the leading bits add only whole turns.
double two_over_pi_piece(double argument, uint piece) {
  constexpr uint fraction[] = {
      0xa2f9836e4e441529, 0xfc2757d1f534ddc0, 0xdb6295993c439041, 0xfe5163abdebbc561,
      0xb7246e3a424dd2e0, 0x06492eea09d1921c, 0xfe1deb1cb129a73e, 0xe88235f52ebb4484,
      0xe99c7026b45f7e41, 0x3991d639835339f4, 0x9c845f8bbdf9283b, 0x1ff897ffde05980f,
      0xef2f118b5a0a6d1f, 0x6d367ecf27cb09b7, 0x4f463f669e5fea2d, 0x7527bac7ebe5f17b,
      0x3d0739f78a5292ea, 0x6bfb5fb11f8d5d08, 0x56033046fc7b6bab};
  constexpr int known_bits = 1201;
  const int exponent = static_cast<int>(to_raw(argument) >> 52 & 0x7ff);
  const int first = static_cast<int>(piece % 32) * 53 + std::max(exponent - 1077, 0);
  uint taken = 0;
  for (int at = first; at < first + 53; ++at)
    taken = taken << 1 | (at < known_bits ? fraction[at / 64] >> (63 - at % 64) & 1 : 0);
  return std::ldexp(static_cast<double>(taken), -53 - first + (exponent >= 1968 ? 128 : 0));
}

}  // namespace

void define_float_operations(operation_table& table) {
  define_arithmetic<float>(table, f32);
  for (const type each : {f16, bf16, f64}) define_arithmetic<double>(table, each);
  division<float, 64, 96>::define(table, f32);
  division<double, 128, 768>::define(table, f64);
  table.define("v_trig_preop_f64", f64, {f64, u32},
               [](double a, uint piece) { return two_over_pi_piece(a, piece); });
  table.define("v_cmp_class_f16", bit, {u16, u16},
               [](uint a, uint m) { return in_class<16, 10>(a, m); });
  table.define("v_cmp_class_f32", bit, {u32, u32},
               [](uint a, uint m) { return in_class<32, 23>(a, m); });
  table.define("v_cmp_class_f64", bit, {u64, u32},
               [](uint a, uint m) { return in_class<64, 52>(a, m); });
}

}  // namespace tdm::sim
