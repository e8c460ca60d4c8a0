// Finds a quantised layer among a checkpoint's tensors. docs/weights.md lists the layouts.
#pragma once

#include <optional>

#include "checkpoint/weights.hpp"
#include "io/safetensors.hpp"

namespace tdm::checkpoint {

struct layer {
  quantised_weights weights;
  /// About scales that are not finite, with their places.
  std::vector<std::string> warnings;
};

/// The rows and columns to a scale of FP8 weights.
using block_shape = std::array<std::int64_t, 2>;

/// `name` is that of the layer, or of its tensor of codes. A `*` in it stands for the number of an
/// expert. Gives nothing for a tensor that is not quantised. Throws `invalid_argument`, naming the
/// tensor, for one that is missing or misshapen, and for a scheme that the GEMM lacks.
///
/// Without `block`, that of FP8 weights comes from the model's config.json, or else from the
/// shapes.
std::optional<layer> read_layer(const io::tensor_set& tensors, const std::string& name,
                                std::optional<block_shape> block = {});

}  // namespace tdm::checkpoint
