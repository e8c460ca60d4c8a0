#include "sim/exec/lane_memory.hpp"

#include <cstring>

#include "sim/exec/formats.hpp"
#include "sim/exec/operations.hpp"

namespace tdm::sim {
namespace {

std::uint64_t lane_value(wave& w, const operand& from, unsigned bytes, int lane) {
  if (from.is != operand::kind::vector) return 0;
  return w.vgpr(from)[lane] | (bytes == 8 ? std::uint64_t{w.vgpr(from, 1)[lane]} << 32 : 0);
}

void load_narrow(wave& w, const memory_operation& op, int lane, const unsigned char* place) {
  std::uint32_t value = 0;
  if (place != nullptr) std::memcpy(&value, place, op.bytes);
  if (op.sign_extends) value = sign_extend(value, 8 * static_cast<int>(op.bytes));
  std::uint32_t& target = w.vgpr(op.result)[lane];
  if (!op.one_half) {
    target = value;
  } else {
    target =
        op.high_half ? (target & 0xffff) | value << 16 : (target & 0xffff0000) | (value & 0xffff);
  }
}

void load(wave& w, const memory_operation& op, std::uint32_t mask,
          const lanes<unsigned char*>& places) {
  if (op.bytes < 4) {
    for_each_lane(mask, [&](int lane) { load_narrow(w, op, lane, places[lane]); });
    return;
  }
  for (std::size_t word = 0; word < op.bytes / 4; ++word) {
    auto& target = w.vgpr(op.result, static_cast<int>(word));
    for_each_lane(mask, [&](int lane) {
      target[lane] = 0;
      if (places[lane] != nullptr) std::memcpy(&target[lane], places[lane] + 4 * word, 4);
    });
  }
}

void store(wave& w, const memory_operation& op, std::uint32_t mask,
           const lanes<unsigned char*>& places) {
  for (std::size_t word = 0; 4 * word < op.bytes; ++word) {
    const auto& source = w.vgpr(op.data, static_cast<int>(word));
    for_each_lane(mask, [&](int lane) {
      const std::uint32_t value = op.high_half ? source[lane] >> 16 : source[lane];
      if (places[lane] == nullptr) return;
      if (op.bytes >= 4) {
        std::memcpy(places[lane] + 4 * word, &value, 4);
      } else {
        std::memcpy(places[lane], &value, op.bytes);
      }
    });
  }
}

template <const float_format& Format>
uint add_pairs(uint a, uint b, uint /*compare*/) {
  const auto sum = [&](int shift) {
    return Format.encode(Format.decode((a >> shift) & 0xffff) +
                         Format.decode((b >> shift) & 0xffff));
  };
  return sum(0) | sum(16) << 16;
}

template <class T, class Function>
uint typed(uint a, uint b, uint /*compare*/) {
  if constexpr (std::is_integral_v<T>) {
    return Function{}(static_cast<T>(a), static_cast<T>(b));
  } else {
    return to_raw(Function{}(from_raw<T>(a), from_raw<T>(b)));
  }
}

struct smaller {
  template <class T>
  T operator()(T a, T b) const {
    return b < a || std::isnan(a) ? b : a;
  }
};

struct larger {
  template <class T>
  T operator()(T a, T b) const {
    return b > a || std::isnan(a) ? b : a;
  }
};

}  // namespace

void parse_width(std::string_view suffix, memory_operation& op) {
  std::string rest(suffix);
  const auto take = [&](std::string_view part) {
    const std::size_t at = rest.find(part);
    if (at != std::string::npos) rest.erase(at, part.size());
    return at != std::string::npos;
  };
  op.one_half = take("d16");
  op.high_half = take("_hi");
  take("_");
  static const std::map<std::string_view, unsigned> widths{
      {"u8", 1},  {"i8", 1},  {"b8", 1},   {"u16", 2},   {"i16", 2},   {"b16", 2},
      {"b32", 4}, {"b64", 8}, {"b96", 12}, {"b128", 16}, {"b256", 32}, {"b512", 64}};
  const auto found = widths.find(rest);
  if (found == widths.end()) throw unsupported("this instruction");
  op.bytes = found->second;
  op.sign_extends = rest[0] == 'i';
}

void parse_atomic(std::string_view name, memory_operation& op) {
  static const std::map<std::string_view, atomic_function> any_width{
      {"add_u", [](uint a, uint b, uint) { return a + b; }},
      {"sub_u", [](uint a, uint b, uint) { return a - b; }},
      {"and_b", [](uint a, uint b, uint) { return a & b; }},
      {"or_b", [](uint a, uint b, uint) { return a | b; }},
      {"xor_b", [](uint a, uint b, uint) { return a ^ b; }},
      {"min_u", [](uint a, uint b, uint) { return std::min(a, b); }},
      {"max_u", [](uint a, uint b, uint) { return std::max(a, b); }},
      {"inc_u", [](uint a, uint b, uint) { return a >= b ? 0 : a + 1; }},
      {"dec_u", [](uint a, uint b, uint) { return a == 0 || a > b ? b : a - 1; }},
      {"swap_b", [](uint, uint b, uint) { return b; }},
      {"storexchg_b", [](uint, uint b, uint) { return b; }},
      {"cmpswap_b", [](uint a, uint b, uint expected) { return a == expected ? b : a; }},
      {"cmpstore_b", [](uint a, uint b, uint expected) { return a == expected ? b : a; }}};
  static const std::map<std::string_view, atomic_function> by_type{
      {"min_i32", typed<std::int32_t, smaller>}, {"max_i32", typed<std::int32_t, larger>},
      {"min_i64", typed<sint, smaller>},         {"max_i64", typed<sint, larger>},
      {"add_f32", typed<float, std::plus<>>},    {"add_f64", typed<double, std::plus<>>},
      {"min_num_f32", typed<float, smaller>},    {"max_num_f32", typed<float, larger>},
      {"min_num_f64", typed<double, smaller>},   {"max_num_f64", typed<double, larger>},
      {"pk_add_f16", add_pairs<f16_format>},     {"pk_add_bf16", add_pairs<bf16_format>}};
  if (const auto found = by_type.find(name); found != by_type.end()) {
    op.atomic = found->second;
  } else if (const auto plain = any_width.find(name.substr(0, name.size() - 2));
             plain != any_width.end()) {
    op.atomic = plain->second;
  } else {
    throw unsupported("this instruction");
  }
  op.kind = access_kind::atomic;
  op.bytes = name.ends_with("64") ? 8 : 4;
}

void move_lanes(wave& w, const memory_operation& op, std::uint32_t mask,
                const lanes<unsigned char*>& places, const lanes<std::uint64_t>& addresses,
                std::uint64_t space) {
  if (mask == 0) return;
  if (op.kind == access_kind::write) {
    store(w, op, mask, places);
    // No other wave sees scratch, and a poll that is built at -O0 writes the same there each round.
    const int lane = std::countr_zero(mask);
    space == scratch_aperture
        ? w.note_read(space + addresses[lane], lane_value(w, op.data, op.bytes, lane))
        : w.note_effect();
    return;
  }
  if (op.kind == access_kind::read) {
    load(w, op, mask, places);
    // A wide load is data. Its first lane tells one round of a loop from the next.
    for_each_lane(op.bytes <= 8 ? mask : mask & -mask, [&](int lane) {
      w.note_read(space + addresses[lane], lane_value(w, op.result, op.bytes, lane));
    });
    return;
  }
  for_each_lane(mask, [&](int lane) {
    std::uint64_t old = 0;
    if (places[lane] != nullptr) {
      std::memcpy(&old, places[lane], op.bytes);
      const std::uint64_t fresh = low_bits(op.atomic(old, lane_value(w, op.data, op.bytes, lane),
                                                     lane_value(w, op.compare, op.bytes, lane)),
                                           std::uint64_t{8} * op.bytes);
      std::memcpy(places[lane], &fresh, op.bytes);
      fresh == old ? w.note_read(space + addresses[lane], old) : w.note_effect();
    }
    for (unsigned word = 0; op.returns && word < op.bytes / 4; ++word) {
      w.vgpr(op.result, static_cast<int>(word))[lane] = old >> (32 * word);
    }
  });
}

}  // namespace tdm::sim
