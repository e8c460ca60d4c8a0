#include "checkpoint/layer.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <bit>
#include <cmath>
#include <cstring>

#include "io/array.hpp"
#include "io/json.hpp"
#include "tdm/math/elements.hpp"

namespace tdm::checkpoint {
namespace {

using extents = std::vector<std::int64_t>;
using gemm::weight_format;

/// What follows a layer's name in that of its codes.
const std::vector<std::string> code_endings{".weight", ".weight_packed", "_packed", "_blocks"};

/// Tensors that give away a scheme in which codes times scales are not the weights.
constexpr std::pair<const char*, const char*> other_schemes[] = {
    {".g_idx", "GPTQ"},
    {".qweight", "GPTQ or AWQ"},
    {".weight_g_idx", "GPTQ's reordered groups"},
    {".weight_zero_point", "zero points"},
    {".pre_quant_scale", "a pre_quant_scale"},
    {".input_quantizer._pre_quant_scale", "a pre_quant_scale"},
    {".weight.absmax", "bitsandbytes"},
    {".SCB", "bitsandbytes"}};

std::string without(const std::string& name, std::string_view ending) {
  return name.ends_with(ending) ? name.substr(0, name.size() - ending.size()) : name;
}

struct named_tensor : io::stored_tensor {
  std::string name;

  [[noreturn]] void refuse(const std::string& wanted) const {
    throw invalid_argument(fmt::format("{} is {} [{}]; it must be {}", io::quoted_name(name),
                                       io::quoted_name(type), fmt::join(shape, ", "), wanted));
  }

  [[nodiscard]] bool holds_exponents() const { return type == "U8" || type == "F8_E8M0"; }

  [[nodiscard]] std::vector<float> floats() const {
    if (type == "F32" || type == "BF16" || type == "F16") return io::to_array(*this).values;
    if (!holds_exponents()) refuse("F32, BF16, F16, or exponents in F8_E8M0 or U8");
    std::vector<float> values;
    for (const char code : bytes)
      values.push_back(convert<float>(scale_e8m0{static_cast<std::uint8_t>(code)}));
    return values;
  }
};

std::optional<block_shape> configured_block(const std::string& config_path) {
  if (config_path.empty()) return std::nullopt;
  // transformers and compressed-tensors each have a key of their own, at any depth.
  const io::json flat = io::parse_json(io::read_text(config_path)).flatten();
  for (const auto& [path, rows] : flat.items()) {
    if (!path.ends_with("/weight_block_size/0") && !path.ends_with("/weights/block_structure/0"))
      continue;
    const io::json columns = flat.value(without(path, "0") + "1", io::json());
    if (rows.is_number_integer() && columns.is_number_integer())
      return block_shape{rows.get<std::int64_t>(), columns.get<std::int64_t>()};
  }
  return std::nullopt;
}

/// A block that is not given is believed only if it is the usual one, or square, or divides the
/// matrix into powers of two. Any other fit could be a scale tensor that was cut short.
std::optional<block_shape> fitting_block(const block_shape& matrix, const block_shape& grid,
                                         std::optional<block_shape> given) {
  const auto fits = [&](const block_shape& block) {
    return block[0] > 0 && block[1] > 0 && (matrix[0] - 1) / block[0] + 1 == grid[0] &&
           (matrix[1] - 1) / block[1] + 1 == grid[1];
  };
  if (given) return fits(*given) ? given : std::nullopt;
  if (fits({128, 128})) return block_shape{128, 128};
  for (const std::int64_t side : {32, 64, 256}) {
    if (grid[0] > 1 && grid[1] > 1 && fits({side, side})) return block_shape{side, side};
  }
  if (grid[0] == 0 || grid[1] == 0) return std::nullopt;
  const block_shape even{matrix[0] / grid[0], matrix[1] / grid[1]};
  for (int i = 0; i < 2; ++i) {
    if (matrix[i] % grid[i] != 0 || !std::has_single_bit(static_cast<std::uint64_t>(even[i])))
      return std::nullopt;
  }
  return even;
}

class layer_reader {
 public:
  layer_reader(const io::tensor_set& tensors, const std::string& name)
      : tensors_(tensors), codes_name_(name) {
    if (name.empty() && tensors.names.size() == 1) codes_name_ = *tensors.names.begin();
    for (const std::string& ending : code_endings) {
      if (!tensors.has(codes_name_) && tensors.has(name + ending)) codes_name_ = name + ending;
    }
    stem_ = without(codes_name_, "_packed");
    layer_ = without(without(without(stem_, ".weight"), ".qweight"), "_blocks");
  }

