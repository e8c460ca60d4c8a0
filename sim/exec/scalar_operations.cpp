// Integer arithmetic of the scalar unit. Its floating point is in float_operations.cpp.
#include <algorithm>

#include "sim/exec/operations.hpp"

namespace tdm::sim {
namespace {

using enum type;
using hidden = operation::hidden;

bool overflows(sint value) { return value != sign_extend(value, 32); }

void define_arithmetic(operation_table& t) {
  const auto add = [](sint a, sint b) { return a + b; };
  const auto subtract = [](sint a, sint b) { return a - b; };
  const auto multiply = [](uint a, uint b) { return a * b; };
  const auto add_overflows = [](sint a, sint b) { return overflows(a + b); };
  t.define("s_add_co_u32", u32, {u32, u32}, add).with_flag([](sint a, sint b) {
    return (a + b) >> 32;
  });
  t.define("s_sub_co_u32", u32, {u32, u32}, subtract).with_flag([](sint a, sint b) {
    return b > a;
  });
  t.define("s_add_co_i32", i32, {i32, i32}, add).with_flag(add_overflows);
  t.define("s_sub_co_i32", i32, {i32, i32}, subtract).with_flag([](sint a, sint b) {
    return overflows(a - b);
  });
  t.define("s_add_co_ci_u32", u32, {u32, u32, u32},
           [](sint a, sint b, sint c) { return a + b + c; })
      .reading(hidden::scc)
      .with_flag([](sint a, sint b, sint c) { return (a + b + c) >> 32; });
  t.define("s_sub_co_ci_u32", u32, {u32, u32, u32},
           [](sint a, sint b, sint c) { return a - b - c; })
      .reading(hidden::scc)
      .with_flag([](sint a, sint b, sint c) { return b + c > a; });
  t.define("s_addk_co_i32", i32, {i16, i32}, add)
      .reading(hidden::destination)
      .with_flag(add_overflows);
  t.define("s_mulk_i32", i32, {i16, i32}, multiply).reading(hidden::destination);
  t.define("s_add_nc_u64", u64, {u64, u64}, [](uint a, uint b) { return a + b; });
  t.define("s_sub_nc_u64", u64, {u64, u64}, [](uint a, uint b) { return a - b; });
  t.define("s_mul_i32", i32, {i32, i32}, multiply);
  t.define("s_mul_u64", u64, {u64, u64}, multiply);
  for (const type each : {i32, u32}) {
    const std::string s = suffix(each);
    t.define("s_mul_hi_" + s, each, {each, each}, [](uint a, uint b) { return (a * b) >> 32; });
    t.define("s_min_" + s, each, {each, each}, [](sint a, sint b) {
       return std::min(a, b);
     }).with_flag([](sint a, sint b) { return a < b; });
    t.define("s_max_" + s, each, {each, each}, [](sint a, sint b) {
       return std::max(a, b);
     }).with_flag([](sint a, sint b) { return a >= b; });
  }
  t.define("s_abs_i32", i32, {i32}, [](sint a) { return std::abs(a); }).with_nonzero_flag();
  t.define("s_absdiff_i32", i32, {i32, i32}, [](sint a, sint b) {
     return std::abs(sign_extend(a - b, 32));
   }).with_nonzero_flag();
}

template <int Shift>
void define_shift_add(operation_table& t) {
  t.define("s_lshl" + std::to_string(Shift) + "_add_u32", u32, {u32, u32}, [](uint a, uint b) {
     return (a << Shift) + b;
   }).with_flag([](uint a, uint b) { return ((a << Shift) + b) >> 32 != 0; });
}

/// Turns each group of `From` bits into `To` bits, which are all set if any of the group is.
template <int From, int To>
uint regroup(uint x) {
  uint result = 0;
  for (int i = 0; i < 64 / std::max(From, To); ++i) {
    if (low_bits(x >> (From * i), From) != 0) result |= low_bits(~uint{0}, To) << (To * i);
  }
  return result;
}

template <class Word>
void define_bits(operation_table& t) {
  static constexpr int width = 8 * sizeof(Word);
  const type word = width == 32 ? u32 : u64;
  const type signed_word = width == 32 ? i32 : i64;
  const std::string b = "_b" + std::to_string(width);
  const auto logic = [&](const std::string& name, auto function) {
    t.define(name + b, word, {word, word}, function).with_nonzero_flag();
  };
  logic("s_and", [](uint x, uint y) { return x & y; });
  logic("s_or", [](uint x, uint y) { return x | y; });
  logic("s_xor", [](uint x, uint y) { return x ^ y; });
  logic("s_nand", [](uint x, uint y) { return ~(x & y); });
  logic("s_nor", [](uint x, uint y) { return ~(x | y); });
  logic("s_xnor", [](uint x, uint y) { return ~(x ^ y); });
  logic("s_and_not1", [](uint x, uint y) { return x & ~y; });
  logic("s_or_not1", [](uint x, uint y) { return x | ~y; });
  t.define("s_not" + b, word, {word}, [](uint x) { return ~x; }).with_nonzero_flag();

  t.define("s_mov" + b, word, {word}, [](uint x) { return x; });
  const auto select = [](uint x, uint y, uint scc) { return scc != 0 ? x : y; };
  t.define("s_cselect" + b, word, {word, word, u32}, select).reading(hidden::scc);
  t.define("s_cmov" + b, word, {word, word, u32}, select)
      .reading(hidden::destination)
      .reading(hidden::scc);

  t.define("s_lshl" + b, word, {word, u32}, [](uint x, uint n) {
     return x << (n % width);
   }).with_nonzero_flag();
  t.define("s_lshr" + b, word, {word, u32}, [](uint x, uint n) {
     return x >> (n % width);
   }).with_nonzero_flag();
  t.define("s_ashr_" + suffix(signed_word), word, {signed_word, u32}, [](sint x, uint n) {
     return x >> (n % width);
   }).with_nonzero_flag();
  t.define("s_bfe_" + suffix(word), word, {word, u32}, [](uint x, uint field) {
     return low_bits(x >> (field % width), (field >> 16) & 127);
   }).with_nonzero_flag();
  t.define("s_bfe_" + suffix(signed_word), word, {signed_word, u32}, [](sint x, uint field) {
     const int count = std::min(static_cast<int>((field >> 16) & 127), 64);
     return count == 0 ? 0 : sign_extend(x >> (field % width), count);
   }).with_nonzero_flag();
  t.define("s_bfm" + b, word, {u32, u32},
           [](uint count, uint at) { return low_bits(~uint{0}, count % width) << (at % width); });

  t.define("s_wqm" + b, word, {word}, [](uint x) { return regroup<4, 4>(x); }).with_nonzero_flag();
  t.define("s_quadmask" + b, word, {word}, [](uint x) {
     return regroup<4, 1>(x);
   }).with_nonzero_flag();
  t.define("s_brev" + b, word, {word}, [](uint x) { return reverse_bits(x, width); });
  t.define("s_bcnt1_i32" + b, u32, {word}, [](uint x) {
     return std::popcount(x);
   }).with_nonzero_flag();
  t.define("s_bcnt0_i32" + b, u32, {word}, [](uint x) {
     return width - std::popcount(x);
   }).with_nonzero_flag();
  t.define("s_ctz_i32" + b, u32, {word}, [](uint x) { return trailing_zeros(x); });
  t.define("s_clz_i32_" + suffix(word), u32, {word},
           [](uint x) { return leading_zeros(static_cast<Word>(x)); });
  t.define(width == 32 ? "s_cls_i32" : "s_cls_i32_i64", u32, {signed_word},
           [](sint x) { return leading_zeros(static_cast<Word>(x < 0 ? ~x : x)); });
  t.define("s_bitset0" + b, word, {u32, word}, [](uint n, uint x) {
     return x & ~(uint{1} << (n % width));
   }).reading(hidden::destination);
  t.define("s_bitset1" + b, word, {u32, word}, [](uint n, uint x) {
     return x | uint{1} << (n % width);
   }).reading(hidden::destination);
  t.define("s_bitcmp0" + b, bit, {word, u32}, [](uint x, uint n) { return ~x >> (n % width); });
  t.define("s_bitcmp1" + b, bit, {word, u32}, [](uint x, uint n) { return x >> (n % width); });
}

void define_moves(operation_table& t) {
  const auto copy = [](sint a) { return a; };
  t.define("s_movk_i32", i32, {i16}, copy);
  t.define("s_cmovk_i32", i32, {i16, i32, u32},
           [](sint a, sint old, uint scc) { return scc != 0 ? a : old; })
      .reading(hidden::destination)
      .reading(hidden::scc);
  t.define("s_bitreplicate_b64_b32", u64, {u32}, [](uint a) { return regroup<1, 2>(a); });
  t.define("s_sext_i32_i16", i32, {u32}, [](uint a) { return sign_extend(a, 16); });
  t.define("s_sext_i32_i8", i32, {u32}, [](uint a) { return sign_extend(a, 8); });
  t.define("s_pack_ll_b32_b16", u32, {u32, u32},
           [](uint a, uint b) { return (a & 0xffff) | b << 16; });
  t.define("s_pack_lh_b32_b16", u32, {u32, u32},
           [](uint a, uint b) { return (a & 0xffff) | (b & 0xffff0000); });
  t.define("s_pack_hl_b32_b16", u32, {u32, u32}, [](uint a, uint b) { return a >> 16 | b << 16; });
  t.define("s_pack_hh_b32_b16", u32, {u32, u32},
           [](uint a, uint b) { return a >> 16 | (b & 0xffff0000); });
}

}  // namespace

void define_scalar_operations(operation_table& table) {
  define_arithmetic(table);
  define_shift_add<1>(table);
  define_shift_add<2>(table);
  define_shift_add<3>(table);
  define_shift_add<4>(table);
  define_bits<std::uint32_t>(table);
  define_bits<std::uint64_t>(table);
  define_moves(table);
}

}  // namespace tdm::sim
