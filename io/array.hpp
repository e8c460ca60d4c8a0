// Numeric arrays in .npy and .safetensors files.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace tdm::io {

inline constexpr std::int64_t max_array_elements = std::int64_t{1} << 30;

/// Row-major.
struct array {
  std::vector<std::int64_t> shape;
  std::vector<float> values;
  /// The sum of the squared errors from rounding the file's wider values to `float`.
  double rounding_squares = 0;
};

/// Reads `FILE.npy` or `FILE.safetensors:NAME`. The name may be left out if the file has one
/// tensor.
array read_array(const std::string& specification);

array parse_npy(std::string_view bytes);
array parse_safetensors(std::string_view bytes, std::string_view name);

/// As float32, or as float16 if `half`.
std::string to_npy(const array& data, bool half);

}  // namespace tdm::io
