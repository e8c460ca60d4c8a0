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
  one("rndne", [](F a) { return std::nearbyint(a); });
  one("fract", [](F a) { return minimum(a - std::floor(a), std::nextafter(F{1}, F{0})); });
  one("rcp", [](F a) { return 1 / a; });
  one("rcp_iflag", [](F a) { return 1 / a; });
  one("sqrt", [](F a) { return std::sqrt(a); });
  one("rsq", [](F a) { return static_cast<F>(1 / std::sqrt(double{a})); });
  one("exp", [](F a) { return std::exp2(a); });
  one("log", [](F a) { return std::log2(a); });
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

}  // namespace

void define_float_operations(operation_table& table) {
  define_arithmetic<float>(table, f32);
  for (const type each : {f16, bf16, f64}) define_arithmetic<double>(table, each);
  division<float, 64, 96>::define(table, f32);
  division<double, 128, 768>::define(table, f64);
  table.define("v_cmp_class_f16", bit, {u16, u16},
               [](uint a, uint m) { return in_class<16, 10>(a, m); });
  table.define("v_cmp_class_f32", bit, {u32, u32},
               [](uint a, uint m) { return in_class<32, 23>(a, m); });
  table.define("v_cmp_class_f64", bit, {u64, u32},
               [](uint a, uint m) { return in_class<64, 52>(a, m); });
}

}  // namespace tdm::sim
