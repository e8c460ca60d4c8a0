// Integer arithmetic of the vector unit, and the integer comparisons of both units.
#include <algorithm>

#include "sim/exec/operations.hpp"

namespace tdm::sim {
namespace {

using enum type;
using hidden = operation::hidden;

template <class Int>
void define_ordering(operation_table& t, type each) {
  const std::string s = "_" + suffix(each);
  const auto compare = [&](const std::string& name, auto function) {
    t.define("v_cmp_" + name + s, bit, {each, each}, function);
    t.define("s_cmp_" + (name == "ne" ? "lg" : name) + s, bit, {each, each}, function);
  };
  compare("lt", [](Int a, Int b) { return a < b; });
  compare("le", [](Int a, Int b) { return a <= b; });
  compare("eq", [](Int a, Int b) { return a == b; });
  compare("ne", [](Int a, Int b) { return a != b; });
  compare("ge", [](Int a, Int b) { return a >= b; });
  compare("gt", [](Int a, Int b) { return a > b; });
  t.define("v_min" + s, each, {each, each}, [](Int a, Int b) { return std::min(a, b); });
  t.define("v_max" + s, each, {each, each}, [](Int a, Int b) { return std::max(a, b); });
}

template <int Width, bool Signed>
sint saturated(sint value) {
  constexpr sint span = sint{1} << Width;
  return Signed ? std::clamp(value, -span / 2, span / 2 - 1) : std::clamp<sint>(value, 0, span - 1);
}

template <int Width, bool Signed>
void define_narrow(operation_table& t, type each) {
  const std::string s = "_" + suffix(each);
  const auto three = [&](const std::string& name, auto function) {
    t.define(name + s, each, {each, each, each}, function);
  };
  define_ordering<sint>(t, each);
  for (const std::string carry : {"_nc", ""}) {  // The packed forms have no "_nc".
    t.define("v_add" + carry + s, each, {each, each}, [](sint a, sint b) { return a + b; });
    t.define("v_sub" + carry + s, each, {each, each}, [](sint a, sint b) { return a - b; });
  }
  three("v_mad", [](uint a, uint b, uint c) { return a * b + c; });
  three("v_min3", [](sint a, sint b, sint c) { return std::min({a, b, c}); });
  three("v_max3", [](sint a, sint b, sint c) { return std::max({a, b, c}); });
  three("v_med3",
        [](sint a, sint b, sint c) { return std::clamp(c, std::min(a, b), std::max(a, b)); });
  three("v_minmax", [](sint a, sint b, sint c) { return std::max(std::min(a, b), c); });
  three("v_maxmin", [](sint a, sint b, sint c) { return std::min(std::max(a, b), c); });
  // The sum saturates before the comparison.
  three("v_add_min",
        [](sint a, sint b, sint c) { return std::min(saturated<Width, Signed>(a + b), c); });
  three("v_add_max",
        [](sint a, sint b, sint c) { return std::max(saturated<Width, Signed>(a + b), c); });
  t.define("v_mul_lo" + s, each, {each, each}, [](uint a, uint b) { return a * b; });
  t.define("v_mul_hi" + s, each, {each, each}, [](uint a, uint b) { return (a * b) >> 32; });
}

void define_carries(operation_table& t) {
  t.define("v_subrev_nc_u32", u32, {u32, u32}, [](sint a, sint b) { return b - a; });
  // Bit 32 of the wide result is the carry or the borrow.
  const auto two = [&]<class F>(const std::string& name, F function) {
    t.define(name, u32, {u32, u32}, function).with_flag([](sint a, sint b) {
      return F{}(a, b) >> 32;
    });
  };
  const auto three = [&]<class F>(const std::string& name, F function) {
    t.define(name, u32, {u32, u32, bit}, function).with_flag([](sint a, sint b, sint c) {
      return F{}(a, b, c) >> 32;
    });
  };
  two("v_add_co_u32", [](sint a, sint b) { return a + b; });
  two("v_sub_co_u32", [](sint a, sint b) { return a - b; });
  two("v_subrev_co_u32", [](sint a, sint b) { return b - a; });
  three("v_add_co_ci_u32", [](sint a, sint b, sint c) { return a + b + c; });
  three("v_sub_co_ci_u32", [](sint a, sint b, sint c) { return a - b - c; });
  three("v_subrev_co_ci_u32", [](sint a, sint b, sint c) { return b - a - c; });
}

void define_products(operation_table& t) {
  const auto mad = [](uint a, uint b, uint c) { return a * b + c; };
  t.define("v_mad_nc_u64_u32", u64, {u32, u32, u64}, mad);
  t.define("v_mad_nc_i64_i32", i64, {i32, i32, i64}, mad);
  t.define("v_mad_co_u64_u32", u64, {u32, u32, u64}, mad).with_flag([](uint a, uint b, uint c) {
    return a * b + c < c;
  });
  t.define("v_mad_co_i64_i32", i64, {i32, i32, i64}, mad).with_flag([](sint a, sint b, sint c) {
    sint sum = 0;
    return __builtin_add_overflow(a * b, c, &sum) ? c < 0 : sum < 0;
  });
  t.define("v_mad_u32_u16", u32, {u16, u16, u32}, mad);
  t.define("v_mad_i32_i16", i32, {i16, i16, i32}, mad);
  static constexpr auto unsigned24 = [](uint a, uint b) { return (a & 0xffffff) * (b & 0xffffff); };
  static constexpr auto signed24 = [](uint a, uint b) {
    return sign_extend(a, 24) * sign_extend(b, 24);
  };
  t.define("v_mul_u32_u24", u32, {u32, u32}, unsigned24);
  t.define("v_mul_i32_i24", i32, {u32, u32}, signed24);
  t.define("v_mul_hi_u32_u24", u32, {u32, u32},
           [](uint a, uint b) { return unsigned24(a, b) >> 32; });
  t.define("v_mul_hi_i32_i24", i32, {u32, u32},
           [](uint a, uint b) { return signed24(a, b) >> 32; });
  t.define("v_mad_u32_u24", u32, {u32, u32, u32},
           [](uint a, uint b, uint c) { return unsigned24(a, b) + c; });
  t.define("v_mad_i32_i24", i32, {u32, u32, i32},
           [](uint a, uint b, sint c) { return signed24(a, b) + c; });
  t.define("v_add_nc_u64", u64, {u64, u64}, [](uint a, uint b) {
     return a + b;
   }).with_clamp([](uint a, uint b) { return a + b < a ? ~uint{0} : a + b; });
  t.define("v_sub_nc_u64", u64, {u64, u64}, [](uint a, uint b) {
     return a - b;
   }).with_clamp([](uint a, uint b) { return a < b ? 0 : a - b; });
  t.define("v_mul_u64", u64, {u64, u64}, [](uint a, uint b) { return a * b; });
  t.define("v_lshl_add_u64", u64, {u64, u32, u64},
           [](uint a, uint n, uint c) { return (a << (n & 7)) + c; });
  t.define("v_sad_u32", u32, {u32, u32, u32},
           [](sint a, sint b, sint c) { return std::abs(a - b) + c; });
}

uint truth_table(uint a, uint b, uint c, uint table) {
  uint result = 0;
  for (int row = 0; row < 8; ++row) {
    if (((table >> row) & 1) == 0) continue;
    result |= ((row & 4) != 0 ? a : ~a) & ((row & 2) != 0 ? b : ~b) & ((row & 1) != 0 ? c : ~c);
  }
  return result;
}

template <int Width>
void define_logic(operation_table& t, type word, type signed_word) {
  const std::string b = "_b" + std::to_string(Width);
  const type count = Width == 16 ? u16 : u32;
  t.define("v_mov" + b, word, {word}, [](uint x) { return x; });
  t.define("v_not" + b, word, {word}, [](uint x) { return ~x; });
  t.define("v_and" + b, word, {word, word}, [](uint x, uint y) { return x & y; });
  t.define("v_or" + b, word, {word, word}, [](uint x, uint y) { return x | y; });
  t.define("v_xor" + b, word, {word, word}, [](uint x, uint y) { return x ^ y; });
  t.define("v_xnor" + b, word, {word, word}, [](uint x, uint y) { return ~(x ^ y); });
  t.define("v_lshlrev" + b, word, {count, word}, [](uint n, uint x) { return x << (n % Width); });
  t.define("v_lshrrev" + b, word, {count, word}, [](uint n, uint x) { return x >> (n % Width); });
  t.define("v_ashrrev_" + suffix(signed_word), word, {count, signed_word},
           [](uint n, sint x) { return x >> (n % Width); });
  t.define("v_cndmask" + b, word, {word, word, bit},
           [](uint x, uint y, uint second) { return second != 0 ? y : x; });
  t.define("v_bitop3" + b, word, {word, word, word, u32}, [](uint x, uint y, uint z, uint table) {
     return truth_table(x, y, z, table);
   }).reading(hidden::bitop3);
  t.define("v_bitop2" + b, word, {word, word, u32}, [](uint x, uint y, uint table) {
     return truth_table(x, y, 0, table);
   }).reading(hidden::bitop3);
}

uint permute_bytes(uint high, uint low, uint selectors) {
  const uint source = high << 32 | low;
  uint result = 0;
  for (int i = 0; i < 4; ++i) {
    const uint pick = (selectors >> (8 * i)) & 0xff;
    uint byte = pick > 12 ? 0xff : 0;
    if (pick < 8) byte = (source >> (8 * pick)) & 0xff;
    if (pick >= 8 && pick < 12) byte = ((source >> (16 * (pick - 8) + 15)) & 1) * 0xff;
    result |= byte << (8 * i);
  }
  return result;
}

void define_bit_fields(operation_table& t) {
  const auto three = [&](const std::string& name, auto function) {
    t.define(name, u32, {u32, u32, u32}, function);
  };
  three("v_add3_u32", [](uint a, uint b, uint c) { return a + b + c; });
  three("v_or3_b32", [](uint a, uint b, uint c) { return a | b | c; });
  three("v_xor3_b32", [](uint a, uint b, uint c) { return a ^ b ^ c; });
  three("v_xad_u32", [](uint a, uint b, uint c) { return (a ^ b) + c; });
  three("v_and_or_b32", [](uint a, uint b, uint c) { return (a & b) | c; });
  three("v_lshl_or_b32", [](uint a, uint n, uint c) { return a << (n % 32) | c; });
  three("v_lshl_add_u32", [](uint a, uint n, uint c) { return (a << (n % 32)) + c; });
  three("v_add_lshl_u32", [](uint a, uint b, uint n) { return (a + b) << (n % 32); });
  three("v_bfi_b32", [](uint mask, uint a, uint b) { return (mask & a) | (~mask & b); });
  three("v_bfe_u32", [](uint a, uint at, uint n) { return low_bits(a >> (at % 32), n % 32); });
  t.define("v_alignbit_b32", u32, {u32, u32, u16},
           [](uint a, uint b, uint n) { return (a << 32 | b) >> (n % 32); });
  t.define("v_alignbyte_b32", u32, {u32, u32, u16},
           [](uint a, uint b, uint n) { return (a << 32 | b) >> (n % 4 * 8); });
  three("v_perm_b32",
        [](uint a, uint b, uint selectors) { return permute_bytes(a, b, selectors); });
  t.define("v_bfe_i32", i32, {i32, u32, u32}, [](sint a, uint at, uint n) {
    return n % 32 == 0 ? 0 : sign_extend(a >> (at % 32), static_cast<int>(n % 32));
  });
  t.define("v_bfm_b32", u32, {u32, u32},
           [](uint n, uint at) { return low_bits(~uint{0}, n % 32) << (at % 32); });
  t.define("v_bfrev_b32", u32, {u32}, [](uint a) { return reverse_bits(a, 32); });
  t.define("v_bcnt_u32_b32", u32, {u32, u32}, [](uint a, uint b) { return std::popcount(a) + b; });
  t.define("v_ctz_i32_b32", u32, {u32}, [](uint a) { return trailing_zeros(a); });
  t.define("v_clz_i32_u32", u32, {u32},
           [](uint a) { return leading_zeros(static_cast<std::uint32_t>(a)); });
  t.define("v_cls_i32", u32, {i32},
           [](sint a) { return leading_zeros(static_cast<std::uint32_t>(a < 0 ? ~a : a)); });
  t.define("v_mbcnt_lo_u32_b32", u32, {u32, u32, u32}, [](uint mask, uint base, uint lane) {
     return std::popcount(low_bits(mask, lane)) + base;
   }).reading(hidden::lane);
  t.define("v_mbcnt_hi_u32_b32", u32, {u32, u32}, [](uint /*mask*/, uint base) { return base; });
}

/// Element `i` of a word that is packed with elements of `Width` bits.
template <int Width>
sint packed_element(uint word, int i, bool is_signed = false) {
  return is_signed ? sign_extend(word >> (Width * i), Width)
                   : static_cast<sint>(low_bits(word >> (Width * i), Width));
}

/// The sum of `term(i)` over the elements of a packed word.
template <int Width, class Term>
sint sum_over(Term term) {
  sint sum = 0;
  for (int i = 0; i < 32 / Width; ++i) sum += term(i);
  return sum;
}

template <int Width>
sint dot_product(uint a, uint b, uint signs) {
  return sum_over<Width>([&](int i) {
    return packed_element<Width>(a, i, (signs & 1) != 0) *
           packed_element<Width>(b, i, (signs & 2) != 0);
  });
}

/// With `masked`, an element that is zero in `b` does not count.
template <int Width>
sint sum_of_differences(uint a, uint b, bool masked = false) {
  return sum_over<Width>([&](int i) {
    const sint reference = packed_element<Width>(b, i);
    return masked && reference == 0 ? 0 : std::abs(packed_element<Width>(a, i) - reference);
  });
}

/// Saturates each element to half its width.
template <int Width, bool SignedSource, bool Signed>
sint saturate_and_pack(uint word) {
  return sum_over<Width>([&](int i) {
    const sint value = saturated<Width / 2, Signed>(packed_element<Width>(word, i, SignedSource));
    return static_cast<sint>(low_bits(value, Width / 2) << (Width / 2 * i));
  });
}

template <bool Signed>
sint shift_and_pack(sint a, sint b, uint n) {
  return (saturated<8, Signed>(a >> (n % 32)) & 0xff) | (saturated<8, Signed>(b >> (n % 32)) & 0xff)
                                                            << 8;
}

void define_packed_words(operation_table& t) {
  const auto three = [&](const std::string& name, auto function) {
    t.define(name, u32, {u32, u32, u32}, function);
  };
  three("v_dot4_u32_u8", [](uint a, uint b, sint c) { return dot_product<8>(a, b, 0) + c; });
  three("v_dot8_u32_u4", [](uint a, uint b, sint c) { return dot_product<4>(a, b, 0) + c; });
  t.define("v_dot4_i32_iu8", i32, {u32, u32, i32, u32}, [](uint a, uint b, sint c, uint signs) {
     return dot_product<8>(a, b, signs) + c;
   }).reading(hidden::signs);
  t.define("v_dot8_i32_iu4", i32, {u32, u32, i32, u32}, [](uint a, uint b, sint c, uint signs) {
     return dot_product<4>(a, b, signs) + c;
   }).reading(hidden::signs);
  three("v_sad_u8", [](uint a, uint b, sint c) { return sum_of_differences<8>(a, b) + c; });
  three("v_sad_hi_u8",
        [](uint a, uint b, sint c) { return (sum_of_differences<8>(a, b) << 16) + c; });
  three("v_sad_u16", [](uint a, uint b, sint c) { return sum_of_differences<16>(a, b) + c; });
  three("v_msad_u8", [](uint a, uint b, sint c) { return sum_of_differences<8>(a, b, true) + c; });
  three("v_lerp_u8", [](uint a, uint b, uint c) {
    return sum_over<8>([&](int i) {
      const sint sum =
          packed_element<8>(a, i) + packed_element<8>(b, i) + packed_element<8>(c, i) % 2;
      return sum / 2 << (8 * i);
    });
  });
  t.define("v_sat_pk_u8_i16", u16, {u32},
           [](uint a) { return saturate_and_pack<16, true, false>(a); });
  t.define("v_sat_pk4_i4_i8", u16, {u32},
           [](uint a) { return saturate_and_pack<8, true, true>(a); });
  t.define("v_sat_pk4_u4_u8", u16, {u32},
           [](uint a) { return saturate_and_pack<8, false, false>(a); });
  t.define("v_ashr_pk_i8_i32", u16, {i32, i32, u32},
           [](sint a, sint b, uint n) { return shift_and_pack<true>(a, b, n); });
  t.define("v_ashr_pk_u8_i32", u16, {i32, i32, u32},
           [](sint a, sint b, uint n) { return shift_and_pack<false>(a, b, n); });
}

}  // namespace

void define_integer_operations(operation_table& table) {
  define_narrow<16, true>(table, i16);
  define_narrow<16, false>(table, u16);
  define_narrow<32, true>(table, i32);
  define_narrow<32, false>(table, u32);
  define_ordering<sint>(table, i64);
  define_ordering<uint>(table, u64);
  define_carries(table);
  define_products(table);
  define_logic<16>(table, u16, i16);
  define_logic<32>(table, u32, i32);
  define_logic<64>(table, u64, i64);
  define_bit_fields(table);
  define_packed_words(table);
}

}  // namespace tdm::sim
