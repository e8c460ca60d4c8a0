#include "tdm/gemm/gemm.hpp"
#include "tdm/gemm/kernels.hpp"
#include "tdm/tdm.hpp"

namespace gemm = tdm::gemm;

bool plain() {
  const tdm::device_array a(std::vector<tdm::bf16>(16 * 1024, tdm::bf16(1)));
  const tdm::device_array b(std::vector<tdm::bf16>(64 * 1024, tdm::bf16(2)));
  const tdm::device_array<tdm::bf16> c(16 * 64);
  const tdm::stream_t stream = nullptr;

  const gemm::plan plan = gemm::make_plan({.m = 16, .n = 64, .k = 1024}, gemm::current_device());
  const tdm::device_array<char> scratch(plan.workspace_bytes);
  gemm::run(plan, {.a = {a.data()}, .b = {b.data()}, .c = {c.data()}},
            {scratch.data(), scratch.size()}, stream);
  return static_cast<float>(c.to_host().back()) == 2048;
}

bool from_headers() {
  using enum gemm::element_format;
  // Four codes of 1.0 in every three bytes, and scales of 2.
  std::vector<std::uint8_t> ones;
  for (int i = 0; i < 8; ++i) ones.insert(ones.end(), {0x08, 0x82, 0x20});
  const tdm::device_array elements(ones);
  const tdm::device_array scales(std::vector<std::uint8_t>{128});
  const tdm::device_array<tdm::bf16> c(1);
  const gemm::arguments data{.a = {elements.data()},
                             .b = {elements.data()},
                             .c = {c.data()},
                             .a_scales = {scales.data()},
                             .b_scales = {scales.data()}};

  constexpr auto e8m0 = gemm::scale_format::e8m0;
  constexpr gemm::input_format mxfp6{fp6, fp6, e8m0, e8m0, 32};
  gemm::run_as<mxfp6>(gemm::make_plan({1, 1, 32, 1, mxfp6}, gemm::current_device()), data);
  return static_cast<float>(c.to_host()[0]) == 128;
}

int main() { return plain() && from_headers() ? 0 : 1; }
