#include "harness/reference.hpp"

#include <cmath>
#include <future>
#include <numbers>

#include "io/wide_vectors.hpp"

namespace tdm::harness {
namespace {

using gemm::data_type;

/// A dot product, and the largest sum that any stretch of its terms has. No f32 accumulator holds
/// more than that, wherever the splits of K fall.
struct traced_sum {
  double total = 0;
  double excursion = 0;
};

constexpr std::int64_t trace_step = 64;

TDM_WIDE_VECTORS
traced_sum traced_dot(const float* a, const float* b, std::int64_t count) {
  double total = 0;
  double lowest = 0;
  double highest = 0;
  std::int64_t i = 0;
  for (; i + trace_step <= count; i += trace_step) {
    // The terms are added as a tree, whose levels the compiler turns into SIMD code.
    double terms[trace_step];
    for (int j = 0; j < trace_step; ++j) terms[j] = double{a[i + j]} * b[i + j];
#pragma GCC unroll 6
    for (int half = trace_step / 2; half > 0; half /= 2) {
      for (int j = 0; j < half; ++j) terms[j] += terms[j + half];
    }
    total += terms[0];
    lowest = total < lowest ? total : lowest;
    highest = total > highest ? total : highest;
  }
  for (; i < count; ++i) total += double{a[i]} * b[i];
  return {total, std::max(highest, total) - std::min(lowest, total)};
}

struct row_values {
  std::vector<float> values;
  double norm = 0;

  void load(const row_source& from, std::int64_t row, std::int64_t k) {
    values.resize(k);
    from(row, values);
    norm = std::sqrt(traced_dot(values.data(), values.data(), k).total);
  }
};

/// A value, and how far a correct kernel may be from it.
struct bounded {
  double value = 0;
  double slack = 0;
};

double activated(gemm::activation kind, double x) {
  using enum gemm::activation;
  const auto sigmoid = [](double v) { return 1 / (1 + std::exp(-v)); };
  switch (kind) {
    case relu: return x < 0 ? 0 : x;
    case gelu: return x * std::erfc(-x / std::numbers::sqrt2) / 2;
    case gelu_tanh:
      return x * sigmoid(std::sqrt(8 / std::numbers::pi) * (x + 0.044715 * x * x * x));
    case silu: return x * sigmoid(x);
    case gpt_oss: return std::min(x, 7.0) * sigmoid(1.702 * std::min(x, 7.0));
    default: return x;
  }
}

/// No activation is steeper than 1.13, and the smooth ones are computed to 18 bits of their input.
bounded activated(gemm::activation kind, bounded x) {
  if (kind == gemm::activation::none || kind == gemm::activation::relu)
    return {activated(kind, x.value), x.slack};
  return {activated(kind, x.value), 1.13 * x.slack + 0x1p-18 * std::abs(x.value)};
}

bounded gated(gemm::activation kind, bounded gate, bounded value) {
  if (kind == gemm::activation::gpt_oss)
    value = {std::clamp(value.value, -7.0, 7.0) + 1, value.slack + 0x1p-21};
  gate = activated(kind, gate);
  return {gate.value * value.value,
          std::abs(gate.value) * value.slack + gate.slack * value.slack +
              std::abs(value.value) * (gate.slack + 0x1p-23 * std::abs(gate.value))};
}

struct tally : error_summary {
  double error_squares = 0;
  double reference_squares = 0;
};

/// Checks one column of C at a time, so that each row of B is produced once.
class comparison {
 public:
  comparison(const gemm::plan& chosen, const gemm_values& given, const std::vector<row_values>& a,
             std::span<const float> c)
      : chosen_(chosen), p_(chosen.problem), given_(given), a_(a), c_(c) {}

  /// `column` counts through all batches. The `count` rows are spread evenly, and shift with it.
  void check(std::int64_t column, std::int64_t count) {
    const std::int64_t width = p_.output_columns();
    const std::int64_t batch = column / width;
    const std::int64_t j = column % width;
    b_columns_[0] = p_.gate == gemm::gating::interleaved ? 2 * j : j;
    b_columns_[1] = p_.gate == gemm::gating::interleaved ? 2 * j + 1 : width + j;
    for (int side = 0; side < (p_.gate == gemm::gating::none ? 1 : 2); ++side)
      b_[side].load(given_.b, batch * p_.n + b_columns_[side], p_.k);
    for (std::int64_t i = 0; i < count; ++i) {
      const std::int64_t row = batch * p_.m + (i * p_.m / count + column * 1000003) % p_.m;
      check_element(a_[row], row * width + j);
    }
  }

  tally found;

 private:
  /// `alpha * sum + bias`. Each of the K additions may be off by 2^-24 of the accumulator, which
  /// also covers a matrix instruction that truncates once for every few terms. `scale`, which no
  /// sum of the terms' magnitudes exceeds, allows for what the accumulator does between traced
  /// points.
  [[nodiscard]] bounded linear(const row_values& a, int side) const {
    const auto [total, excursion] = traced_dot(a.values.data(), b_[side].values.data(), p_.k);
    const double scale = a.norm * b_[side].norm;
    const auto k = static_cast<double>(p_.k);
    const double step = std::min<double>(trace_step, k);
    double slack = 0x1p-24 * (k * excursion + step * scale) + k * 0x1p-126;
    if (chosen_.launches() == 2 && chosen_.partials == data_type::bf16)
      slack += 0x1p-8 * std::min(scale, chosen_.splits * (excursion + step * scale / k));
    const epilogue_values& then = given_.epilogue;
    const double bias = then.bias.empty() ? 0 : then.bias[b_columns_[side]];
    const double scaled = then.alpha * total;
    return {scaled + bias,
            std::abs(then.alpha) * slack + 0x1p-23 * (std::abs(scaled) + std::abs(bias))};
  }

