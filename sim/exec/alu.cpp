#include "sim/exec/alu.hpp"

#include "sim/exec/formats.hpp"
#include "sim/exec/wave.hpp"

namespace tdm::sim {
namespace {

bool is_float(type of) { return of >= type::f16 && of <= type::f64; }
bool is_signed(type of) { return of == type::i16 || of == type::i32 || of == type::i64; }
const float_format& half_format(type of) { return of == type::f16 ? f16_format : bf16_format; }

uint flushed(uint f32_bits) {
  return (f32_bits & 0x7f800000) == 0 ? f32_bits & 0x80000000 : f32_bits;
}

void read_raw(wave& w, const typed_operand& from, int count, values& out) {
  if (from.is != operand::kind::vector) {
    const uint value = bits(from.as) == 64 ? w.read64(from) : w.read32(from);
    for (int i = 0; i < count; ++i) out[i] = from.as == type::bit ? (value >> i) & 1 : value;
    return;
  }
  const auto& low = w.vgpr(from);
  for (int i = 0; i < count; ++i) out[i] = low[i];
  if (bits(from.as) < 64) return;
  const auto& high = w.vgpr(from, 1);
  for (int i = 0; i < count; ++i) out[i] |= uint{high[i]} << 32;
}

void widen(const wave& w, const typed_operand& from, bool as_f32, int count, values& v) {
  const int width = bits(from.as);
  const auto each = [&](auto change) {
    for (int i = 0; i < count; ++i) v[i] = change(v[i]);
  };
  if (width == 16) each([&](uint x) { return (from.high_half ? x >> 16 : x) & 0xffff; });
  const uint sign = uint{1} << (width - 1);
  if (from.absolute) each([&](uint x) { return x & ~sign; });
  if (from.negate) each([&](uint x) { return x ^ sign; });
  if (is_signed(from.as)) each([&](uint x) { return sign_extend(x, width); });
  if (from.as == type::f32 && w.flushes_f32_inputs()) each(flushed);
  if (is_float(from.as) && width == 16) {
    each([&](uint x) {
      const double value = half_format(from.as).decode(x);
      return as_f32 ? to_raw(static_cast<float>(value)) : to_raw(value);
    });
  }
}

/// Returns the lanes that are still to be written.
std::uint32_t apply_shuffle(const lane_shuffle& shuffle, std::uint32_t exec, values& v) {
  const values original = v;
  std::uint32_t written = exec & shuffle.enabled;
  for (int i = 0; i < lane_count; ++i) {
    const int from = shuffle.from[i];
    const bool present = from >= 0 && (shuffle.reads_inactive || ((exec >> from) & 1) != 0);
    v[i] = present ? original[from] : 0;
    if (!present && !shuffle.zero_if_missing) written &= ~(1U << i);
  }
  return written;
}

uint narrow_float(const wave& w, const alu_step& step, uint raw) {
  const type to = step.result.as;
  const bool single = to == type::f32 || step.float_sources_as_f32;
  double value = (single ? from_raw<float>(raw) : from_raw<double>(raw)) * step.output_scale;
  if (step.clamp) value = value > 0 ? std::min(value, 1.0) : 0;
  if (to == type::f64) return to_raw(value);
  if (to != type::f32) return half_format(to).encode(value);
  const uint result = to_raw(static_cast<float>(value));
  return w.flushes_f32_results() ? flushed(result) : result;
}

void narrow(const wave& w, const alu_step& step, int count, values& v) {
  const type to = step.result.as;
  if (is_float(to)) {
    const bool unchanged =
        bits(to) > 16 && !step.clamp && step.output_scale == 1 && !w.flushes_f32_results();
    for (int i = 0; i < count && !unchanged; ++i) v[i] = narrow_float(w, step, v[i]);
  } else if (step.clamp && to != type::bit) {
    const sint span = sint{1} << bits(to);
    const sint low = is_signed(to) ? -span / 2 : 0;
    for (int i = 0; i < count; ++i) v[i] = std::clamp(from_raw<sint>(v[i]), low, low + span - 1);
  }
}

std::uint32_t to_mask(const values& v, int count, std::uint32_t active) {
  std::uint32_t mask = 0;
  for (int i = 0; i < count; ++i) mask |= static_cast<std::uint32_t>(v[i] & 1) << i;
  return mask & active;
}

struct outcome {
  values result;
  std::uint32_t flag;
  std::uint32_t active;
};

void compute(wave& w, const alu_step& step, outcome& out) {
  const int count = step.on_lanes ? lane_count : 1;
  out.active = step.on_lanes ? w.exec() : 1;
  values sources[max_sources];
  for (std::size_t i = 0; i < step.sources.size(); ++i) {
    read_raw(w, step.sources[i], count, sources[i]);
    if (i == 0 && step.shuffle) out.active = apply_shuffle(*step.shuffle, out.active, sources[0]);
    widen(w, step.sources[i], step.float_sources_as_f32, count, sources[i]);
  }
  if (!step.op->unseen.empty() && step.op->unseen[0] == operation::hidden::lane) {
    for (int i = 0; i < count; ++i) sources[step.sources.size()][i] = i;
  }
  out.flag = 0;
  if (step.op->flag != nullptr) {
    step.op->flag(sources, out.result, count);
    out.flag = to_mask(out.result, count, out.active);
  }
  step.op->compute(sources, out.result, count);
  narrow(w, step, count, out.result);
  if (step.op->flags_nonzero) out.flag = low_bits(out.result[0], bits(step.result.as)) != 0 ? 1 : 0;
}

void write(wave& w, const alu_step& step, const outcome& out) {
  const typed_operand& to = step.result;
  const int width = bits(to.as);
  if (to.as == type::bit) {
    w.write32(to, to_mask(out.result, step.on_lanes ? lane_count : 1, out.active));
  } else if (to.is != operand::kind::vector) {
    width == 64 ? w.write64(to, out.result[0]) : w.write32(to, low_bits(out.result[0], width));
  } else {
    const int shift = to.high_half ? 16 : 0;
    const std::uint32_t field = width == 16 ? 0xffffU << shift : ~0U;
    for (int part = 0; part * 32 < width; ++part) {
      auto& target = w.vgpr(to, part);
      for (int i = 0; i < lane_count; ++i) {
        const std::uint32_t changed = ((out.active >> i) & 1) != 0 ? field : 0;
        const auto value = static_cast<std::uint32_t>(out.result[i] >> (32 * part)) << shift;
        target[i] = (target[i] & ~changed) | (value & changed);
      }
    }
  }
  w.write32(step.flag, out.flag);
}

}  // namespace

void resolve_constant(typed_operand& source) {
  if (source.is == operand::kind::real) {
    const type as = source.as;
    source.is = operand::kind::integer;
    source.integer = static_cast<sint>(bits(as) == 64 ? to_raw(source.real)
                                       : is_float(as) && bits(as) == 16
                                           ? half_format(as).encode(source.real)
                                           : to_raw(static_cast<float>(source.real)));
    return;
  }
  const bool short_literal = source.is == operand::kind::integer && !source.wide_literal &&
                             source.integer > 64 && source.integer <= 0xffffffff;
  if (short_literal && source.as == type::f64) source.integer <<= 32;
  if (short_literal && source.as == type::i64) source.integer = sign_extend(source.integer, 32);
}

std::optional<lane_shuffle> parse_shuffle(const assembly& text) {
  const bool by_eight = text.has("dpp8");
  if (!by_eight && !text.has("row_mask")) return {};
  lane_shuffle shuffle{{}, 0, by_eight || text.has("bound_ctrl"), text.has("fi")};
  const auto amount = [&](const char* name) { return static_cast<int>(text.number(name)); };
  const auto within_row = [&](int at) {
    if (by_eight) return at / 8 * 8 + text.list("dpp8").at(at % 8);
    if (text.has("quad_perm")) return at / 4 * 4 + text.list("quad_perm").at(at % 4);
    if (text.has("row_shl")) return at + amount("row_shl");
    if (text.has("row_shr")) return at - amount("row_shr");
    if (text.has("row_ror")) return (at + 16 - amount("row_ror")) % 16;
    if (text.has("row_mirror")) return at ^ 15;
    if (text.has("row_half_mirror")) return at ^ 7;
    if (text.has("row_share")) return amount("row_share");
    if (text.has("row_xmask")) return at ^ amount("row_xmask");
    throw unsupported("this DPP control");
  };
  for (int lane = 0; lane < lane_count; ++lane) {
    const int from = within_row(lane % 16);
    shuffle.from[lane] = from < 0 || from > 15 ? -1 : lane / 16 * 16 + from;
    const std::int64_t on = (text.number("row_mask", 15) >> (lane / 16)) &
                            (text.number("bank_mask", 15) >> (lane % 16 / 4));
    shuffle.enabled |= static_cast<std::uint32_t>(on & 1) << lane;
  }
  return shuffle;
}

void run_steps(wave& w, const std::vector<alu_step>& steps) {
  outcome outcomes[2];
  for (std::size_t i = 0; i < steps.size(); ++i) compute(w, steps[i], outcomes[i]);
  for (std::size_t i = 0; i < steps.size(); ++i) write(w, steps[i], outcomes[i]);
}

}  // namespace tdm::sim
