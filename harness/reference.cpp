#include "harness/reference.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <future>
#include <numeric>

#include "tdm/gemm/quantise.hpp"

namespace tdm::harness {
namespace {

using gemm::data_type;

double dot(const float* a, const float* b, std::int64_t count) {
  double sums[8] = {};
  std::int64_t i = 0;
  for (; i + 8 <= count; i += 8) {
    for (int j = 0; j < 8; ++j) sums[j] += double{a[i + j]} * b[i + j];
  }
  for (; i < count; ++i) sums[0] += double{a[i]} * b[i];
  return std::accumulate(std::begin(sums), std::end(sums), 0.0);
}

struct tally : error_summary {
  double error_squares = 0;
  double reference_squares = 0;
};

class comparison {
 public:
  comparison(const gemm::plan& chosen, std::span<const float> a, std::span<const float> b,
             std::span<const float> bias, std::span<const float> c)
      : p_(chosen.problem),
        a_(a),
        b_(b),
        bias_(bias),
        c_(c),
        norms_a_(p_.batch * p_.m, -1),
        norms_b_(p_.batch * p_.n, -1) {
    const auto k = static_cast<double>(p_.k);
    sum_error_ = std::max(std::sqrt(k) * 0x1p-22, k * 0x1p-26);
    if (chosen.launches() == 2 && chosen.partials == data_type::bf16) sum_error_ += 0x1p-8;
  }

  tally run(std::int64_t first, std::int64_t count, std::int64_t step) {
    tally sum;
    const auto size = static_cast<std::int64_t>(c_.size());
    for (std::int64_t i = 0, at = first; i < count; ++i, at = (at + step) % size) add(at, sum);
    return sum;
  }

 private:
  void add(std::int64_t at, tally& sum) {
    const std::int64_t row = at / p_.n;
    const std::int64_t column = row / p_.m * p_.n + at % p_.n;
    const double bias = bias_.empty() ? 0 : bias_[at % p_.n];
    const double expected = dot(&a_[row * p_.k], &b_[column * p_.k], p_.k) + bias;
    const double error = std::abs(c_[at] - expected);
    const double rounding = p_.output == data_type::f32   ? 0x1p-23
                            : p_.output == data_type::f16 ? 0x1p-11
                                                          : 0x1p-8;
    const double largest = p_.output == data_type::f16 ? 65504 : 3.38e38;
    const double scale = norm(a_, norms_a_, row) * norm(b_, norms_b_, column);
    const double allowed = rounding * std::abs(expected) + sum_error_ * (scale + std::abs(bias)) +
                           (p_.output == data_type::f16 ? 0x1p-24 : 0x1p-126);
    ++sum.checked;
    if (!std::isfinite(c_[at])) {
      // Right only if the sum, or a part of it, is itself out of range.
      if (std::abs(expected) + allowed < largest && scale < 3.38e38) ++sum.wrong;
      return;
    }
    if (!std::isfinite(expected) || error > allowed) ++sum.wrong;
    if (!std::isfinite(expected)) return;
    sum.max_abs = std::max(sum.max_abs, error);
    sum.error_squares += error * error;
    sum.reference_squares += expected * expected;
  }

  double norm(std::span<const float> matrix, std::vector<double>& known, std::int64_t row) const {
    if (known[row] < 0) known[row] = std::sqrt(dot(&matrix[row * p_.k], &matrix[row * p_.k], p_.k));
    return known[row];
  }

  gemm::problem p_;
  std::span<const float> a_, b_, bias_, c_;
  std::vector<double> norms_a_, norms_b_;
  double sum_error_;
};

}  // namespace

std::vector<std::uint8_t> narrowed(std::span<const float> values, data_type type) {
  std::vector<std::uint8_t> bytes(values.size() * size_of(type));
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (type == data_type::f32) {
      std::memcpy(&bytes[4 * i], &values[i], 4);
    } else {
      const std::uint16_t bits =
          type == data_type::bf16 ? bf16(values[i]).bits : f16(values[i]).bits;
      std::memcpy(&bytes[2 * i], &bits, 2);
    }
  }
  return bytes;
}

std::vector<float> widened(std::span<const std::uint8_t> bytes, data_type type) {
  std::vector<float> values(bytes.size() / size_of(type));
  for (std::int64_t i = 0; i < std::ssize(values); ++i)
    values[i] = gemm::detail::load_as_float(bytes.data(), type, i);
  return values;
}

std::vector<float> random_values(std::size_t count, std::uint64_t seed, bool integers) {
  std::vector<float> values(count);
  std::uint64_t state = seed * 0xd1342543de82ef95;
  for (float& value : values) {
    // SplitMix64. The sum of its four 16-bit parts is close enough to normal, and quick.
    std::uint64_t z = state += 0x9e3779b97f4a7c15;
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
    z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
    z ^= z >> 31;
    const auto sum =
        static_cast<float>((z & 0xffff) + (z >> 16 & 0xffff) + (z >> 32 & 0xffff) + (z >> 48));
    value = integers ? static_cast<float>(z % 5) - 2 : (sum - 131070) / 37837;
  }
  return values;
}

error_summary compare_with_reference(const gemm::plan& chosen, std::span<const float> a,
                                     std::span<const float> b, std::span<const float> bias,
                                     std::span<const float> c, std::int64_t budget) {
  const std::int64_t size = std::ssize(c);
  const std::int64_t count = std::clamp<std::int64_t>(budget / chosen.problem.k, 1, size);
  std::int64_t step = count == size ? 1 : size / count;
  while (std::gcd(step, size) != 1) ++step;

  const std::int64_t threads = std::clamp<std::int64_t>(
      count * chosen.problem.k >> 22, 1, std::max(1U, std::thread::hardware_concurrency()));
  std::vector<std::future<tally>> parts;
  for (std::int64_t i = 0; i < threads; ++i) {
    const std::int64_t begin = count * i / threads;
    parts.push_back(std::async(std::launch::async, [&, begin, end = count * (i + 1) / threads] {
      return comparison(chosen, a, b, bias, c)
          .run((size - 1 + begin * step) % size, end - begin, step);
    }));
  }
  tally all;
  for (auto& each : parts) {
    const tally part = each.get();
    all.max_abs = std::max(all.max_abs, part.max_abs);
    all.checked += part.checked;
    all.wrong += part.wrong;
    all.error_squares += part.error_squares;
    all.reference_squares += part.reference_squares;
  }
  all.relative = all.error_squares == 0 ? 0 : std::sqrt(all.error_squares / all.reference_squares);
  return all;
}

}  // namespace tdm::harness
