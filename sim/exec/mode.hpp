// The fields of a wave's MODE register.
#pragma once

#include "sim/exec/formats.hpp"

namespace tdm::sim {

struct wave_mode {
  /// The top bits of VGPR numbers, two each for the destination and the three sources.
  static constexpr int banks_shift = 12;
  static constexpr std::uint32_t banks = 0xffU << banks_shift;
  static constexpr std::uint32_t fp16_overflow = 1U << 23;
  /// Prefetching, the replay of faults, a cache hint and performance counters change no result.
  static constexpr std::uint32_t hints = 0xfU << 24;
  static constexpr std::uint32_t known = 0xff | banks | fp16_overflow | hints;

  std::uint32_t bits;

  // f32 has its own rounding and denormal fields; f16 and f64 share the other two.
  [[nodiscard]] rounding rounds(bool f32) const {
    return static_cast<rounding>((bits >> (f32 ? 0 : 2)) & 3);
  }
  [[nodiscard]] bool flushes_inputs(bool f32) const { return (bits & (f32 ? 0x10 : 0x40)) == 0; }
  [[nodiscard]] bool flushes_results(bool f32) const { return (bits & (f32 ? 0x20 : 0x80)) == 0; }
  /// FP16_OVFL: a finite result that is too large for 16 or 8 bits becomes the largest number.
  [[nodiscard]] bool saturates() const { return (bits & fp16_overflow) != 0; }

  [[nodiscard]] std::uint32_t to_f16(double value) const {
    const std::uint32_t code = f16_format.encode(value, {rounds(false), saturates()});
    return flushes_results(false) && (code & 0x7c00) == 0 ? code & 0x8000 : code;
  }
  /// bf16 always rounds to nearest, and keeps its denormals.
  [[nodiscard]] std::uint32_t to_bf16(double value) const {
    return bf16_format.encode(value, {rounding::nearest, saturates()});
  }
};

}  // namespace tdm::sim
