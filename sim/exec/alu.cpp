#include "sim/exec/alu.hpp"

#include <cfenv>

#include "sim/exec/wave.hpp"

namespace tdm::sim {
namespace {

// `Count` is 1 on the scalar unit and 32 on the vector unit. As a constant, it lets the compiler
// turn each loop over lanes into SIMD code.

bool is_float(type of) { return of >= type::f16 && of <= type::f64; }
bool is_signed(type of) { return of == type::i16 || of == type::i32 || of == type::i64; }
const float_format& half_format(type of) { return of == type::f16 ? f16_format : bf16_format; }

uint flushed(type of, uint raw) {
  const uint exponent = of == type::f16 ? 0x7c00 : of == type::f32 ? 0x7f800000 : uint{0x7ff} << 52;
  return (raw & exponent) == 0 ? raw & uint{1} << (bits(of) - 1) : raw;
}

template <int Count>
void read_raw(wave& w, const typed_operand& from, values& out) {
  if (from.is != operand::kind::vector) {
    const uint value = bits(from.as) == 64 ? w.read64(from) : w.read32(from);
    for (int i = 0; i < Count; ++i) out[i] = value;
    for (int i = 0; i < Count && from.as == type::bit; ++i) out[i] = (value >> i) & 1;
    return;
  }
  const auto& low = w.vgpr(from);
  for (int i = 0; i < Count; ++i) out[i] = low[i];
  if (bits(from.as) < 64) return;
  const auto& high = w.vgpr(from, 1);
  for (int i = 0; i < Count; ++i) out[i] |= uint{high[i]} << 32;
}

template <int Count>
void widen(wave_mode mode, const alu_step& step, const typed_operand& from, values& v) {
  const type as = from.as;
  const int width = bits(as);
  const auto each = [&](auto change) {
    for (int i = 0; i < Count; ++i) v[i] = change(v[i]);
  };
  if (width == 16) each([shift = from.high_half ? 16 : 0](uint x) { return x >> shift & 0xffff; });
  const uint sign = uint{1} << (width - 1);
  if (from.absolute) each([&](uint x) { return x & ~sign; });
  if (from.negate) each([&](uint x) { return x ^ sign; });
  if (is_signed(as)) each([&](uint x) { return (x ^ sign) - sign; });
  if (!is_float(as)) return;
  if (as != type::bf16 && (step.op->flushes || mode.flushes_inputs(as == type::f32)))
    each([&](uint x) { return flushed(as, x); });
  if (width > 16) return;
  each([&](uint x) {
    const double value = half_format(as).decode(x);
    return step.float_sources_as_f32 ? to_raw(static_cast<float>(value)) : to_raw(value);
  });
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

uint narrow_float(wave_mode mode, const alu_step& step, bool flushes, uint raw) {
  const type to = step.result.as;
  const bool single = to == type::f32 || step.float_sources_as_f32;
  double value = (single ? from_raw<float>(raw) : from_raw<double>(raw)) * step.output_scale;
  if (step.clamp) value = value > 0 ? std::min(value, 1.0) : 0;
  if (to == type::f16) return mode.to_f16(value);
  if (to == type::bf16) return mode.to_bf16(value);
  const uint result = to == type::f64 ? to_raw(value) : to_raw(static_cast<float>(value));
  return flushes ? flushed(to, result) : result;
}

template <int Count>
void narrow(wave_mode mode, const alu_step& step, values& v) {
  const type to = step.result.as;
  if (is_float(to)) {
    const bool flushes = step.op->flushes || mode.flushes_results(to == type::f32);
    if (bits(to) > 16 && !step.clamp && step.output_scale == 1 && !flushes) return;
    for (int i = 0; i < Count; ++i) v[i] = narrow_float(mode, step, flushes, v[i]);
  } else if (step.clamp && to != type::bit) {
    const sint span = sint{1} << bits(to);
    const sint low = is_signed(to) ? -span / 2 : 0;
    for (int i = 0; i < Count; ++i) v[i] = std::clamp(from_raw<sint>(v[i]), low, low + span - 1);
  }
}

template <int Count>
std::uint32_t to_mask(const values& v, std::uint32_t active) {
  std::uint32_t mask = 0;
  for (int i = 0; i < Count; ++i) mask |= static_cast<std::uint32_t>(v[i] & 1) << i;
  return mask & active;
}

struct outcome {
  values result;
  std::uint32_t flag;
  std::uint32_t active;
};

template <int Count>
void compute(wave& w, const alu_step& step, outcome& out) {
  const wave_mode mode = w.mode();
  out.active = Count > 1 ? w.exec() : 1;
  values sources[max_sources];
  for (std::size_t i = 0; i < step.sources.size(); ++i) {
    read_raw<Count>(w, step.sources[i], sources[i]);
    if (i == 0 && step.shuffle) out.active = apply_shuffle(*step.shuffle, out.active, sources[0]);
    widen<Count>(mode, step, step.sources[i], sources[i]);
  }
  for (int i = 0; i < Count && step.reads_lane_number; ++i) sources[step.sources.size()][i] = i;
  out.flag = 0;
  if (step.op->flag != nullptr) {
    step.op->flag(sources, out.result, Count);
    out.flag = to_mask<Count>(out.result, out.active);
  }
  const type to = step.result.as;
  const rounding way =
      is_float(to) && to != type::bf16 ? mode.rounds(to == type::f32) : rounding::nearest;
  constexpr int host_rounding[] = {FE_TONEAREST, FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO};
  if (way != rounding::nearest) std::fesetround(host_rounding[static_cast<int>(way)]);
  step.compute(sources, out.result, Count);
  if (way != rounding::nearest) std::fesetround(FE_TONEAREST);
  narrow<Count>(mode, step, out.result);
  if (step.op->flags_nonzero) out.flag = low_bits(out.result[0], bits(to)) != 0 ? 1 : 0;
}

template <int Count>
void write(wave& w, const alu_step& step, const outcome& out) {
  const typed_operand& to = step.result;
  const int width = bits(to.as);
  if (to.as == type::bit) {
    w.write32(to, to_mask<Count>(out.result, out.active));
  } else if (to.is != operand::kind::vector) {
    width == 64 ? w.write64(to, out.result[0]) : w.write32(to, low_bits(out.result[0], width));
  } else if (width == 32 && out.active == ~0U) {
    auto& target = w.vgpr(to);
    for (int i = 0; i < Count; ++i) target[i] = static_cast<std::uint32_t>(out.result[i]);
  } else {
    const int shift = to.high_half ? 16 : 0;
    const std::uint32_t field = width == 16 ? 0xffffU << shift : ~0U;
    for (int part = 0; part * 32 < width; ++part) {
      auto& target = w.vgpr(to, part);
      for_each_lane(out.active, [&](int i) {
        const auto value = static_cast<std::uint32_t>(out.result[i] >> (32 * part)) << shift;
        target[i] = (target[i] & ~field) | (value & field);
      });
    }
  }
  w.write32(step.flag, out.flag);
}

template <int Count>
action run_on(std::vector<alu_step> steps) {
  return [steps = std::move(steps)](wave& w) {
    outcome outcomes[2];
    for (std::size_t i = 0; i < steps.size(); ++i) compute<Count>(w, steps[i], outcomes[i]);
    for (std::size_t i = 0; i < steps.size(); ++i) write<Count>(w, steps[i], outcomes[i]);
  };
}

/// Integer arithmetic on the scalar unit has no modifiers and no modes, and is half of all that
/// runs.
action run_on_scalar_integers(const alu_step& step) {
  return [step](wave& w) {
    values sources[max_sources];
    for (std::size_t i = 0; const typed_operand& from : step.sources) {
      const int width = bits(from.as);
      const uint raw = width == 64 ? w.read64(from) : w.read32(from);
      sources[i++][0] = is_signed(from.as) ? sign_extend(raw, width) : raw;
    }
    outcome out;
    out.active = 1;
    if (step.op->flag != nullptr) step.op->flag(sources, out.result, 1);
    out.flag = step.op->flag != nullptr ? out.result[0] & 1 : 0;
    step.compute(sources, out.result, 1);
    if (step.op->flags_nonzero)
      out.flag = low_bits(out.result[0], bits(step.result.as)) != 0 ? 1 : 0;
    write<1>(w, step, out);
  };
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

action run_steps(std::vector<alu_step> steps) {
  if (steps[0].on_lanes) return run_on<lane_count>(std::move(steps));
  const bool integers = !is_float(steps[0].result.as) &&
                        std::ranges::none_of(steps[0].sources, [](const typed_operand& each) {
                          return is_float(each.as);
                        });
  return integers ? run_on_scalar_integers(steps[0]) : run_on<1>(std::move(steps));
}

}  // namespace tdm::sim
