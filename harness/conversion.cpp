#include "harness/conversion.hpp"

#include <fmt/format.h>
#include <sys/mman.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "io/wide_vectors.hpp"

namespace tdm::harness {
namespace {

using gemm::data_type;

template <class Body>
void with_type(data_type type, Body body) {
  type == data_type::f32 ? body(float{}) : type == data_type::f16 ? body(f16{}) : body(bf16{});
}

TDM_WIDE_VECTORS
void narrow_into(std::span<const float> values, data_type type, std::uint8_t* out) {
  with_type(type, [&]<class T>(T /*type*/) {
    for (std::size_t i = 0; i < values.size(); ++i) {
      const T narrow(values[i]);
      std::memcpy(out + i * sizeof(T), &narrow, sizeof(T));
    }
  });
}

TDM_WIDE_VECTORS
void widen_into(const std::uint8_t* stored, data_type type, std::span<float> values) {
  with_type(type, [&]<class T>(T narrow) {
    for (std::size_t i = 0; i < values.size(); ++i) {
      std::memcpy(static_cast<void*>(&narrow), stored + i * sizeof(T), sizeof(T));
      values[i] = static_cast<float>(narrow);
    }
  });
}

/// Adds the cost of a row, and returns true, if all its values and their changes are finite.
TDM_WIDE_VECTORS
bool add_finite_cost(std::span<const float> given, std::span<const float> converted,
                     conversion_cost& cost) {
  // Sums side by side, which the compiler turns into SIMD code.
  constexpr std::size_t width = 16;
  double changes[width] = {};
  double sizes[width] = {};
  const auto add = [&](std::size_t first, std::size_t count) {
    for (std::size_t j = 0; j < count; ++j) {
      const double before = given[first + j];
      const double change = converted[first + j] - before;
      changes[j] += change * change;
      sizes[j] += before * before;
    }
  };
  const std::size_t whole = given.size() / width * width;
  for (std::size_t i = 0; i < whole; i += width) add(i, width);
  add(whole, given.size() - whole);
  const double change_squares = std::accumulate(changes, changes + width, 0.0);
  if (!std::isfinite(change_squares)) return false;
  int flushed = 0;
  for (std::size_t i = 0; i < given.size(); ++i)
    flushed += static_cast<int>(converted[i] == 0) & static_cast<int>(given[i] != 0);
  cost.flushed += flushed;
  cost.change_squares += change_squares;
  cost.given_squares += std::accumulate(sizes, sizes + width, 0.0);
  return true;
}

/// Faulting a large operand in, 4 KiB at a time, takes longer than computing it.
void resize_in_huge_pages(bytes& storage, std::size_t size) {
  constexpr std::size_t huge_page = std::size_t{2} << 20;
  storage.reserve(size);
  void* start = storage.data();
  if (std::size_t left = size; std::align(huge_page, huge_page, start, left) != nullptr)
    madvise(start, left / huge_page * huge_page, MADV_HUGEPAGE);
  storage.resize(size);
}

/// The normal power of two that brings the largest block's scale just within E4M3.
float tensor_factor(const row_source& given, std::int64_t rows, std::span<float> values) {
  float largest = 0;
  for (std::int64_t row = 0; row < rows; ++row) {
    given(row, values);
    for (const float value : values)
      largest = std::isfinite(value) ? std::max(largest, std::abs(value)) : largest;
  }
  const double wanted = largest == 0 ? 1 : std::exp2(std::ceil(std::log2(largest / (6.0 * 448))));
  return static_cast<float>(std::max(wanted, 0x1p-126));
}

}  // namespace

bytes narrowed(std::span<const float> values, data_type type) {
  bytes stored(values.size() * size_of(type));
  narrow_into(values, type, stored.data());
  return stored;
}

std::vector<float> widened(std::span<const std::uint8_t> stored, data_type type) {
  std::vector<float> values(stored.size() / size_of(type));
  widen_into(stored.data(), type, values);
  return values;
}

void conversion_cost::add(std::span<const float> given, std::span<const float> converted,
                          std::string_view operand, std::string_view format) {
  if (add_finite_cost(given, converted, *this)) return;
  conversion_cost sum = *this;  // A local copy stays in registers.
  for (std::size_t i = 0; i < given.size(); ++i) {
    const double before = given[i];
    const double change = converted[i] - before;
    if (std::isfinite(change)) {
      sum.flushed += converted[i] == 0 && before != 0 ? 1 : 0;
      sum.change_squares += change * change;
      sum.given_squares += before * before;
    } else if (std::isfinite(before) && std::isinf(change)) {
      throw invalid_argument(
          fmt::format("{} holds {:g}, which overflows to infinity when converted to {}; {}",
                      operand, before, format,
                      format == "f16" ? "its largest value is 65504, so scale it down or use bf16"
                                      : "its range ends near 3e+38, so scale it down"));
    } else if (std::isfinite(before)) {
      ++sum.poisoned;
    }
  }
  *this = sum;
}

double conversion_cost::relative() const {
  if (change_squares == 0) return 0;
  return given_squares == 0 ? 1 : std::sqrt(change_squares / given_squares);
}

stored_operand::stored_operand(const row_source& given, const gemm::problem& p, bool is_a,
                               gemm::rounding rounding)
    : wide_type_(p.inputs == gemm::formats::f16 ? data_type::f16 : data_type::bf16),
      quantiser_{is_a ? p.inputs.a : p.inputs.b, is_a ? p.inputs.a_scale : p.inputs.b_scale,
                 p.inputs.block, rounding} {
  const std::int64_t rows = p.batch * (is_a ? p.m : p.n);
  std::vector<float> values(p.k);
  if (!p.inputs.scaled() || (is_a && p.inputs.quantise_a))
    resize_in_huge_pages(wide, rows * p.k * 2);
  if (p.inputs.scaled()) {
    quantised.resize(rows * p.k * bits_of(quantiser_.element) / 8);
    scales.resize(rows * p.k / quantiser_.block);
    if (quantiser_.scale != gemm::scale_format::e8m0) {
      quantiser_.factor = tensor_factor(given, rows, values);
      factor = {quantiser_.factor};
    }
  }
  const std::string format = name_of(p.inputs);
  std::vector<float> converted;
  for (std::int64_t row = 0; row < rows; ++row) {
    given(row, values);
    converted = values;
    encode(row, converted);
    cost.add(values, converted, is_a ? "A" : "B", format);
  }
}

row_source stored_operand::seen() const {
  return [this](std::int64_t row, std::span<float> values) { decode(row, values); };
}

/// Stores a row, and leaves in `values` what was stored.
void stored_operand::encode(std::int64_t row, std::span<float> values) {
  const std::int64_t first = row * std::ssize(values);
  if (!wide.empty()) {
    narrow_into(values, wide_type_, &wide[2 * first]);
    widen_into(&wide[2 * first], wide_type_, values);
  }
  if (quantised.empty()) return;
  gemm::quantise(quantiser_, {values.data(), data_type::f32, 1, std::ssize(values),
                              &quantised[first * bits_of(quantiser_.element) / 8],
                              &scales[first / quantiser_.block]});
  decode(row, values);
}

void stored_operand::decode(std::int64_t row, std::span<float> values) const {
  const std::size_t first = row * values.size();
  if (quantised.empty()) {
    widen_into(&wide[2 * first], wide_type_, values);
    return;
  }
  for (std::size_t i = 0; i < values.size(); i += quantiser_.block) {
    const std::size_t block = (first + i) / quantiser_.block;
    gemm::dequantise_block(quantiser_, &quantised[(first + i) * bits_of(quantiser_.element) / 8],
                           scales[block], &values[i]);
  }
}

}  // namespace tdm::harness
