#include "gemm/plan/correction.hpp"

#include <algorithm>
#include <cmath>

namespace tdm::gemm::detail {
namespace {

template <std::size_t Inputs, std::size_t Outputs>
struct dense_layer {
  std::array<float, Outputs> bias;
  std::array<std::array<float, Outputs>, Inputs> weights;

  std::array<float, Outputs> operator()(const std::array<float, Inputs>& inputs) const {
    std::array<float, Outputs> sums = bias;
    for (std::size_t i = 0; i < Inputs; ++i) {
      for (std::size_t j = 0; j < Outputs; ++j) sums[j] += inputs[i] * weights[i][j];
    }
    return sums;
  }
};

constexpr std::size_t hidden_units = 32;

struct network {
  plan_features lowest, highest;  ///< That it was trained on.
  dense_layer<std::tuple_size_v<plan_features>, hidden_units> first;
  dense_layer<hidden_units, hidden_units> second;
  dense_layer<hidden_units, 3> last;  ///< The logarithm of a factor, for each overlap.
};

constexpr network trained = {
#include "gemm/plan/correction_weights.inc"
};

std::array<float, hidden_units> rectified(std::array<float, hidden_units> values) {
  for (float& each : values) each = std::max(each, 0.0F);
  return values;
}

}  // namespace

bool has_correction(const problem& p) {
  return p.batch == 1 && p.m <= 256 && p.n >= 64 && p.k >= 384 && p.n * p.k >= 250'000 &&
         p.n * p.k <= 160'000'000 && p.layout != input_layout::kn && !p.inputs.scaled() &&
         p.k % 64 == 0;
}

std::array<double, 3> corrected_costs(const plan_features& features) {
  plan_features known{};
  for (std::size_t i = 0; i < known.size(); ++i)
    known[i] = std::clamp(features[i], trained.lowest[i], trained.highest[i]);
  const auto factors = trained.last(rectified(trained.second(rectified(trained.first(known)))));
  std::array<double, 3> costs{};
  for (std::size_t i = 0; i < costs.size(); ++i)
    costs[i] = std::exp(features[i] + std::clamp(factors[i], -0.4F, 0.4F));
  return costs;
}

}  // namespace tdm::gemm::detail