  std::optional<layer> read(std::optional<block_shape> block) {
    for (const auto& [ending, scheme] : other_schemes) {
      if (tensors_.has(layer_ + ending))
        throw invalid_argument(fmt::format(
            "{} shows that the layer uses {}, which tdm lacks; it reads FP8, MXFP4 and NVFP4",
            io::quoted_name(layer_ + ending), scheme));
    }
    named_tensor codes = tensor(codes_name_);
    const std::optional<std::string> scales =
        first_of({stem_ + "_scale", layer_ + ".scale", stem_ + "_scale_inv", stem_ + "_scale_2"});
    const bool scaled = scales || stem_ != codes_name_;
    if (codes.type.ends_with("FNUZ"))
      codes.refuse("F8_E4M3: the FNUZ types have another bias, and tdm lacks them");
    if (codes.type == "F8_E4M3") {
      read_fp8(codes, block);
    } else if (codes.type == "U8" && codes_name_.ends_with("_blocks")) {
      if (codes.shape.size() < 3 || codes.shape.back() != 16)
        codes.refuse("[N, K/32, 16] or [E, N, K/32, 16]");
      codes.shape.pop_back();
      codes.shape.back() = std::min(codes.shape.back(), gemm::max_extent) * 16;
      read_fp4(codes, required({layer_ + "_scales"}), true);
    } else if ((codes.type == "U8" && scaled) ||
               (codes.type == "I8" && scales && tensor(*scales).type == "F8_E8M0")) {
      read_fp4(codes, required({stem_ + "_scale", layer_ + ".scale"}), false);
    } else if (codes.type.starts_with("F8_") || codes.type == "F4" ||
               (scaled && codes.type.starts_with('I'))) {
      codes.refuse("F8_E4M3, or FP4 packed in U8: tdm lacks integer schemes and other floats");
    } else {
      return std::nullopt;
    }
    return std::move(read_);
  }

 private:
  [[nodiscard]] named_tensor tensor(const std::string& name) const {
    return {tensors_.at(name), name};
  }

  [[nodiscard]] std::optional<std::string> first_of(const std::vector<std::string>& names) const {
    const auto found =
        std::ranges::find_if(names, [&](const std::string& name) { return tensors_.has(name); });
    return found == names.end() ? std::nullopt : std::optional(*found);
  }

  [[nodiscard]] named_tensor required(std::vector<std::string> names) const {
    if (const std::optional<std::string> name = first_of(names)) return tensor(*name);
    for (std::string& name : names) name = io::quoted_name(name);
    throw invalid_argument(
        fmt::format("{} is quantised, but its scales are missing: there is no tensor {}",
                    io::quoted_name(codes_name_), fmt::join(names, " or ")));
  }

  quantised_weights& start(const named_tensor& codes, weight_format format) {
    quantised_weights& w = read_.weights;
    const std::size_t rank = codes.shape.size();
    if ((rank != 2 && rank != 3) || codes.bytes.empty())
      codes.refuse("a matrix that is not empty, or one for each expert");
    w.format = with_weights(gemm::formats::bf16, format);
    w.stacked = rank == 3;
    w.batch = w.stacked ? codes.shape[0] : 1;
    w.n = codes.shape[rank - 2];
    w.k = codes.shape[rank - 1] * 8 / bits_of(w.format.b);
    require_range("N", w.n, 1, gemm::max_extent);
    require_range("K", w.k, 1, gemm::max_extent);
    w.codes.assign(codes.bytes.begin(), codes.bytes.end());
    return w;
  }

