// The GEMM of quantised weights and many rows of A, in the tiles that Hopper has for it.
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <random>

#include "tdm/gemm/experts.hpp"
#include "tdm/gemm/kernel.hpp"
#include "tdm/tdm.hpp"
#include "tools/selftest/gemm_harness.hpp"

namespace {

using namespace tdm::gemm;
using tdm::device_array;
using bytes = std::vector<std::uint8_t>;

/// Planning for it loads no kernel, so a test compiles only those that it runs.
device_model device_without_loader() {
  device_model device = current_device();
  device.loader = nullptr;
  return device;
}

/// Two batches of a ragged problem, whose K laps the ring.
template <class Inputs>
void expect_exact_in_a_kernel_of_ones_own(const input_format& format) {
  using tile = typename Inputs::tile;
  using own = kernel<Inputs, plain_schedule<>, no_reduce, no_epilogue, vector_stores<float>>;
  EXPECT_EQ(tdm::selftest::check_gemm(
                {.problem = {tile::m + 3, tile::n + 40, 608, 2, format, data_type::f32},
                 .options = {.split_k = 1},
                 .factors = format.b_scale == scale_format::e4m3,
                 .run =
                     [](const plan& chosen, const arguments& data, workspace /*scratch*/) {
                       const plan moved = with_tile(chosen, tile::value());
                       own::launch(checked_call(moved, data), {});
                     }}),
            "")
      << name_of(format);
}

template <weight_format Weights>
void expect_exact_with_weights() {
  constexpr input_format format = with_weights(formats::bf16, Weights);
  expect_exact_in_a_kernel_of_ones_own<
      narrow_prefill_inputs<format, tile_shape<48, 64, 128, 1, 4, 4, 3>>>(format);
}

TEST(PrefillInputs, RunInAKernelOfOnesOwn) {
  expect_exact_with_weights<weight_format::fp8_block>();
  expect_exact_with_weights<weight_format::mxfp4>();
  expect_exact_with_weights<weight_format::nvfp4>();
  // Here a step has several blocks whose scales multiply sums.
  constexpr input_format short_blocks = with_weights(formats::f16, weight_format::mxfp4);
  expect_exact_in_a_kernel_of_ones_own<
      narrow_prefill_inputs<short_blocks, tile_shape<32, 64, 128, 1, 4, 4, 3>>>(short_blocks);
  // The second tile of 96 columns lies across two blocks of B.
  expect_exact_in_a_kernel_of_ones_own<fp8_block_inputs<tile_shape<64, 96, 128, 4, 1, 4, 3>>>(
      formats::fp8_block);
}

TEST(PrefillInputs, GatesAndValuesKeepTheirOwnScales) {
  // All elements are 1, and each of the four blocks of weights has a power of two as its scale.
  constexpr int m = 3, n = 200, k = 128;
  const device_array ones(bytes(std::size_t{2} * n * k, 0x38));
  const device_array of_a(std::vector<float>{1, 2, 4});
  const device_array of_b(std::vector<float>{1, 2, 8, 32});
  const device_array<float> c(std::size_t{m} * n);
  using tile = tile_shape<64, 96, 128, 4, 1, 4, 3>;
  const device_model device = device_without_loader();
  const plan chosen = with_tile(
      make_plan(
          {m, std::int64_t{2} * n, k, 1, formats::fp8_block, data_type::f32, {}, gating::separate},
          device),
      tile::value());
  const arguments data{
      .a = {ones.data()},
      .b = {ones.data()},
      .c = {c.data()},
      .a_scales = {of_a.data()},
      .b_scales = {of_b.data()},
      .activation = activation::relu2,
      .gate = {.b = ones.data() + std::ptrdiff_t{n} * k, .b_scales = of_b.data() + 2}};
  const call what = checked_call(chosen, data);
  kernel<fp8_block_inputs<tile, true>, plain_schedule<>, no_reduce>::launch(
      what, standard_epilogue(what));
  // The gate is squared, so that exchanging it with the value would show.
  std::vector<float> expected(c.size());
  for (int at = 0; at < m * n; ++at)
    expected[at] = std::ldexp(at % n < 128 ? 8.0F * 8 * 1 : 32.0F * 32 * 2, 3 * (7 + at / n));
  EXPECT_EQ(c.to_host(), expected);
}

#if TDM_CUDA

/// Values whose sums are rounded, so that the order of the additions shows. Any bytes are FP4, in
/// either layout.
struct random_layer {
  random_layer(const char* name, std::int64_t rows_of_a, std::int64_t matrices, std::int64_t n,
               std::int64_t k)
      : format(format_named(name)),
        layout(can_repack(tdm::target::hopper, format, k) ? input_layout::repacked
                                                          : input_layout::row_major),
        m(rows_of_a),
        n(n),
        k(k),
        b_bytes(n * k * bits_of(format.b) / 8),
        scale_bytes(tdm::integer::ceil_div<std::int64_t>(n, format.block_rows) *
                    tdm::integer::ceil_div<std::int64_t>(k, format.block) *
                    (format.b == element_format::fp8 ? 4 : 1)),
        a(masked(m * k * bits_of(format.a) / 8, 0x87, 0x38)),
        b(masked(matrices * b_bytes, format.b == element_format::fp8 ? 0xbf : 0xff, 0)),
        a_scales(masked(4 * m * (k / 128 + 1), 0x03, 0x3c)),
        b_scales(masked(matrices * scale_bytes, 0x03, format.block == 32 ? 0x7c : 0x3c)) {}

