// The prebuilt block-scaled kernels, and the quantiser on the device.
#include <gtest/gtest.h>

#include <limits>

#include "tdm/tdm.hpp"
#include "tests/device/every_kernel.hpp"

namespace {

using namespace tdm::gemm;
using tdm::device_array;
using bytes = std::vector<std::uint8_t>;

/// Blocks of every size, with ties, zeros, subnormals, an infinity and a NaN among them.
std::vector<tdm::bf16> awkward_values(std::size_t count, int spread, bool finite) {
  std::mt19937 random(5);
  std::vector<tdm::bf16> values(count);
  for (std::size_t i = 0; i < count; ++i) {
    const int exponent = static_cast<int>(i / 32 * 7 % (2 * spread + 1)) - spread;
    values[i] = tdm::bf16(i / 32 == 3 ? 0
                                      : std::ldexp(static_cast<float>(random() % 257) - 128,
                                                   exponent - 7 - static_cast<int>(random() % 3)));
  }
  values[200].bits = 1;
  if (!finite) values[40] = tdm::bf16(std::numeric_limits<float>::infinity());
  if (!finite) values[count - 1] = tdm::bf16(std::numeric_limits<float>::quiet_NaN());
  return values;
}

std::vector<rounding> every_rounding() {
  std::vector<rounding> all;
  for (const scale_rule scale : {scale_rule::ocp, scale_rule::even, scale_rule::round_up}) {
    for (const tie_rule ties : {tie_rule::to_even, tie_rule::away_from_zero})
      all.push_back({scale, ties});
  }
  return all;
}

struct quantised {
  quantised(const quantiser& how, const std::vector<tdm::bf16>& values, std::int64_t columns)
      : elements(values.size() * bits_of(how.element) / 8), scales(values.size() / how.block) {
    quantise(how, {values.data(), data_type::bf16, std::ssize(values) / columns, columns,
                   elements.data(), scales.data()});
  }
  bytes elements, scales;
};

TEST(Quantiser, TheDeviceGivesTheHostsBytes) {
  const auto values = awkward_values(4096, 127, false);
  const device_array in(values);
  std::vector<quantiser> all{{element_format::fp4, scale_format::e4m3, 16, {}, 0.3F},
                             {element_format::fp4, scale_format::e5m3, 32}};
  for (const rounding rules : every_rounding()) {
    for (int element = 0; element < 5; ++element)
      all.push_back({static_cast<element_format>(element), scale_format::e8m0,
                     element % 2 == 0 ? 32 : 16, rules});
  }
  for (const quantiser& how : all) {
    const quantised host(how, values, 256);
    const device_array<std::uint8_t> elements(host.elements.size());
    const device_array<std::uint8_t> scales(host.scales.size());
    quantise_on_device(how, {in.data(), data_type::bf16, 16, 256, elements.data(), scales.data()});
    EXPECT_EQ(elements.to_host(), host.elements) << name_of(how.element);
    EXPECT_EQ(scales.to_host(), host.scales) << name_of(how.element);
  }
}

#if TDM_HIP
class Scaled : public testing::TestWithParam<const char*> {};
INSTANTIATE_TEST_SUITE_P(Formats, Scaled,
                         testing::Values("mxfp8", "mxfp4", "nvfp4", "mxfp8_mxfp4", "bf16_mxfp4"),
                         [](const auto& each) { return each.param; });

TEST_P(Scaled, EveryKernel) { expect_every_kernel_exact(format_named(GetParam())); }
TEST_P(Scaled, EveryPreshuffledKernel) {
  expect_every_kernel_exact(format_named(GetParam()), input_layout::preshuffled);
}

TEST_P(Scaled, BatchesPitchesAndOneBlock) {
  const input_format format = format_named(GetParam());
  EXPECT_EQ(tdm::selftest::check_gemm(
                {.problem = {5, 37, 352, 3, format}, .input_gap = 3, .output_gap = 1}),
            "");
  EXPECT_EQ(tdm::selftest::check_gemm(
                {{1, 1, format.block, 2, format, data_type::f32, input_layout::preshuffled}}),
            "");
}

TEST(Nvfp4, FactorsWhoseProductIsNoFloat) {
  // Sixteen products of 6 * 448 with itself.
  const device_array elements(bytes(8, 0x77));
  const device_array scales(bytes{0x7e});
  const device_array factor(std::vector{0x1p-76F});
  const device_array<float> c(1);
  run(make_plan({1, 1, 16, 1, formats::nvfp4, data_type::f32}, current_device()),
      {{elements.data()},
       {elements.data()},
       {c.data()},
       {},
       {scales.data()},
       {scales.data()},
       factor.data(),
       factor.data()});
  EXPECT_EQ(c.to_host()[0], std::ldexp(16.0 * 2688 * 2688, -152));
}

TEST(FusedQuantiser, GivesTheBitsOfQuantisingFirst) {
  constexpr std::int64_t m = 9;
  constexpr std::int64_t n = 20;
  constexpr std::int64_t k = 608;
  const quantised weights({}, awkward_values(n * k, 2, true), k);
  const device_array b(weights.elements);
  const device_array b_scales(weights.scales);
  const auto product = [&](const input_format& format, const void* a, const void* a_scales,
                           rounding rules) {
    const device_array<std::uint32_t> c(m * n);
    run(make_plan({m, n, k, 1, format, data_type::f32}, current_device(), {.split_k = 1}),
        {.a = {a},
         .b = {b.data()},
         .c = {c.data()},
         .a_scales = {a_scales},
         .b_scales = {b_scales.data()},
         .rounding = rules});
    return c.to_host();
  };
  std::set<std::vector<std::uint32_t>> different;
  for (const rounding rules : every_rounding()) {
    const auto values = awkward_values(m * k, 3, false);
    const quantised first({.rounding = rules}, values, k);
    const auto fused = product(formats::bf16_mxfp4, device_array(values).data(), nullptr, rules);
    EXPECT_EQ(fused, product(formats::mxfp4, device_array(first.elements).data(),
                             device_array(first.scales).data(), {}));
    different.insert(fused);
  }
  EXPECT_EQ(different.size(), 6);
}
#else
TEST(Scaled, HopperRefuses) {
  EXPECT_THROW(make_plan({16, 16, 128, 1, formats::mxfp4}, current_device()),
               tdm::invalid_argument);
}
#endif

}  // namespace
