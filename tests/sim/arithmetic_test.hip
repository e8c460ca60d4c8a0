// The same functions, built for the host and for the device, must give the same bits.
#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "tdm/tdm.hpp"

namespace {

using u32 = std::uint32_t;
using u64 = std::uint64_t;
using i64 = std::int64_t;

constexpr int cases = 512;

/// All NaNs count as one.
template <class Float>
TDM_HOST_DEVICE u64 bits(Float value) {
  return value != value ? 1 : __builtin_bit_cast(u64, static_cast<double>(value));
}

struct integers {
  template <class Put>
  TDM_HOST_DEVICE static void compute(u64 x, u64 y, u64 z, Put put) {
    const auto a = static_cast<u32>(x), b = static_cast<u32>(y), c = static_cast<u32>(z);
    const auto i = static_cast<int>(a), j = static_cast<int>(b);
    put(a + b + c), put(a - b), put(a * b + c), put(u64{a} * b + z), put(i64{i} * j);
    put((a & b) | (~a & c)), put(a ^ b ^ c), put(a << (b & 31)), put(a >> (b & 31)),
        put(i >> (b & 31));
    put(a / (b | 1)), put(a % (b | 1)), put(i / (j / 4 * 4 | 2)), put(i % 7), put(a / 1000);
    put(a < b ? a : b), put(i < j ? j : i), put(a > b ? a - b : 0), put((a >> 5) & 0x7ff),
        put(static_cast<int>(a << 7) >> 20);
    put(__builtin_popcount(a)), put(__builtin_clz(a | 1)), put(__builtin_ctz(a | 1U << 31));
    put(__builtin_bswap32(a)), put(__builtin_bitreverse32(a)), put(__builtin_rotateleft32(a, b));
    put((a & 0xffffff) * (b & 0xffffff)), put(static_cast<int>(a << 24) >> 24),
        put(static_cast<std::uint16_t>(a * b));
    put(static_cast<std::int16_t>(a) < static_cast<std::int16_t>(b));
    put(x + y), put(x - y), put(x * y), put(x << (b & 63)), put(x >> (b & 63)),
        put(static_cast<i64>(x) >> (b & 63));
    put(x / (y >> (c & 63) | 1)), put(x < y),
        put(static_cast<i64>(x) < static_cast<i64>(y) ? x : y), put(__builtin_popcountll(x));
  }
};

struct floats {
  template <class Put>
  TDM_HOST_DEVICE static void compute(u64 x, u64 y, u64 z, Put put) {
#pragma clang fp contract(off)
    const auto a = __builtin_bit_cast(float, static_cast<u32>(x));
    const auto b = __builtin_bit_cast(float, static_cast<u32>(y));
    const auto c = __builtin_bit_cast(float, static_cast<u32>(z));
    put(bits(a + b)), put(bits(a - b)), put(bits(a * b)), put(bits(a / b)),
        put(bits(__builtin_fmaf(a, b, c)));
    put(bits(__builtin_sqrtf(__builtin_fabsf(a)))), put(bits(__builtin_floorf(a))),
        put(bits(__builtin_ceilf(a)));
    put(bits(__builtin_truncf(a))), put(bits(__builtin_rintf(a))),
        put(bits(__builtin_copysignf(a, b)));
    put(a < b), put(a == b), put(!(a >= b)), put(__builtin_isinf(a) != 0), put(bits(a > b ? a : c));
    put(__builtin_fabsf(a) < 1e9F ? static_cast<int>(a) : 0),
        put(bits(static_cast<float>(static_cast<int>(x))));
    put(bits(static_cast<float>(static_cast<u32>(x)))), put(bits(static_cast<float>(x)));
    put(bits(static_cast<float>(tdm::bf16(a)))), put(bits(static_cast<float>(tdm::f16(a))));
    const auto d = __builtin_bit_cast(double, x), e = __builtin_bit_cast(double, y);
    put(bits(d + e)), put(bits(d * e)), put(bits(__builtin_fma(d, e, double{c}))), put(d < e),
        put(bits(static_cast<float>(d)));
  }
};

constexpr int most_results = 48;

/// With one case for a whole wave, the compiler uses the scalar unit.
template <class Family, bool Scalar>
TDM_KERNEL void compute_all(const u64* __restrict__ in, u64* __restrict__ out) {
  const std::size_t n =
      Scalar ? tdm::workgroup_id().x : tdm::workgroup_id().x * tdm::wave_size + tdm::lane_id();
  out += n * most_results;
  Family::compute(in[3 * n], in[3 * n + 1], in[3 * n + 2],
                  [&](auto value) TDM_INLINE { *out++ = static_cast<u64>(value); });
}

std::vector<u64> inputs() {
  constexpr u32 corners[] = {0,          1,          ~0U,        1U << 31,   0x7fffffff, 0x7f800000,
                             0x3f800000, 0x3f808000, 0x00400000, 0x477ff000, 0x33000000};
  std::mt19937 random(3);
  const auto half = [&]() -> u64 {
    const auto kind = random() % 4;
    return kind == 0   ? corners[random() % std::size(corners)]
           : kind == 1 ? random()
                       : 0x3c000000 + random() % 0x0c000000;
  };
  std::vector<u64> all(std::size_t{3} * cases);
  for (u64& each : all) {
    each = half() << 32;
    each |= half();
  }
  return all;
}

template <class Family, bool Scalar>
void expect_same_as_host() {
  const std::vector<u64> values = inputs();
  const tdm::device_array in(values);
  const tdm::device_array<u64> out(std::size_t{cases} * most_results);
  tdm::launch(compute_all<Family, Scalar>, {.grid = Scalar ? cases : cases / tdm::wave_size},
              in.data(), out.data());
  const std::vector<u64> got = out.to_host();
  for (std::size_t n = 0; n < cases && !testing::Test::HasFailure(); ++n) {
    std::size_t i = 0;
    Family::compute(values[3 * n], values[3 * n + 1], values[3 * n + 2], [&](auto value) {
      EXPECT_EQ(got[n * most_results + i], static_cast<u64>(value))
          << "case " << n << ", result " << i;
      ++i;
    });
  }
}

TEST(Arithmetic, VectorIntegers) { expect_same_as_host<integers, false>(); }
TEST(Arithmetic, ScalarIntegers) { expect_same_as_host<integers, true>(); }
TEST(Arithmetic, VectorFloats) { expect_same_as_host<floats, false>(); }
TEST(Arithmetic, ScalarFloats) { expect_same_as_host<floats, true>(); }

TEST(Memory, AFreshAllocationHoldsNaN) {
  EXPECT_TRUE(std::isnan(tdm::device_array<float>(1).to_host()[0]));
}

}  // namespace