  /// Random bytes of which only the bits in `varied` vary, and those in `set` are 1.
  bytes masked(std::int64_t count, int varied, int set) {
    bytes all(count);
    for (std::uint8_t& each : all) each = (random() & varied) | set;
    return all;
  }

  [[nodiscard]] arguments with_matrix(std::int64_t i, void* c) const {
    return {.a = {a.data()},
            .b = {b.data() + i * b_bytes},
            .c = {c},
            .a_scales = {format.has_a_scales() ? a_scales.data() : nullptr},
            .b_scales = {b_scales.data() + i * scale_bytes}};
  }

  [[nodiscard]] plan plan_for(problem what, const options& how) const {
    what.inputs = format;
    what.layout = layout;
    return make_plan(what, device_without_loader(), how);
  }

  template <class T>
  [[nodiscard]] std::vector<T> product(std::int64_t i, const options& how, data_type output) const {
    const device_array<T> c(m * n);
    const plan chosen = plan_for({.m = m, .n = n, .k = k, .output = output}, how);
    const device_array<char> scratch(chosen.workspace_bytes);
    run(chosen, with_matrix(i, c.data()), {scratch.data(), scratch.size()});
    return c.to_host();
  }

  /// The tile for decode that the others are held to. Other tests compare it with float64.
  [[nodiscard]] options in_decode_tile(int splits) const {
    return {.reduce = reduction::workspace,
            .split_k = splits,
            .kernel = format.b == element_format::fp4 ? "64x64x256" : "64x64x128"};
  }