  void check_element(const row_values& a, std::int64_t at) {
    const epilogue_values& then = given_.epilogue;
    const bounded first = linear(a, 0);
    const bounded second = p_.gate == gemm::gating::none ? bounded{} : linear(a, 1);
    const auto finish = [&](bounded sum) {
      return p_.gate == gemm::gating::none ? activated(then.activation, sum)
                                           : gated(then.activation, sum, second);
    };
    const auto [value, slack] = finish(first);
    const double expected = value + (then.residual.empty() ? 0 : then.residual[at]);
    const double error = std::abs(c_[at] - expected);
    const double rounding = p_.output == data_type::f32   ? 0x1p-23
                            : p_.output == data_type::f16 ? 0x1p-11
                                                          : 0x1p-8;
    const double allowed = rounding * (std::abs(expected) + slack) + slack +
                           (p_.output == data_type::f16 ? 0x1p-24 : 0x1p-126);
    const double scale = a.norm * std::max(b_[0].norm, b_[1].norm);
    ++found.checked;
    if (!std::isfinite(c_[at])) {
      ++found.not_finite;
      // This is right only if the sum, or a part of it, is itself out of range.
      const double largest = p_.output == data_type::f16 ? 65504 : 3.38e38;
      if (std::abs(expected) + allowed < largest && scale < 3.38e38) ++found.wrong;
      return;
    }
    if (!std::isfinite(expected) || error > allowed) ++found.wrong;
    if (!std::isfinite(expected)) return;
    const double one_term = then.alpha * a.norm * b_[0].norm / static_cast<double>(p_.k);
    if (std::abs(finish({first.value + one_term}).value - value) > 4 * allowed) ++found.sensitive;
    found.max_abs = std::max(found.max_abs, error);
    found.error_squares += error * error;
    found.reference_squares += expected * expected;
  }

  const gemm::plan& chosen_;
  const gemm::problem& p_;
  const gemm_values& given_;
  const std::vector<row_values>& a_;
  std::span<const float> c_;
  /// The row of B for this column, and with a gate a second one for its value.
  row_values b_[2];
  std::int64_t b_columns_[2] = {};
};

TDM_WIDE_VECTORS
void fill_random_row(std::uint64_t seed, bool integers, std::int64_t row, std::span<float> values) {
  // SplitMix64. The sum of its four 16-bit parts is close enough to normal, and quick.
  constexpr std::uint64_t increment = 0x9e3779b97f4a7c15;
  std::uint64_t state = seed * 0xd1342543de82ef95 + row * values.size() * increment;
  const auto next = [&] {
    std::uint64_t z = state += increment;
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
    z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
    return z ^ (z >> 31);
  };
  if (integers) {
    for (float& value : values) value = static_cast<float>(next() % 5) - 2;
    return;
  }
  for (float& value : values) {
    const std::uint64_t z = next();
    const auto sum =
        static_cast<int>((z & 0xffff) + (z >> 16 & 0xffff) + (z >> 32 & 0xffff) + (z >> 48));
    value = static_cast<float>(sum - 131070) / 37837;
  }
}

}  // namespace

row_source random_rows(std::uint64_t seed, bool integers) {
  return [=](std::int64_t row, std::span<float> values) {
    fill_random_row(seed, integers, row, values);
  };
}

error_summary compare_with_reference(const gemm::plan& chosen, const gemm_values& given,
                                     std::span<const float> c, std::int64_t budget) {
  const gemm::problem& p = chosen.problem;
  const std::int64_t all_columns = p.batch * p.output_columns();
  const std::int64_t elements = std::max<std::int64_t>(budget / p.k, 1);
  const std::int64_t columns = std::min(all_columns, elements);
  const std::int64_t rows = std::min(p.m, elements / columns);
  std::vector<row_values> a(p.batch * p.m);
  for (std::int64_t row = 0; row < std::ssize(a); ++row) a[row].load(given.a, row, p.k);

  const std::int64_t threads = std::clamp<std::int64_t>(
      columns * rows * p.k >> 22, 1, std::max(1U, std::thread::hardware_concurrency()));
  std::vector<std::future<tally>> parts;
  parts.reserve(threads);
  for (std::int64_t thread = 0; thread < threads; ++thread) {
    parts.push_back(std::async(std::launch::async, [&, thread] {
      comparison part(chosen, given, a, c);
      // The last column, where edges go wrong, is always among them.
      for (std::int64_t i = thread; i < columns; i += threads)
        part.check(all_columns - 1 - i * all_columns / columns, rows);
      return part.found;
    }));
  }
  tally all;
  for (auto& each : parts) {
    const tally part = each.get();
    all.max_abs = std::max(all.max_abs, part.max_abs);
    all.checked += part.checked;
    all.wrong += part.wrong;
    all.not_finite += part.not_finite;
    all.sensitive += part.sensitive;
    all.error_squares += part.error_squares;
    all.reference_squares += part.reference_squares;
  }
  all.relative = all.error_squares == 0 ? 0 : std::sqrt(all.error_squares / all.reference_squares);
  return all;
}

}  // namespace tdm::harness
