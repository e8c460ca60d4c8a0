// LDS loads, stores, atomics and barriers.
#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "sim/check/checker.hpp"
#include "sim/exec/lane_memory.hpp"

namespace tdm::sim {
namespace {

unsigned char* lds_bytes(wave& w, std::uint64_t address, unsigned bytes) {
  if (address + bytes > w.group.lds.size()) {
    w.stop_with("lds-out-of-bounds",
                fmt::format("an access to LDS bytes {} to {}, but the workgroup has {}", address,
                            address + bytes - 1, w.group.lds.size()),
                "check the index, and the dynamic LDS size of the launch");
  }
  return w.group.lds.data() + address;
}

/// Extra cycles, if lanes are served in order, 256 bytes at a time, by 64 banks of 4 bytes. Which
/// lanes really share a cycle is not known.
unsigned bank_conflicts(std::uint32_t mask, const lanes<std::uint64_t>& addresses, unsigned bytes) {
  const int together = bytes > 8 ? 16 : 32;
  unsigned extra = 0;
  for (int first = 0; first < lane_count; first += together) {
    std::vector<std::uint64_t> words;
    for_each_lane(mask & (~0U >> (32 - together)) << first, [&](int lane) {
      for (unsigned at = 0; at < bytes; at += 4) words.push_back((addresses[lane] + at) / 4);
    });
    std::ranges::sort(words);
    words.erase(std::unique(words.begin(), words.end()), words.end());
    std::array<unsigned, 64> load{};
    for (const std::uint64_t word : words) ++load[word % 64];
    extra += std::max(*std::ranges::max_element(load), 1U) - 1;
  }
  return extra;
}

lanes<std::uint64_t> lane_addresses(wave& w, const operand& base, std::uint32_t offset) {
  lanes<std::uint64_t> addresses;
  const auto& from = w.vgpr(base);
  for (int lane = 0; lane < lane_count; ++lane) addresses[lane] = from[lane] + offset;
  return addresses;
}

/// Each lane reads eight elements, and groups of eight lanes exchange them.
void transpose(wave& w, const operand& registers, int element_bytes) {
  if (w.exec() != ~0U) w.stop_unsupported("a transposing load with inactive lanes");
  const int words = 2 * element_bytes;
  unsigned char in[lane_count][16];
  for (int lane = 0; lane < lane_count; ++lane) {
    for (int i = 0; i < words; ++i)
      std::memcpy(&in[lane][std::size_t{4} * i], &w.vgpr(registers, i)[lane], 4);
  }
  for (int l = 0; l < lane_count; ++l) {
    unsigned char out[16];
    for (int e = 0; e < 8; ++e) {
      const int from = element_bytes == 2 ? 8 * (l / 8) + e
                                          : 16 * (l / 16) + 4 * (l / 8 % 2) + e % 4 + 8 * (e / 4);
      const std::size_t size = element_bytes;
      std::memcpy(&out[e * size], &in[from][l % 8 * size], size);
    }
    for (int i = 0; i < words; ++i)
      std::memcpy(&w.vgpr(registers, i)[l], &out[std::size_t{4} * i], 4);
  }
}

action bind_barrier_arrival(const assembly& text) {
  return [o = parse_operands(text), offset = text.number("offset")](wave& w) {
    const lanes<std::uint64_t> addresses = lane_addresses(w, o[1], offset);
    w.count(counter::lds);
    w.note_effect();
    if (std::popcount(w.exec()) > 1 && w.home.checks)
      w.home.checks->arrive_by_many_lanes(w, addresses, w.vgpr(o[2]));
    for_each_lane(w.exec(), [&](int lane) {
      std::uint32_t old[2];
      std::memcpy(old, lds_bytes(w, addresses[lane], 8), 8);
      arrive_on_lds_barrier(w, addresses[lane], w.vgpr(o[2])[lane]);
      w.vgpr(o[0])[lane] = old[0];
      w.vgpr(o[0], 1)[lane] = old[1];
    });
  };
}

action bind_load_or_store(const assembly& text, std::string_view form, access_kind kind) {
  const auto take = [&](std::string_view prefix) {
    const bool found = form.starts_with(prefix);
    if (found) form.remove_prefix(prefix.size());
    return found;
  };
  const bool paired = take("2addr_");
  const unsigned stride = take("stride64_") ? 64 : 1;
  const int transposed = take("tr16_") ? 2 : take("tr8_") ? 1 : 0;
  const bool loads = kind == access_kind::read;
  memory_operation op;
  op.kind = kind;
  parse_width(form, op);
  const operand base = parse_operand(text.operands.at(loads ? 1 : 0), role::source0);
  std::vector<std::pair<memory_operation, std::uint32_t>> parts;
  for (int part = 0; part < (paired ? 2 : 1); ++part) {
    if (loads) {
      op.result = parse_operand(text.operands.at(0), role::destination);
      op.result.index += part * static_cast<int>(op.bytes / 4);
    } else {
      op.data = parse_operand(text.operands.at(1 + part), static_cast<role>(1 + part));
    }
    parts.emplace_back(op, paired
                               ? text.number(part == 0 ? "offset0" : "offset1") * op.bytes * stride
                               : text.number("offset"));
  }
  return [=](wave& w) {
    const std::uint32_t number = w.count(counter::lds);
    // The first part may overwrite the address.
    const lanes<std::uint64_t> last = lane_addresses(w, base, parts.back().second);
    if (paired)
      access_lds(w, parts[0].first, w.exec(), lane_addresses(w, base, parts[0].second), number);
    access_lds(w, parts.back().first, w.exec(), last, number);
    if (transposed != 0) transpose(w, parts[0].first.result, transposed);
  };
}

action bind_atomic(const assembly& text) {
  std::string name = text.mnemonic.substr(3);
  memory_operation op;
  if (const std::size_t at = name.find("_rtn"); at != std::string::npos) {
    name.erase(at, 4);
    op.returns = true;
    op.result = parse_operand(text.operands.at(0), role::destination);
  }
  parse_atomic(name, op);
  const std::size_t first = op.returns ? 1 : 0;
  const operand base = parse_operand(text.operands.at(first), role::source0);
  op.data = parse_operand(text.operands.at(first + 1), role::source1);
  if (name.starts_with("cmpstore"))
    op.compare = parse_operand(text.operands.at(first + 2), role::source2);
  return [=, offset = text.number("offset")](wave& w) {
    access_lds(w, op, w.exec(), lane_addresses(w, base, offset), w.count(counter::lds));
  };
}

}  // namespace

void access_lds(wave& w, const memory_operation& op, std::uint32_t mask,
                const lanes<std::uint64_t>& addresses, std::uint32_t number) {
  if (mask == 0) return;
  lanes<unsigned char*> places;
  for_each_lane(mask, [&](int lane) { places[lane] = lds_bytes(w, addresses[lane], op.bytes); });
  if (op.kind == access_kind::read && op.bytes <= 8)
    poll_lds_barrier(w, addresses[std::countr_zero(mask)]);
  launch_results& results = w.home.results;
  (op.kind == access_kind::read ? results.lds_load_bytes : results.lds_store_bytes) +=
      std::uint64_t{op.bytes} * std::popcount(mask);
  if (w.home.owner.settings->count_conflicts)
    results.bank_conflicts += bank_conflicts(mask, addresses, op.bytes);
  if (w.home.checks) {
    w.home.checks->access_lds(w, {op.kind, counter::lds, number, 0, op.bytes <= 8, op.returns},
                              w.home.checks->spans_of(mask, addresses, op.bytes));
  }
  move_lanes(w, op, mask, places, addresses, shared_aperture);
}

void arrive_on_lds_barrier(wave& w, std::uint32_t address, std::uint64_t arrivals,
                           std::uint32_t by_transfer) {
  constexpr std::uint32_t pending_mask = (1U << 29) - 1;
  std::uint32_t cell[2];
  std::memcpy(cell, &w.group.lds[address], 8);
  const bool completes = arrivals > (cell[0] & pending_mask);
  if (w.home.checks) w.home.checks->arrive_in_lds(w, address, cell[1], completes, by_transfer);
  cell[0] -= static_cast<std::uint32_t>(arrivals);
  if (completes) cell[0] = (cell[0] & ~pending_mask) | (cell[1] & 0xffff);
  std::memcpy(&w.group.lds[address], cell, 8);
  w.group.arrival_time = std::max(w.group.arrival_time, w.time);
}

action bind_lds(const machine_instruction& code) {
  const assembly& text = code.parsed;
  const std::string_view name = text.mnemonic;
  if (!name.starts_with("ds_")) return {};
  if (name == "ds_atomic_barrier_arrive_rtn_b64") return bind_barrier_arrival(text);
  if (name.starts_with("ds_load_"))
    return bind_load_or_store(text, name.substr(8), access_kind::read);
  if (name.starts_with("ds_store_"))
    return bind_load_or_store(text, name.substr(9), access_kind::write);
  return bind_atomic(text);
}

}  // namespace tdm::sim