  std::mt19937 random{3};
  input_format format;
  input_layout layout;
  std::int64_t m, n, k, b_bytes, scale_bytes;
  device_array<std::uint8_t> a, b, a_scales, b_scales;
};

class Prefill : public testing::TestWithParam<const char*> {};
INSTANTIATE_TEST_SUITE_P(Formats, Prefill,
                         testing::Values("bf16+fp8_block", "bf16+fp8_row", "bf16+mxfp4",
                                         "bf16+nvfp4", "f16+nvfp4", "fp8_block"),
                         [](const auto& each) {
                           std::string name = each.param;
                           std::ranges::replace(name, '+', '_');
                           return name;
                         });

TEST_P(Prefill, ManyTilesInEachWorkgroupGiveTheBitsOfDecode) {
  const random_layer layer(GetParam(), 2101, 1, 4232, 1184);
  const data_type half = layer.format.a == element_format::f16 ? data_type::f16 : data_type::bf16;
  const plan chosen = layer.plan_for({layer.m, layer.n, layer.k}, {.split_k = 1});
  EXPECT_GT(chosen.tile.m, 64);
  EXPECT_GT(chosen.workgroups(), 2 * chosen.device.compute_units);
  EXPECT_TRUE(layer.product<std::uint16_t>(0, {.split_k = 1}, half) ==
              layer.product<std::uint16_t>(0, layer.in_decode_tile(1), half));

  const auto in_f32 = [&](const options& how) {
    return layer.product<float>(0, how, data_type::f32);
  };
  const std::vector<float> split = in_f32({.split_k = 3, .kernel = "128x128x128_fused"});
  EXPECT_TRUE(split == in_f32(layer.in_decode_tile(3)));
  EXPECT_FALSE(split == in_f32(layer.in_decode_tile(1)));
}

TEST_P(Prefill, ASeparateGate) {
  const random_layer layer(GetParam(), 300, 2, 328, 512);
  std::vector<float> expected = layer.product<float>(0, layer.in_decode_tile(1), data_type::f32);
  const std::vector<float> gates = layer.product<float>(1, layer.in_decode_tile(1), data_type::f32);
  for (std::size_t i = 0; i < gates.size(); ++i) expected[i] *= std::max(gates[i], 0.0F);

  for (const char* name : layer.format.weights_only() ? std::array{"160x128x128", "256x128x128"}
                                                      : std::array{"128x160x128", "128x256x128"}) {
    const device_array<float> c(expected.size());
    arguments data = layer.with_matrix(0, c.data());
    const arguments gate = layer.with_matrix(1, nullptr);
    data.activation = activation::relu;
    data.gate = {.b = gate.b.data, .b_scales = gate.b_scales.data};
    run(layer.plan_for({.m = layer.m,
                        .n = 2 * layer.n,
                        .k = layer.k,
                        .output = data_type::f32,
                        .gate = gating::separate},
                       {.split_k = 1, .kernel = name}),
        data);
    EXPECT_TRUE(c.to_host() == expected) << name;
  }
}

/// `T` holds the bits of an element of Y. With no `kernel`, the planner chooses.
template <class T>
void expect_experts_to_match_decode(const char* name, int k, data_type output,
                                    const char* kernel = "") {
  constexpr int experts = 3;
  const random_layer layer(name, 1700, experts, 264, k);
  const experts_plan chosen =
      make_experts_plan({.tokens = layer.m,
                         .top_k = 1,
                         .experts = experts,
                         .n = layer.n,
                         .k = k,
                         .inputs = layer.format,
                         .output = output,
                         .layout = layer.layout},
                        device_without_loader(), {.split_k = 1, .kernel = kernel});
  EXPECT_GT(chosen.product.tile.m, 64);
  std::mt19937 random(k);
  std::vector<int> ids(layer.m);
  for (int& id : ids) id = static_cast<int>(random() % 5 % experts);
  std::vector<T> expected(layer.m * layer.n);
  for (int expert = 0; expert < experts; ++expert) {
    const auto all = layer.product<T>(expert, layer.in_decode_tile(1), output);
    for (std::size_t i = 0; i < all.size(); ++i) {
      if (ids[i / layer.n] == expert) expected[i] = all[i];
    }
  }
  const device_array<T> y(expected.size());
  const device_array<char> scratch(chosen.workspace_bytes);
  const device_array on_ids(ids);
  run_experts(chosen, layer.with_matrix(0, y.data()), {on_ids.data()},
              {scratch.data(), scratch.size()});
  EXPECT_TRUE(y.to_host() == expected) << "K of " << k << ", " << describe(chosen);
}

TEST_P(Prefill, ExpertsWithManyRowsEach) {
  const input_format format = format_named(GetParam());
  if (!format.weights_only()) GTEST_SKIP() << "experts take 16-bit activations";
  expect_experts_to_match_decode<std::uint16_t>(GetParam(), 1184, format.a);
  // With this K, TMA cannot address FP8 or NVFP4 weights, and a shorter tile stands in.
  const int k = 1184 + (format.block > 32 ? 8 : format.block);
  expect_experts_to_match_decode<float>(GetParam(), k, data_type::f32);
}

TEST_P(Prefill, ExpertsInTheTallestTiles) {
  const input_format format = format_named(GetParam());
  if (!format.weights_only()) GTEST_SKIP() << "experts take 16-bit activations";
  // With FP8 weights, these take A in two bands and in four.
  for (const char* kernel : {"192x128x128", "256x128x128"})
    expect_experts_to_match_decode<std::uint16_t>(GetParam(), 1184, format.a, kernel);
}

#endif

}  // namespace
