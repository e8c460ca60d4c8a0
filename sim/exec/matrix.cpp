// WMMA. The order and rounding of its sums are not known; here they run along K in f32, and each
// scaled block is added in f64. Only exact sums are sure to match the chip bit for bit.
#include <map>

#include "sim/exec/cluster.hpp"
#include "sim/exec/formats.hpp"

namespace tdm::sim {
namespace {

constexpr int side = 16;
constexpr int max_depth = 128;

struct element_format {
  int width;
  std::vector<float> values;  ///< By code.

  element_format(int bits, const float_format& format) : width(bits), values(1U << bits) {
    for (std::size_t code = 0; code < values.size(); ++code) {
      values[code] = static_cast<float>(format.decode(code));
    }
  }

  /// The two halves of a wave take turns along K in runs of this many elements.
  [[nodiscard]] int run() const { return width == 16 ? 8 : width == 8 ? 16 : 32; }
};

const element_format& element_named(std::string_view name) {
  if (name == "f16") {
    static const element_format format(16, f16_format);
    return format;
  }
  if (name == "bf16") {
    static const element_format format(16, bf16_format);
    return format;
  }
  static const std::map<std::string_view, element_format> small{
      {"", {8, fp8_format}},
      {"fp8", {8, fp8_format}},
      {"bf8", {8, bf8_format}},
      {"MATRIX_FMT_BF8", {8, bf8_format}},
      {"MATRIX_FMT_FP6", {6, fp6_format}},
      {"MATRIX_FMT_BF6", {6, bf6_format}},
      {"MATRIX_FMT_FP4", {4, fp4_format}}};
  const auto found = small.find(name);
  if (found == small.end()) throw unsupported("the element format " + std::string(name));
  return found->second;
}

struct matrix_input {
  operand registers;
  const element_format* format = nullptr;
  bool negate = false;
  operand scales;
  int scale_half = 0;
  const float_format* scale_format = nullptr;  ///< Null is E8M0.
};

struct matrix_instruction {
  operand result;
  operand addend;
  matrix_input a;
  matrix_input b;
  int depth = 0;
  int block = 0;   ///< Elements to a scale; 0 without scales.
  int panels = 1;  ///< Of 16 rows of A.
  bool negate_addend = false;
  bool absolute_addend = false;
};

using panel = std::array<std::array<float, side>, max_depth>;  // [k][row]

void unpack(wave& w, const matrix_input& input, int first_register, int depth, panel& out) {
  const element_format& format = *input.format;
  const int run = format.run();
  const float sign = input.negate ? -1 : 1;
  for (int e = 0; e < depth / 2; ++e) {
    const int word = first_register + e * format.width / 32;
    const int shift = e * format.width % 32;
    const auto& low = w.vgpr(input.registers, word);
    const auto& high = shift + format.width > 32 ? w.vgpr(input.registers, word + 1) : low;
    for (int lane = 0; lane < lane_count; ++lane) {
      const std::uint64_t code = (std::uint64_t{high[lane]} << 32 | low[lane]) >> shift;
      out[2 * run * (e / run) + run * (lane / side) + e % run][lane % side] =
          sign * format.values[code & (format.values.size() - 1)];
    }
  }
}

std::array<double, side> scales_of(wave& w, const matrix_input& input, int half, int block) {
  std::array<double, side> scales{};
  if (input.scales.is == operand::kind::integer && input.scales.integer == 0) {
    scales.fill(1);
    return scales;
  }
  if (input.scales.is != operand::kind::vector) {
    w.stop_unsupported("a scale outside a VGPR, whose meaning is not known");
  }
  for (int row = 0; row < side; ++row) {
    const std::uint32_t code =
        (w.vgpr(input.scales, block / 4)[side * half + row] >> (8 * (block % 4))) & 0xff;
    scales[row] =
        input.scale_format != nullptr ? input.scale_format->decode(code) : decode_e8m0(code);
  }
  return scales;
}

using sums = std::array<std::array<float, side>, side>;

void multiply_add(const panel& a, const panel& b, int begin, int end, sums& total) {
  for (int m = 0; m < side; ++m) {
    std::array<float, side> row = total[m];
    for (int k = begin; k < end; ++k) {
#pragma GCC unroll 16
      for (int n = 0; n < side; ++n) row[n] += a[k][m] * b[k][n];
    }
    total[m] = row;
  }
}

void multiply_add_scaled(wave& w, const matrix_instruction& op, int part, const panel& a,
                         const panel& b, sums& total) {
  std::array<std::array<double, side>, side> wide{};
  for (int j = 0; j < op.depth / op.block; ++j) {
    sums block{};
    multiply_add(a, b, j * op.block, (j + 1) * op.block, block);
    const auto of_a = scales_of(w, op.a, op.panels == 2 ? part : op.a.scale_half, j);
    const auto of_b = scales_of(w, op.b, op.b.scale_half, j);
    for (int m = 0; m < side; ++m) {
      for (int n = 0; n < side; ++n) wide[m][n] += of_a[m] * of_b[n] * block[m][n];
    }
  }
  for (int m = 0; m < side; ++m) {
    for (int n = 0; n < side; ++n) total[m][n] = static_cast<float>(total[m][n] + wide[m][n]);
  }
}

void execute(wave& w, const matrix_instruction& op) {
  if (w.exec() != ~0U) w.stop_unsupported("WMMA with inactive lanes");
  panel a;
  panel b;
  sums total[2];
  unpack(w, op.b, 0, op.depth, b);
  for (int part = 0; part < op.panels; ++part) {
    unpack(w, op.a, 8 * part, op.depth, a);
    for (int v = 0; v < 8; ++v) {
      const lanes<std::uint32_t> addend = w.read_lanes(op.addend, 8 * part + v);
      for (int lane = 0; lane < lane_count; ++lane) {
        auto value = std::bit_cast<float>(addend[lane]);
        if (op.absolute_addend) value = std::abs(value);
        total[part][8 * (lane / side) + v][lane % side] = op.negate_addend ? -value : value;
      }
    }
    op.block == 0 ? multiply_add(a, b, 0, op.depth, total[part])
                  : multiply_add_scaled(w, op, part, a, b, total[part]);
  }
  for (int v = 0; v < 8 * op.panels; ++v) {
    auto& target = w.vgpr(op.result, v);
    for (int lane = 0; lane < lane_count; ++lane) {
      target[lane] =
          std::bit_cast<std::uint32_t>(total[v / 8][8 * (lane / side) + v % 8][lane % side]);
    }
  }
}

void parse_scales(const assembly& text, const std::string& which, matrix_input& input) {
  input.scale_half = text.word("matrix_" + which + "_scale") == "MATRIX_SCALE_ROW1" ? 1 : 0;
  const std::string_view format = text.word("matrix_" + which + "_scale_fmt");
  if (format.ends_with("E4M3")) input.scale_format = &fp8_format;
  if (format.ends_with("E5M3")) input.scale_format = &e5m3_format;
}

/// Scales other than E8M0 go with FP4 only, and two FP4 operands need the same kind.
void refuse_illegal_scales(const matrix_input& a, const matrix_input& b) {
  const bool a_fp4 = a.format->width == 4;
  const bool b_fp4 = b.format->width == 4;
  if ((a.scale_format != nullptr && !a_fp4) || (b.scale_format != nullptr && !b_fp4) ||
      (a_fp4 && b_fp4 && a.scale_format != b.scale_format)) {
    throw unsupported("an illegal combination of element and scale formats");
  }
}

}  // namespace

action bind_matrix(const machine_instruction& code) {
  const assembly& text = code.parsed;
  std::string_view name = text.mnemonic;
  const auto take = [&](std::string_view prefix) {
    const bool found = name.starts_with(prefix);
    if (found) name.remove_prefix(prefix.size());
    return found;
  };
  matrix_instruction op;
  if (!take("v_wmma_")) return {};
  op.block = take("scale_") ? 32 : take("scale16_") ? 16 : 0;
  op.panels = take("f32_32x16x") ? 2 : 1;
  if (op.panels == 1 && !take("f32_16x16x")) return {};
  op.depth = take("32_") ? 32 : take("64_") ? 64 : take("128_") ? 128 : 0;
  if (op.depth == 0) return {};

  if (name == "f8f6f4") {
    op.a.format = &element_named(text.word("matrix_a_fmt"));
    op.b.format = &element_named(text.word("matrix_b_fmt"));
  } else if (name == "f4") {
    op.a.format = op.b.format = &element_named("MATRIX_FMT_FP4");
  } else {
    op.a.format = &element_named(name.substr(0, name.find('_')));
    op.b.format = &element_named(name.substr(name.find('_') + 1));
  }
  const std::vector<operand> operands = parse_operands(text);
  op.result = operands.at(0);
  op.a.registers = operands.at(1);
  op.b.registers = operands.at(2);
  op.addend = operands.at(3);
  const std::vector<int> low = text.list("neg_lo");
  const std::vector<int> high = text.list("neg_hi");
  op.a.negate = !low.empty() && low[0] != 0;
  op.b.negate = !low.empty() && low[1] != 0;
  op.negate_addend = !low.empty() && low[2] != 0;
  op.absolute_addend = !high.empty() && high[2] != 0;
  if (op.block != 0) {
    op.a.scales = operands.at(4);
    op.b.scales = operands.at(5);
    parse_scales(text, "a", op.a);
    parse_scales(text, "b", op.b);
    refuse_illegal_scales(op.a, op.b);
  }
  const bool needs_b0 = op.panels == 2 || (op.depth == 128 && op.block == 0);
  return [op, needs_b0](wave& w) {
    if (needs_b0 && w.home.owner.settings->is_a0()) {
      w.report("absent-on-a0", severity::error, "revision A0 does not have this instruction",
               "use a scaled 16x16x128 form, or one with K = 64");
    }
    execute(w, op);
  };
}

}  // namespace tdm::sim
