// Numeric arrays in .npy and .safetensors files.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace tdm::io {

/// Row-major.
struct array {
  std::vector<std::int64_t> shape;
  std::vector<float> values;
};

/// Reads `FILE.npy` or `FILE.safetensors:NAME`. The name may be left out if the file has one
/// tensor.
array read_array(const std::string& specification);

array parse_npy(std::string_view bytes);
array parse_safetensors(std::string_view bytes, std::string_view name);

/// As float32, or as float16 if `half`.
std::string to_npy(const array& data, bool half);

}  // namespace tdm::io
