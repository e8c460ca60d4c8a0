// Quantises eight values to FP4: v_cvt_scalef32_pk8_fp4_*.
#include "sim/exec/formats.hpp"
#include "sim/exec/wave.hpp"

namespace tdm::sim {

action bind_scaled_convert(const machine_instruction& code) {
  const std::string& name = code.parsed.mnemonic;
  if (!name.starts_with("v_cvt_scalef32_pk8_fp4_")) return {};
  const float_format* half = name.ends_with("_f32")    ? nullptr
                             : name.ends_with("_bf16") ? &bf16_format
                                                       : &f16_format;
  return [half, o = parse_operands(code.parsed)](wave& w) {
    const lanes<std::uint32_t> scales = w.read_lanes(o[2]);
    for_each_lane(w.exec(), [&](int lane) {
      // Only the exponent of the scale counts.
      const double scale = decode_e8m0((scales[lane] >> 23) & 0xff);
      std::uint32_t packed = 0;
      for (int i = 0; i < 8; ++i) {
        const double value =
            half == nullptr ? std::bit_cast<float>(w.vgpr(o[1], i)[lane])
                            : half->decode((w.vgpr(o[1], i / 2)[lane] >> (16 * (i % 2))) & 0xffff);
        if (std::isnan(value / scale)) w.stop_unsupported("NaN, whose FP4 code is not known");
        packed |= fp4_format.encode(value / scale) << (4 * i);
      }
      w.vgpr(o[0])[lane] = packed;
    });
  };
}

}  // namespace tdm::sim
