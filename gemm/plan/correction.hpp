// A learned correction to the costs of Hopper's plans.
//
// The model in cost_hopper.cpp knows bandwidths and latencies, but ignores how workgroups and
// clusters are placed while the previous kernel still occupies the chip. So its first choice is
// often not the best. A small neural network, trained on times, re-ranks its favourites.
#pragma once

#include <array>

#include "tdm/gemm/plan.hpp"

namespace tdm::gemm::detail {

/// What the network knows of a plan. The first three are the logarithms of its uncorrected costs.
using plan_features = std::array<float, 33>;

/// Whether the problem is of a kind that the network was trained on.
bool has_correction(const problem& p);

plan_features features_on_hopper(const plan& p);

/// As `costs_on_hopper`. None is more than 1.5 times higher or lower.
std::array<double, 3> corrected_costs(const plan_features& features);

}  // namespace tdm::gemm::detail
