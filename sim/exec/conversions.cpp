// Conversions between number formats, on both units.
#include "sim/exec/mode.hpp"
#include "sim/exec/operations.hpp"

namespace tdm::sim {
namespace {

using enum type;
using hidden = operation::hidden;

template <class Int>
sint truncated(double value) {
  using limits = std::numeric_limits<Int>;
  if (std::isnan(value)) return 0;
  return static_cast<sint>(std::clamp<double>(value, limits::min(), limits::max()));
}

template <int Byte>
void define_byte(operation_table& t) {
  t.define("v_cvt_f32_ubyte" + std::to_string(Byte), f32, {u32},
           [](uint a) { return static_cast<float>((a >> (8 * Byte)) & 0xff); });
}

wave_mode mode_of(uint bits) { return {static_cast<std::uint32_t>(bits)}; }

uint pack_halves(sint low, sint high) { return (low & 0xffff) | (high & 0xffff) << 16; }

/// Maps 1 to the largest value of `Int`.
template <class Int>
sint normalised(double value) {
  const double scaled = std::clamp(value, -1.0, 1.0) * std::numeric_limits<Int>::max();
  return truncated<Int>(std::nearbyint(scaled));
}

template <class Int>
void define_integer_pairs(operation_table& t, type each, type wide) {
  const std::string name = suffix(each);
  t.define("v_cvt_norm_" + name + "_f16", each, {f16}, [](double a) { return normalised<Int>(a); });
  t.define("v_cvt_pk_norm_" + name + "_f16", u32, {f16, f16},
           [](double a, double b) { return pack_halves(normalised<Int>(a), normalised<Int>(b)); });
  t.define("v_cvt_pk_norm_" + name + "_f32", u32, {f32, f32},
           [](float a, float b) { return pack_halves(normalised<Int>(a), normalised<Int>(b)); });
  t.define("v_cvt_pk_" + name + "_f32", u32, {f32, f32},
           [](float a, float b) { return pack_halves(truncated<Int>(a), truncated<Int>(b)); });
  t.define("v_cvt_pk_" + name + "_" + suffix(wide), u32, {wide, wide}, [](sint a, sint b) {
    return pack_halves(truncated<Int>(static_cast<double>(a)),
                       truncated<Int>(static_cast<double>(b)));
  });
}

uint round_at_random(const float_format& format, double value, uint random, uint mode) {
  return format.encode(
      value, {rounding::stochastic, mode_of(mode).saturates(), static_cast<std::uint32_t>(random)});
}

template <const float_format& Format>
void define_stochastic_pair(operation_table& t, const std::string& name) {
  t.define("v_cvt_sr_pk_" + name + "_f32", u32, {f32, f32, u32, u32},
           [](float a, float b, uint random, uint mode) {
             return round_at_random(Format, a, random << 16, mode) |
                    round_at_random(Format, b, random & 0xffff0000, mode) << 16;
           })
      .reading(hidden::mode);
}

uint replace_byte(uint word, uint byte, uint value) {
  return (word & ~(uint{0xff} << (8 * byte))) | value << (8 * byte);
}

/// The conversions of FP8 or BF8 that take no scale. `e5m3` changes the format of the FP8 ones.
template <const float_format& Format>
void define_8_bit(operation_table& t, const std::string& name) {
  static constexpr auto format = [](uint e5m3) -> const float_format& {
    return e5m3 != 0 ? e5m3_format : Format;
  };
  static constexpr auto byte_value = [](uint word, uint byte, uint e5m3 = 0) {
    return format(e5m3).decode((word >> (8 * byte)) & 0xff);
  };
  static constexpr auto pair = [](double a, double b, uint mode, uint e5m3 = 0) {
    const narrowing how{rounding::nearest, mode_of(mode).saturates()};
    return format(e5m3).encode(a, how) | format(e5m3).encode(b, how) << 8;
  };
  t.define(
       "v_cvt_f32_" + name, f32, {u32, u32, u32},
       [](uint a, uint byte, uint e5m3) { return static_cast<float>(byte_value(a, byte, e5m3)); })
      .reading(hidden::byte_sel)
      .reading(hidden::e5m3);
  t.define("v_cvt_f16_" + name, f16, {u32, u32}, [](uint a, uint byte) {
     return byte_value(a, byte);
   }).reading(hidden::byte_sel);
  t.define("v_cvt_pk_f32_" + name, u64, {u16}, [](uint a) {
    return to_raw(static_cast<float>(byte_value(a, 0))) |
           to_raw(static_cast<float>(byte_value(a, 1))) << 32;
  });
  t.define("v_cvt_pk_f16_" + name, u32, {u16}, [](uint a) {
    return f16_format.encode(byte_value(a, 0)) | f16_format.encode(byte_value(a, 1)) << 16;
  });
  t.define("v_cvt_pk_" + name + "_f32", u16, {f32, f32, u32, u32},
           [](float a, float b, uint mode, uint e5m3) { return pair(a, b, mode, e5m3); })
      .reading(hidden::mode)
      .reading(hidden::e5m3);
  t.define("v_cvt_pk_" + name + "_f16", u16, {u32, u32}, [](uint a, uint mode) {
     return pair(f16_format.decode(a & 0xffff), f16_format.decode(a >> 16), mode);
   }).reading(hidden::mode);
  t.define("v_cvt_sr_" + name + "_f32", u32, {f32, u32, u32, u32, u32, u32},
           [](float a, uint random, uint old, uint byte, uint mode, uint e5m3) {
             return replace_byte(old, byte, round_at_random(format(e5m3), a, random, mode));
           })
      .reading(hidden::destination)
      .reading(hidden::byte_sel)
      .reading(hidden::mode)
      .reading(hidden::e5m3);
  t.define("v_cvt_sr_" + name + "_f16", u32, {f16, u32, u32, u32, u32},
           [](double a, uint random, uint old, uint byte, uint mode) {
             return replace_byte(old, byte, round_at_random(Format, a, random, mode));
           })
      .reading(hidden::destination)
      .reading(hidden::byte_sel)
      .reading(hidden::mode);
}

}  // namespace

void define_conversions(operation_table& table) {
  const auto convert = [&](type to, type from, auto function) {
    const std::string name = "cvt_" + suffix(to) + "_" + suffix(from);
    table.define("v_" + name, to, {from}, function);
    // The scalar unit has no halves: it writes the whole register.
    table.define("s_" + name, to, {from}, function);
  };
  const auto to_double = [](sint a) { return static_cast<double>(a); };
  for (const type from : {i32, u32}) {
    convert(f32, from, [](sint a) { return static_cast<float>(a); });
    convert(f64, from, to_double);
  }
  convert(f16, i16, to_double);
  convert(f16, u16, to_double);
  convert(i32, f32, [](float a) { return truncated<std::int32_t>(a); });
  convert(u32, f32, [](float a) { return truncated<std::uint32_t>(a); });
  convert(i32, f64, [](double a) { return truncated<std::int32_t>(a); });
  convert(u32, f64, [](double a) { return truncated<std::uint32_t>(a); });
  convert(i16, f16, [](double a) { return truncated<std::int16_t>(a); });
  convert(u16, f16, [](double a) { return truncated<std::uint16_t>(a); });
  convert(i32, i16, [](sint a) { return a; });
  convert(u32, u16, [](sint a) { return a; });
  for (const type other : {f16, bf16, f64}) {
    convert(f32, other, [](double a) { return static_cast<float>(a); });
    convert(other, f32, [](float a) { return double{a}; });
  }
  table.define("s_cvt_hi_f32_f16", f32, {u32},
               [](uint a) { return static_cast<float>(f16_format.decode(a >> 16)); });
  table.define("v_cvt_floor_i32_f32", i32, {f32},
               [](float a) { return truncated<std::int32_t>(std::floor(a)); });
  define_byte<0>(table);
  define_byte<1>(table);
  define_byte<2>(table);
  define_byte<3>(table);

  table.define("v_pack_b32_f16", u32, {f16, f16}, [](double a, double b) {
    return f16_format.encode(a) | f16_format.encode(b) << 16;
  });
  table
      .define("v_cvt_pk_f16_f32", u32, {f32, f32, u32},
              [](float a, float b, uint mode) {
                return mode_of(mode).to_f16(a) | mode_of(mode).to_f16(b) << 16;
              })
      .reading(hidden::mode);
  table
      .define("v_cvt_pk_bf16_f32", u32, {f32, f32, u32},
              [](float a, float b, uint mode) {
                return mode_of(mode).to_bf16(a) | mode_of(mode).to_bf16(b) << 16;
              })
      .reading(hidden::mode);
  for (const char* name : {"v_cvt_pk_rtz_f16_f32", "s_cvt_pk_rtz_f16_f32"}) {
    table
        .define(name, u32, {f32, f32, u32},
                [](float a, float b, uint mode) {
                  const wave_mode toward_zero = mode_of(mode | 0xc);
                  return toward_zero.to_f16(a) | toward_zero.to_f16(b) << 16;
                })
        .reading(hidden::mode);
  }
  table.define("v_cvt_nearest_i32_f32", i32, {f32},
               [](float a) { return truncated<std::int32_t>(std::floor(a + 0.5)); });
  table.define("v_cvt_off_f32_i4", f32, {u32},
               [](uint a) { return static_cast<float>(sign_extend(a, 4)) / 16; });
  table.define("v_cvt_pk_u8_f32", u32, {f32, u32, u32}, [](float a, uint byte, uint word) {
    return replace_byte(word, byte % 4, truncated<std::uint8_t>(std::nearbyint(a)));
  });
  define_integer_pairs<std::int16_t>(table, i16, i32);
  define_integer_pairs<std::uint16_t>(table, u16, u32);
  define_stochastic_pair<f16_format>(table, "f16");
  define_stochastic_pair<bf16_format>(table, "bf16");
  define_8_bit<fp8_format>(table, "fp8");
  define_8_bit<bf8_format>(table, "bf8");
  table.define("v_prng_b32", u32, {u32},
               [](uint seed) { return next_random(static_cast<std::uint32_t>(seed)); });
}

}  // namespace tdm::sim
