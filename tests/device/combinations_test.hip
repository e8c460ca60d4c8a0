// Each admitted pair of element and scale formats, in blocks of TDM_BLOCK, built from the headers.
#include <gtest/gtest.h>

#include "selftest/gemm_harness.hpp"
#include "tdm/gemm/kernel.hpp"

namespace {

using namespace tdm::gemm;

constexpr input_format numbered(int i) {
  return {static_cast<element_format>(i % 5), static_cast<element_format>(i / 5 % 5),
          static_cast<scale_format>(i / 25 % 3), static_cast<scale_format>(i / 75), TDM_BLOCK};
}

/// Only one kernel of each is built, where `run_as` would build ten.
template <int I>
int expect_exact_if_admitted() {
  constexpr input_format format = numbered(I);
  if constexpr (broken_rule(format) == format_rule::none) {
    tdm::selftest::gemm_case c{
        {21, 35, 416, 1, format, data_type::f32}, {.split_k = 1, .kernel = "32x32x256"}, I};
    c.run = [](const plan& chosen, const arguments& data, workspace scratch) {
      constexpr input_format f = numbered(I);
      using tile = tile_shape<32, 32, 256, 2, 2, 0, 4>;
      using inputs = block_scaled_inputs<f.a, f.b, f.a_scale, f.b_scale, f.block, tile>;
      kernel<inputs, plain_schedule<>, no_reduce, no_epilogue>::launch(
          checked_call(with_tile(chosen, tile::value()), data, scratch), {});
    };
    EXPECT_EQ(tdm::selftest::check_gemm(c), "");
    return 1;
  }
  return 0;
}

template <int... I>
int expect_all_exact(std::integer_sequence<int, I...> /*all*/) {
  return (expect_exact_if_admitted<I>() + ...);
}

#if TDM_BLOCK == 16
TEST(Combinations, All43InBlocksOf16) {
#else
TEST(Combinations, All43InBlocksOf32) {
#endif
  EXPECT_EQ(expect_all_exact(std::make_integer_sequence<int, 225>{}), 43);
}

}  // namespace
