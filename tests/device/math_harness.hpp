// Runs a piece of tile math on two tiles in LDS, and gives back what it writes.
#pragma once

#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "tdm/math.hpp"

/// `Body::run(a, b, out)` gets both tiles filled, in every wave.
template <class Body, class A, class B, int Waves>
struct on_tiles {
  static constexpr int waves = Waves;
  struct storage {
    A a;
    B b;
  };

  template <class Buffer>
  TDM_DEVICE static void fill(Buffer& tile, const typename Buffer::element* from) {
    for (int i = tdm::thread_id(); i < Buffer::rows * Buffer::columns; i += Waves * tdm::wave_size)
      tile(i / Buffer::columns, i % Buffer::columns) = from[i];
  }

  TDM_DEVICE void operator()(storage& lds, tdm::grid_place /*place*/) const {
    fill(lds.a, a);
    fill(lds.b, b);
    tdm::sync_workgroup();
    Body::run(lds.a, lds.b, out);
  }

  const typename A::element* a;
  const typename B::element* b;
  float* out;
};

/// What is not written stays NaN.
template <class Body, class A, class B, int Waves = 1>
std::vector<float> run_on_tiles(const std::vector<typename A::element>& a,
                                const std::vector<typename B::element>& b, std::size_t outputs) {
  const tdm::device_array left(a);
  const tdm::device_array right(b);
  const tdm::device_array out(std::vector<float>(outputs, NAN));
  tdm::launch(on_tiles<Body, A, B, Waves>{left.data(), right.data(), out.data()}, {});
  return out.to_host();
}

/// Writes a fragment row by row.
template <class Fragment>
TDM_DEVICE void write_out(const Fragment& f, float* out) {
  tdm::for_each(f, [&](auto value, int row, int column) TDM_INLINE {
    out[row * Fragment::columns + column] = tdm::convert<float>(value);
  });
}

template <class T, int Rows, int Columns>
using padded = tdm::tile_buffer<T, tdm::tile<Rows, Columns>, tdm::padding_auto>;

/// The value of a code, by the definition of a float with these fields and no special codes.
inline double defined_value(unsigned code, int exponent_bits, int mantissa_bits) {
  const int bias = (1 << (exponent_bits - 1)) - 1;
  const int exponent = static_cast<int>(code >> mantissa_bits) & ((1 << exponent_bits) - 1);
  const double fraction = std::ldexp(code & ((1U << mantissa_bits) - 1), -mantissa_bits);
  const double size =
      exponent == 0 ? std::ldexp(fraction, 1 - bias) : std::ldexp(1 + fraction, exponent - bias);
  return (code >> (exponent_bits + mantissa_bits)) != 0 ? -size : size;
}

template <class T>
double defined_value(unsigned code) {
  using namespace tdm;
  if (std::is_same_v<T, scale_e8m0>)
    return code == 255 ? NAN : std::ldexp(1, static_cast<int>(code) - 127);
  if (std::is_same_v<T, scale_e5m3>) return code == 255 ? NAN : defined_value(code, 5, 3);
  if (std::is_same_v<T, fp8_e4m3>) return code % 128 == 127 ? NAN : defined_value(code, 4, 3);
  if (std::is_same_v<T, fp8_e5m2>)
    return code % 128 > 124 ? NAN : defined_value(code, 5, 2) * (code % 128 == 124 ? INFINITY : 1);
  if (std::is_same_v<T, fp6_e2m3>) return defined_value(code, 2, 3);
  if (std::is_same_v<T, fp6_e3m2>) return defined_value(code, 3, 2);
  if (std::is_same_v<T, fp4>) return defined_value(code, 2, 1);
  if (std::is_same_v<T, bf16>) return defined_value(code, 8, 7);
  if (std::is_same_v<T, f16>) return defined_value(code, 5, 10);
  return std::is_same_v<T, std::int8_t> && code >= 128 ? static_cast<int>(code) - 256
                                                       : static_cast<int>(code);
}

/// Seeded elements of 16 bits or fewer, with their values. Products of them add up exactly.
template <class T>
struct exact_matrix {
  exact_matrix(int count, unsigned seed) : bytes(count * tdm::element_bits<T> / 8) {
    constexpr int bits = tdm::element_bits<T>;
    std::mt19937 random(seed);
    while (std::ssize(values) < count) {
      const unsigned code = random() % (1U << bits) & (bits == 16 ? ~31U : ~0U);
      const double value = defined_value<T>(code);
      if (!std::is_integral_v<T> && (std::abs(value) > 4 || 2 * value != std::floor(2 * value)))
        continue;
      for (int bit = 0; bit < bits; ++bit)
        bytes[(values.size() * bits + bit) / 8] |= (code >> bit & 1)
                                                   << (values.size() * bits + bit) % 8;
      values.push_back(value);
    }
  }

  [[nodiscard]] std::vector<T> elements() const {
    std::vector<T> all(values.size());
    __builtin_memcpy(static_cast<void*>(all.data()), bytes.data(), bytes.size());
    return all;
  }

  std::vector<std::uint8_t> bytes;
  std::vector<double> values;
};

/// `a * b^T` for rows of `k`, where `at(row, i)` gives each side's elements.
template <class A, class B>
std::vector<float> plain_product(int m, int n, int k, A a, B b) {
  std::vector<float> c(static_cast<std::size_t>(m) * n);
  for (int at = 0; at < m * n; ++at) {
    double sum = 0;
    for (int i = 0; i < k; ++i) sum += a(at / n, i) * b(at % n, i);
    c[at] = static_cast<float>(sum);
  }
  return c;
}