  [[nodiscard]] extents with_batch(extents shape) const {
    if (read_.weights.stacked) shape.insert(shape.begin(), read_.weights.batch);
    return shape;
  }

  void warn_unless_finite(const named_tensor& scales,
                          const std::function<float(std::int64_t)>& value) {
    std::int64_t count = 1;
    for (const std::int64_t extent : scales.shape) count *= extent;
    std::int64_t bad = 0;
    std::int64_t first = 0;
    for (std::int64_t i = count - 1; i >= 0; --i) {
      if (std::isfinite(value(i))) continue;
      ++bad;
      first = i;
    }
    if (bad == 0) return;
    const char* const kind = std::isnan(value(first)) ? "NaN" : "an infinity";
    extents place(scales.shape.size());
    for (std::size_t i = place.size(); i-- > 0; first /= scales.shape[i])
      place[i] = first % scales.shape[i];
    read_.warnings.push_back(fmt::format(
        "{} holds {} at [{}]{}; results that use it will not be finite",
        io::quoted_name(scales.name), kind, fmt::join(place, ", "),
        bad > 1 ? fmt::format(", and {} more scales that are not finite", bad - 1) : ""));
  }

  void read_fp8(const named_tensor& codes, std::optional<block_shape> block) {
    const named_tensor scales =
        required({stem_ + "_scale_inv", stem_ + "_scale", layer_ + ".scale"});
    quantised_weights& w = start(codes, weight_format::fp8_row);
    std::vector<float> values = scales.floats();
    warn_unless_finite(scales, [&](std::int64_t i) { return values[i]; });
    const bool per_matrix =
        values.size() == 1 || (std::ssize(values) == w.batch && scales.shape[0] == w.batch);
    if (per_matrix) {
      const std::vector<float> each = std::exchange(values, std::vector<float>(w.batch * w.n));
      for (std::int64_t row = 0; row < w.batch * w.n; ++row)
        values[row] = each[row / w.n % each.size()];
    } else if (scales.shape != with_batch({w.n}) && scales.shape != with_batch({w.n, 1})) {
      take_blocks(scales, block ? block : configured_block(tensors_.config_path));
    }
    w.scales.resize(4 * values.size());
    std::memcpy(w.scales.data(), values.data(), w.scales.size());
  }

  void take_blocks(const named_tensor& scales, std::optional<block_shape> given) {
    quantised_weights& w = read_.weights;
    extents grid = scales.shape;
    // ModelOpt keeps a dimension of 1 after each.
    if (grid.size() == (w.stacked ? 5 : 4) && grid.back() == 1 && grid.end()[-3] == 1) {
      grid.erase(grid.end() - 3);
      grid.pop_back();
    }
    const bool is_grid = grid.size() >= 2 && grid == with_batch({grid.end()[-2], grid.back()});
    const auto block =
        is_grid ? fitting_block({w.n, w.k}, {grid.end()[-2], grid.back()}, given) : std::nullopt;
    if (!block) {
      const auto [rows, columns] =
          given && (*given)[0] > 0 && (*given)[1] > 0 ? *given : block_shape{128, 128};
      scales.refuse(
          fmt::format("[{}] for blocks of {} x {}, [{}] for rows, or one value; other blocks need "
                      "weight_block_size in config.json",
                      fmt::join(with_batch({(w.n - 1) / rows + 1, (w.k - 1) / columns + 1}), ", "),
                      rows, columns, fmt::join(with_batch({w.n, 1}), ", ")));
    }
    const auto [rows, columns] = *block;
    const bool whole_rows = columns >= w.k && columns % 128 != 0;
    if (rows > UINT16_MAX || (!whole_rows && (columns % 32 != 0 || columns > gemm::whole_row)))
      scales.refuse(
          fmt::format("for blocks of up to 65535 rows and a multiple of 32 columns, not of {} x {}",
                      rows, columns));
    w.format.block_rows = static_cast<std::uint16_t>(rows);
    w.format.block = whole_rows ? gemm::whole_row : static_cast<int>(columns);
  }

