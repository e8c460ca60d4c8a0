// Runs the split-K GEMM on sizes that fill no tile.
#include "09_split_k_gemm.hpp"

#include "example.hpp"

int example() {
  constexpr int m = 13;
  constexpr int n = 150;
  constexpr int k = 5000;
  constexpr int clusters = (n + 63) / 64;
  const auto left = numbers<tdm::bf16>(m * k, 2);
  auto right = numbers<tdm::bf16>(n * k, 4);
  for (tdm::bf16& weight : right) weight = tdm::bf16(float(weight) - 2);
  const std::vector<float> factors = numbers(n, 3);
  const tdm::device_array a(left);
  const tdm::device_array b(right);
  const tdm::device_array scale(factors);
  const tdm::device_array<tdm::bf16> c(std::size_t{m} * n);
  const tdm::device_array<char> workspace(split_k_gemm::total::workspace_bytes * clusters *
                                          split_k_gemm::cluster_size);

  const split_k_gemm kernel{split_k_gemm::a_view::bind({a.data(), {m, k}}),
                            split_k_gemm::b_view::bind({b.data(), {n, k}}),
                            c.data(),
                            scale.data(),
                            workspace.data(),
                            m,
                            n,
                            (k + 127) / 128};
  tdm::launch(kernel, {.count = clusters, .overlap = kernel.overlap});

  std::vector<float> got;
  for (const tdm::bf16 value : c.to_host()) got.push_back(float(value));
  return verify(got, [&](int at) {
    float sum = 0;
    for (int i = 0; i < k; ++i) sum += float(left[at / n * k + i]) * float(right[at % n * k + i]);
    return float(tdm::bf16(sum > 0 ? sum * factors[at % n] : 0));
  });
}
