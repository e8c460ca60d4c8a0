// Conversions between number formats, on both units.
#include "sim/exec/formats.hpp"
#include "sim/exec/operations.hpp"

namespace tdm::sim {
namespace {

using enum type;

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
  table.define("v_cvt_pk_f16_f32", u32, {f32, f32},
               [](float a, float b) { return f16_format.encode(a) | f16_format.encode(b) << 16; });
  table.define("v_cvt_pk_bf16_f32", u32, {f32, f32}, [](float a, float b) {
    return bf16_format.encode(a) | bf16_format.encode(b) << 16;
  });
  for (const char* name : {"v_cvt_pk_rtz_f16_f32", "s_cvt_pk_rtz_f16_f32"}) {
    table.define(name, u32, {f32, f32}, [](float a, float b) {
      return f16_format.encode(a, true) | f16_format.encode(b, true) << 16;
    });
  }
}

}  // namespace tdm::sim