  void read_fp4(const named_tensor& codes, const named_tensor& scales, bool only_mxfp4) {
    const bool nvfp4 = scales.type == "F8_E4M3" && !only_mxfp4;
    if (!nvfp4 && !scales.holds_exponents())
      scales.refuse(only_mxfp4 ? "U8" : "U8 for MXFP4, or F8_E4M3 for NVFP4");
    quantised_weights& w = start(codes, nvfp4 ? weight_format::nvfp4 : weight_format::mxfp4);
    if (w.k % w.format.block != 0)
      codes.refuse(fmt::format("whole blocks of {} codes, two to a byte", w.format.block));
    if (const extents wanted = with_batch({w.n, w.scale_columns()}); scales.shape != wanted)
      scales.refuse(fmt::format("[{}]", fmt::join(wanted, ", ")));
    w.scales.assign(scales.bytes.begin(), scales.bytes.end());
    warn_unless_finite(scales, [&](std::int64_t i) { return w.scale(i); });
    const std::vector<std::string> factor_names{stem_ + "_scale_2", stem_ + "_global_scale"};
    if (nvfp4)
      read_factors(required(factor_names));
    else if (const std::optional<std::string> factor = first_of(factor_names))
      scales.refuse("F8_E4M3, since " + io::quoted_name(*factor) + " makes the layer NVFP4");
  }

  void read_factors(const named_tensor& factors) {
    quantised_weights& w = read_.weights;
    if (factors.holds_exponents()) factors.refuse("F32, BF16 or F16");
    w.factors = factors.floats();
    if (w.factors.size() != 1 && std::ssize(w.factors) != w.batch)
      factors.refuse(w.stacked ? "one value, or one for each expert" : "one value");
    // That of compressed-tensors divides.
    for (float& factor : w.factors)
      factor = factors.name.ends_with("_global_scale") ? 1 / factor : factor;
    warn_unless_finite(factors, [&](std::int64_t i) { return w.factors[i]; });
    w.factors.resize(w.batch, float{w.factors[0]});
  }

  const io::tensor_set& tensors_;
  std::string codes_name_;  ///< Such as X.weight_packed,
  std::string stem_;        ///< X.weight, which the names of its scales start with,
  std::string layer_;       ///< and X.
  layer read_;
};

template <class T>
void append(std::vector<T>& to, const std::vector<T>& more) {
  to.insert(to.end(), more.begin(), more.end());
}

}  // namespace

std::optional<layer> read_layer(const io::tensor_set& tensors, const std::string& name,
                                std::optional<block_shape> block) {
  std::vector<std::string> endings = code_endings;
  endings.emplace_back(".qweight");
  const std::vector<std::string> names = tensors.expand(name, endings);
  std::optional<layer> all = layer_reader(tensors, names[0]).read(block);
  if (names[0] == name) return all;
  for (std::size_t i = 1; i < names.size(); ++i) {
    const std::optional<layer> next = layer_reader(tensors, names[i]).read(block);
    if (!all && !next) continue;
    const auto kind = [](const quantised_weights& w) {
      return std::tie(w.format, w.n, w.k, w.stacked);
    };
    if (!all || !next || kind(next->weights) != kind(all->weights))
      throw invalid_argument(io::quoted_name(names[i]) + " must have the format and the shape of " +
                             io::quoted_name(names[0]));
    append(all->weights.codes, next->weights.codes);
    append(all->weights.scales, next->weights.scales);
    append(all->weights.factors, next->weights.factors);
    append(all->warnings, next->warnings);
  }
  if (!all) return all;
  if (all->weights.stacked)
    throw invalid_argument(io::quoted_name(names[0]) +
                           " already holds several experts; give its name with no *");
  all->weights.stacked = true;
  all->weights.batch = std::ssize(names);
  return all;
}

}  // namespace tdm::checkpoint
