#include "harness/gemm_job.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "io/file.hpp"
#include "tdm/gemm/shuffle.hpp"

namespace tdm::harness {
namespace {

using gemm::data_type;
using bytes = std::vector<std::uint8_t>;

struct stored_operand {
  bytes elements;
  bytes scales;
  std::vector<float> factor;  ///< One value, or none.
};

/// Rounds the values in place, and returns them as the device holds them.
bytes round_to(std::vector<float>& values, data_type type) {
  bytes narrow = narrowed(values, type);
  values = widened(narrow, type);
  return narrow;
}

void dequantise(const gemm::quantiser& how, const stored_operand& from,
                std::vector<float>& values) {
  const int bits = bits_of(how.element);
  const gemm::detail::minifloat element = gemm::detail::minifloat_of(how.element);
  const gemm::detail::minifloat narrow_scale = gemm::detail::minifloat_of(how.scale);
  for (std::size_t i = 0; i < values.size(); ++i) {
    const std::size_t byte = i * bits / 8;
    const unsigned pair =
        from.elements[byte] | (byte + 1 < from.elements.size() ? from.elements[byte + 1] << 8 : 0);
    const unsigned code = pair >> (i * bits % 8);
    const unsigned scale = from.scales[i / how.block];
    const bool power_of_two = how.scale == gemm::scale_format::e8m0;
    const bool nan = scale == (power_of_two ? gemm::detail::e8m0_nan : narrow_scale.largest + 1);
    const float size = element.decode(code & ((1U << (bits - 1)) - 1));
    const float magnitude = power_of_two ? std::ldexp(size, static_cast<int>(scale) - 127)
                                         : size * narrow_scale.decode(scale) * how.factor;
    values[i] = nan ? NAN : ((code >> (bits - 1)) & 1) != 0 ? -magnitude : magnitude;
  }
}

stored_operand quantise_in_place(std::vector<float>& values, std::int64_t k, gemm::quantiser how) {
  stored_operand out{
      bytes(values.size() * bits_of(how.element) / 8), bytes(values.size() / how.block), {}};
  if (how.scale != gemm::scale_format::e8m0) {
    float largest = 0;
    for (const float value : values)
      largest = std::isfinite(value) ? std::max(largest, std::abs(value)) : largest;
    // A power of two that brings the largest block's scale just within E4M3.
    how.factor =
        std::max(largest == 0 ? 1 : std::exp2(std::ceil(std::log2(largest / (6 * 448)))), 0x1p-60F);
    out.factor = {how.factor};
  }
  gemm::quantise(how, {values.data(), data_type::f32, std::ssize(values) / k, k,
                       out.elements.data(), out.scales.data()});
  dequantise(how, out, values);
  return out;
}

void shuffle_batches(bytes& data, gemm::shuffle_layout layout, std::int64_t batch,
                     std::int64_t rows) {
  bytes all;
  const std::size_t each = data.size() / batch;
  for (std::size_t at = 0; at < data.size(); at += each) {
    const bytes one = gemm::shuffle(layout, std::span(data).subspan(at, each), rows,
                                    static_cast<std::int64_t>(each) / rows);
    all.insert(all.end(), one.begin(), one.end());
  }
  data = std::move(all);
}

stored_operand convert(std::vector<float>& values, const gemm::problem& p, bool is_a,
                       gemm::rounding rounding) {
  const gemm::input_format& f = p.inputs;
  if (!f.scaled())
    return {round_to(values, f.a == gemm::element_format::f16 ? data_type::f16 : data_type::bf16),
            {},
            {}};
  const gemm::quantiser how{is_a ? f.a : f.b, is_a ? f.a_scale : f.b_scale, f.block, rounding};
  if (is_a && f.quantise_a) {
    stored_operand plain{round_to(values, data_type::bf16), {}, {}};
    quantise_in_place(values, p.k, how);
    return plain;
  }
  stored_operand out = quantise_in_place(values, p.k, how);
  if (p.layout == gemm::input_layout::preshuffled) {
    using enum gemm::shuffle_layout;
    if (!is_a) shuffle_batches(out.elements, weights, p.batch, p.n);
    shuffle_batches(out.scales, f.block == 32 ? scales_block32 : scales_block16, p.batch,
                    is_a ? p.m : p.n);
  }
  return out;
}

std::string in_words(const io::array& data) {
  return fmt::format("[{}]", fmt::join(data.shape, ", "));
}

}  // namespace

gemm::problem parse_shape(std::string_view text, gemm::problem pattern) {
  const std::string lower = io::lower_case(text);
  if (std::ranges::count(lower, 'x') != 2)
    throw invalid_argument("the shape is " + io::quoted(text) +
                           "; it must be MxNxK, such as 16x2112x7168");
  const std::size_t first = lower.find('x');
  const std::size_t second = lower.rfind('x');
  const auto size = [&](const char* name, std::size_t begin, std::size_t end) {
    return io::parse_integer(name, lower.substr(begin, end - begin), 1, gemm::max_extent);
  };
  pattern.m = size("M", 0, first);
  pattern.n = size("N", first + 1, second);
  pattern.k = size("K", second + 1, lower.size());
  return pattern;
}

void check_host_size(const gemm::problem& what) {
  const std::int64_t most = max_host_elements / what.batch;
  detail::require_range("M * K", what.m * what.k, 1, most);
  detail::require_range("N * K", what.n * what.k, 1, most);
  detail::require_range("M * N", what.m * what.n, 1, most);
}

gemm_inputs random_inputs(const gemm::problem& what, std::uint64_t seed, bool integers) {
  check_host_size(what);
  return {random_values(what.batch * what.m * what.k, 2 * seed, integers),
          random_values(what.batch * what.n * what.k, 2 * seed + 1, integers),
          {}};
}

gemm_inputs read_inputs(const std::string& a, const std::string& b, const std::string& bias,
                        gemm::problem& what) {
  io::array left = io::read_array(a);
  io::array right = io::read_array(b);
  const std::string shapes = "A is " + in_words(left) + " and B is " + in_words(right);
  const std::size_t rank = left.shape.size();
  if ((rank != 2 && rank != 3) || right.shape.size() != rank ||
      (rank == 3 && left.shape[0] != right.shape[0])) {
    throw invalid_argument(shapes + "; they must be [M, K] and [N, K], or the same number of each");
  }
  if (left.shape.back() != right.shape.back()) {
    throw invalid_argument(
        fmt::format("{}: K is {} in A and {} in B. C = A * B^T, so both must end in K{}", shapes,
                    left.shape.back(), right.shape.back(),
                    left.shape.back() == right.shape[rank - 2] ? "; transpose B" : ""));
  }
  what.batch = rank == 3 ? left.shape[0] : 1;
  what.m = left.shape[rank - 2];
  what.n = right.shape[rank - 2];
  what.k = left.shape.back();
  io::array vector = bias.empty() ? io::array{} : io::read_array(bias);
  if (!bias.empty() && (std::ssize(vector.values) != what.n ||
                        (what.n > 1 && std::ranges::count(vector.shape, what.n) != 1))) {
    throw invalid_argument(
        fmt::format("the bias is {}; it must have N = {} values", in_words(vector), what.n));
  }
  return {std::move(left.values), std::move(right.values), std::move(vector.values)};
}

gemm_outcome run_gemm(backends::backend& device, const gemm::plan& chosen, gemm_inputs inputs,
                      gemm::rounding rounding) {
  const gemm::problem& p = chosen.problem;
  check_host_size(p);
  std::vector<std::shared_ptr<void>> held;
  const auto upload = [&](const auto& values) {
    return values.empty() ? nullptr : held.emplace_back(device.upload(values)).get();
  };
  gemm::arguments data{.rounding = rounding};
  const auto place = [&](const stored_operand& from, auto& elements, auto& scales,
                         const float*& factor) {
    elements.data = upload(from.elements);
    scales.data = upload(from.scales);
    factor = static_cast<const float*>(upload(from.factor));
  };
  place(convert(inputs.a, p, true, rounding), data.a, data.a_scales, data.a_factor);
  place(convert(inputs.b, p, false, rounding), data.b, data.b_scales, data.b_factor);
  data.bias.data = upload(inputs.bias);
  // All ones is NaN, so an element that is never written shows.
  bytes result(p.batch * p.m * p.n * size_of(p.output), 0xff);
  data.c.data = upload(result);
  const std::shared_ptr<void> scratch = device.allocate(chosen.workspace_bytes);

  device.run(chosen, data, {scratch.get(), chosen.workspace_bytes}, nullptr);
  device.synchronize();
  device.copy(result.data(), data.c.data, result.size());
  gemm_outcome outcome{{{p.m, p.n}, widened(result, p.output)}, {}};
  if (p.batch > 1) outcome.c.shape.insert(outcome.c.shape.begin(), p.batch);
  outcome.error = compare_with_reference(chosen, inputs.a, inputs.b, inputs.bias, outcome.c.values);
  return outcome;
}

}  // namespace tdm::harness
