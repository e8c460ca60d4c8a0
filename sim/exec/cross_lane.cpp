// Instructions that move values between lanes, or between the two register files.
#include "sim/exec/wave.hpp"

namespace tdm::sim {
namespace {

/// Each active lane takes `source` from lane `pick(lane)`. An inactive lane gives zero.
template <class Pick>
void gather_lanes(wave& w, const operand& to, const operand& source, bool reads_inactive,
                  Pick pick) {
  const lanes<std::uint32_t> from = w.vgpr(source);
  lanes<std::uint32_t> result = w.vgpr(to);
  for_each_lane(w.exec(), [&](int lane) {
    const unsigned other = pick(lane) % lane_count;
    result[lane] = reads_inactive || ((w.exec() >> other) & 1) != 0 ? from[other] : 0;
  });
  w.vgpr(to) = result;
}

unsigned swizzled_lane(unsigned pattern, unsigned lane) {
  if ((pattern & 0x8000) != 0) return (lane & ~3U) | ((pattern >> (2 * (lane % 4))) & 3);
  return ((lane & pattern) | (pattern >> 5)) ^ (pattern >> 10);
}

action bind_lds_permute(const machine_instruction& code, const std::vector<operand>& o) {
  const std::string& name = code.parsed.mnemonic;
  const unsigned offset = code.first_word & 0xffff;
  if (name == "ds_swizzle_b32") {
    if (offset >= 0xc000) throw unsupported("this swizzle mode");
    return [=](wave& w) {
      w.count(counter::lds);
      gather_lanes(w, o[0], o[1], false, [&](int lane) { return swizzled_lane(offset, lane); });
    };
  }
  if (name == "ds_permute_b32") {
    return [=](wave& w) {
      w.count(counter::lds);
      lanes<std::uint32_t> sent{};
      for_each_lane(w.exec(), [&](int lane) {
        sent[(w.vgpr(o[1])[lane] + offset) / 4 % lane_count] = w.vgpr(o[2])[lane];
      });
      for_each_lane(w.exec(), [&](int lane) { w.vgpr(o[0])[lane] = sent[lane]; });
    };
  }
  return [=, inactive = name == "ds_bpermute_fi_b32"](wave& w) {
    w.count(counter::lds);
    gather_lanes(w, o[0], o[2], inactive,
                 [&](int lane) { return (w.vgpr(o[1])[lane] + offset) / 4; });
  };
}

action bind_permlane16(const assembly& text, const std::vector<operand>& o) {
  const std::vector<int> flags = text.list("op_sel");
  const bool inactive = !flags.empty() && flags[0] != 0;
  const bool zeros = flags.size() > 1 && flags[1] != 0;
  const unsigned cross = text.mnemonic.starts_with("v_permlanex16") ? 16 : 0;
  return [=](wave& w) {
    const lanes<std::uint32_t> from = w.vgpr(o[1]);
    const std::uint64_t table = w.read32(o[2]) | std::uint64_t{w.read32(o[3])} << 32;
    for_each_lane(w.exec(), [&](int lane) {
      const unsigned other = ((lane & 16) ^ cross) | ((table >> (4 * (lane % 16))) & 15);
      const bool present = inactive || ((w.exec() >> other) & 1) != 0;
      if (present || zeros) w.vgpr(o[0])[lane] = present ? from[other] : 0;
    });
  };
}

action bind_swap(const std::string& name, const std::vector<operand>& o) {
  if (name == "v_permlane16_swap_b32") {
    return [=](wave& w) {
      if (w.exec() != ~0U) w.stop_unsupported("a lane swap with inactive lanes");
      for (int i = 0; i < 16; ++i) std::swap(w.vgpr(o[0])[16 + i], w.vgpr(o[1])[i]);
    };
  }
  const std::uint32_t field = name == "v_swap_b16" ? 0xffff : ~0U;
  return [=](wave& w) {
    const int first = o[0].high_half ? 16 : 0;
    const int second = o[1].high_half ? 16 : 0;
    for_each_lane(w.exec(), [&](int lane) {
      std::uint32_t& a = w.vgpr(o[0])[lane];
      std::uint32_t& b = w.vgpr(o[1])[lane];
      const std::uint32_t difference = ((a >> first) ^ (b >> second)) & field;
      a ^= difference << first;
      b ^= difference << second;
    });
  };
}

/// The register number is offset by M0.
action bind_relative_move(const std::string& name, const std::vector<operand>& o) {
  const bool source = name.find("rels") != std::string::npos;
  const bool destination = name.find("reld") != std::string::npos;
  const bool wide = name.ends_with("b64");
  return [=](wave& w) {
    operand to = o[0];
    operand from = o[1];
    const int offset = static_cast<int>(w.sgprs[scalar::m0] & 0x3ff);
    (destination ? to : from).index += offset;
    if (to.is == operand::kind::vector) {
      const lanes<std::uint32_t> values = w.read_lanes(from);
      for_each_lane(w.exec(), [&](int lane) { w.vgpr(to)[lane] = values[lane]; });
      return;
    }
    if ((source ? from : to).index >= scalar::vcc) w.stop_unsupported("an index past the SGPRs");
    wide ? w.write64(to, w.read64(from)) : w.write32(to, w.read32(from));
  };
}

}  // namespace

action bind_cross_lane(const machine_instruction& code) {
  const std::string& name = code.parsed.mnemonic;
  const auto operands = [&] { return parse_operands(code.parsed); };
  if (name == "v_readfirstlane_b32") {
    return [o = operands()](wave& w) {
      w.write32(o[0], w.read_lanes(o[1])[std::countr_zero(w.exec()) % lane_count]);
    };
  }
  if (name == "v_readlane_b32") {
    return
        [o = operands()](wave& w) { w.write32(o[0], w.vgpr(o[1])[w.read32(o[2]) % lane_count]); };
  }
  if (name == "v_writelane_b32") {
    return
        [o = operands()](wave& w) { w.vgpr(o[0])[w.read32(o[2]) % lane_count] = w.read32(o[1]); };
  }
  if (name == "ds_swizzle_b32" || name == "ds_permute_b32" || name.starts_with("ds_bpermute")) {
    return bind_lds_permute(code, operands());
  }
  if (name == "v_permlane16_b32" || name == "v_permlanex16_b32") {
    return bind_permlane16(code.parsed, operands());
  }
  if (name.starts_with("v_swap_b") || name == "v_permlane16_swap_b32") {
    return bind_swap(name, operands());
  }
  if (name.find("_movrels_b") == 1 || name.find("_movreld_b") == 1) {
    return bind_relative_move(name, operands());
  }
  return {};
}

}  // namespace tdm::sim
