// Global, flat, scratch, buffer and scalar memory instructions, and cache control.
#include <fmt/format.h>

#include <cstring>

#include "sim/check/checker.hpp"
#include "sim/exec/lane_memory.hpp"

namespace tdm::sim {
namespace {

enum class space : std::uint8_t { global, flat, scratch, buffer };

struct addressing {
  space in = space::global;
  operand vector_part;
  operand scalar_part;
  operand resource;
  std::int64_t offset = 0;
  std::int64_t scale = 1;
};

lanes<std::uint64_t> lane_addresses(wave& w, const addressing& how) {
  lanes<std::uint64_t> addresses;
  const lanes<std::uint32_t> low = w.read_lanes(how.vector_part);
  const bool whole = how.vector_part.registers == 2;
  const lanes<std::uint32_t> high = whole ? w.vgpr(how.vector_part, 1) : low;
  const std::uint64_t base = how.in == space::scratch
                                 ? static_cast<std::int32_t>(w.read32(how.scalar_part))
                                 : w.read64(how.scalar_part);
  for (int lane = 0; lane < lane_count; ++lane) {
    // Beside a scalar base, a lane's offset is signed.
    addresses[lane] =
        how.offset + (whole ? std::uint64_t{high[lane]} << 32 | low[lane]
                            : base + static_cast<std::int32_t>(low[lane]) * how.scale);
  }
  return addresses;
}

void access_scratch(wave& w, const memory_operation& op, std::uint32_t mask,
                    const lanes<std::uint64_t>& addresses) {
  const std::size_t each = w.scratch.size() / lane_count;
  lanes<unsigned char*> places;
  for_each_lane(mask, [&](int lane) {
    const std::uint64_t at = addresses[lane] & 0xffffffff;
    if (at + op.bytes > each) {
      w.stop_with("scratch-out-of-bounds",
                  fmt::format("an access at byte {} of a lane's {} bytes of scratch", at, each),
                  "check the index of a local array, and the depth of recursion");
    }
    places[lane] = &w.scratch[lane * each + at];
  });
  move_lanes(w, op, mask, places, addresses, scratch_aperture);
}

/// Lanes in `mask` but not in `in_range` are past the end of a buffer.
void access_global(wave& w, const memory_operation& op, std::uint32_t mask, std::uint32_t in_range,
                   const lanes<std::uint64_t>& addresses, counter stream, std::uint32_t number) {
  const bool reads = op.kind == access_kind::read;
  lanes<unsigned char*> places{};
  for_each_lane(in_range, [&](int lane) {
    places[lane] = global_bytes(w, addresses[lane], op.bytes, reads ? "a load" : "a store");
  });
  (reads ? w.home.results.global_load_bytes : w.home.results.global_store_bytes) +=
      std::uint64_t{op.bytes} * std::popcount(in_range);
  std::unique_lock lock(w.home.owner.coherence, std::defer_lock);
  if (op.kind == access_kind::atomic || op.scope > 0) lock.lock();
  if (w.home.checks && in_range != 0) {
    w.home.checks->access_global(w, {op.kind, stream, number, op.scope, op.bytes <= 8, op.returns},
                                 w.home.checks->spans_of(in_range, addresses, op.bytes), op.bytes);
  }
  move_lanes(w, op, mask, places, addresses);
}

/// A raw buffer: a 57-bit base and a 45-bit size, checked for each dword.
void access_buffer(wave& w, const memory_operation& op, const addressing& how, counter stream,
                   std::uint32_t number) {
  const std::uint64_t first = w.read64(how.resource);
  const std::uint32_t last = w.read32(how.resource, 3);
  const std::uint64_t size =
      first >> 57 | (std::uint64_t{last & 63} << 32 | w.read32(how.resource, 2)) << 7;
  if (((last >> 12) & 0x3fff) != 0 || (last & (1U << 28)) != 0 || last >> 30 != 0) {
    w.stop_unsupported("a buffer with a stride, a swizzle or a type");
  }
  const lanes<std::uint32_t> offsets = w.read_lanes(how.vector_part);
  const std::uint64_t uniform = w.read32(how.scalar_part) + how.offset;
  bool all_inside = true;
  for_each_lane(w.exec(), [&](int lane) {
    all_inside = all_inside && uniform + offsets[lane] + op.bytes <= size;
  });
  memory_operation part = op;
  if (!all_inside && op.kind != access_kind::atomic) part.bytes = std::min(op.bytes, 4U);
  for (unsigned done = 0; done < op.bytes;
       done += part.bytes, ++part.result.index, ++part.data.index) {
    lanes<std::uint64_t> addresses;
    std::uint32_t in_range = 0;
    for_each_lane(w.exec(), [&](int lane) {
      const std::uint64_t at = uniform + offsets[lane] + done;
      addresses[lane] = (first & ((std::uint64_t{1} << 57) - 1)) + at;
      if (at + part.bytes <= size) in_range |= 1U << lane;
    });
    access_global(w, part, w.exec(), in_range, addresses, stream, number);
  }
}

void execute(wave& w, const memory_operation& op, const addressing& how) {
  const counter stream =
      op.kind == access_kind::read || op.returns ? counter::load : counter::store;
  const std::uint32_t number = w.count(stream);
  if (how.in == space::buffer) {
    access_buffer(w, op, how, stream, number);
    return;
  }
  lanes<std::uint64_t> addresses = lane_addresses(w, how);
  std::uint32_t scratch = how.in == space::scratch ? w.exec() : 0;
  std::uint32_t shared = 0;
  if (how.in == space::flat) {
    for_each_lane(w.exec(), [&](int lane) {
      if (addresses[lane] >> 58 == scratch_aperture >> 58) scratch |= 1U << lane;
      if (addresses[lane] >> 32 != shared_aperture >> 32) return;
      shared |= 1U << lane;
      addresses[lane] -= shared_aperture;
    });
    access_lds(w, op, shared, addresses, w.count(counter::lds));
  }
  access_scratch(w, op, scratch, addresses);
  const std::uint32_t rest = w.exec() & ~scratch & ~shared;
  access_global(w, op, rest, rest, addresses, stream, number);
}

void parse_buffer_operands(const assembly& text, memory_operation& op, addressing& how) {
  if (text.has("idxen") || text.has("tfe")) throw unsupported("an indexed buffer");
  op.result = op.data = parse_operand(text.operands.at(0), role::destination);
  how.vector_part = parse_operand(text.operands.at(1), role::source0);
  how.resource = parse_operand(text.operands.at(2));
  how.scalar_part = parse_operand(text.operands.at(3));
}

void parse_flat_operands(const assembly& text, memory_operation& op, addressing& how) {
  std::size_t next = 0;
  if (op.kind == access_kind::read || op.returns)
    op.result = parse_operand(text.operands.at(next++), role::destination);
  how.vector_part = parse_operand(text.operands.at(next++), role::source0);
  if (op.kind != access_kind::read)
    op.data = parse_operand(text.operands.at(next++), role::source1);
  if (next < text.operands.size()) how.scalar_part = parse_operand(text.operands[next]);
  if (text.has("scale_offset")) how.scale = op.bytes;
}

action bind_vector_access(const assembly& text, space in, std::string_view name) {
  memory_operation op;
  if (name.starts_with("atomic_")) {
    parse_atomic(name.substr(7), op);
    op.returns = text.word("th").find("RETURN") != std::string_view::npos;
  } else {
    op.kind = name.starts_with("load_") ? access_kind::read : access_kind::write;
    if (op.kind == access_kind::write && !name.starts_with("store_")) return {};
    parse_width(name.substr(name.find('_') + 1), op);
  }
  op.scope = scope_of(text);
  addressing how;
  how.in = in;
  how.offset = text.number("offset");
  in == space::buffer ? parse_buffer_operands(text, op, how) : parse_flat_operands(text, op, how);
  if (name.starts_with("atomic_cmpswap")) {
    op.compare = op.data;
    op.compare.index += static_cast<int>(op.bytes / 4);
  }
  return [op, how](wave& w) { execute(w, op, how); };
}

action bind_scalar_load(const assembly& text) {
  memory_operation op;
  parse_width(std::string_view(text.mnemonic).substr(7), op);
  const std::vector<operand> o = parse_operands(text);
  const bool by_register = o.at(2).is == operand::kind::scalar;
  const std::int64_t immediate = text.number("offset") + o[2].integer;
  const std::uint64_t scale = text.has("scale_offset") ? op.bytes : 1;
  return [=](wave& w) {
    const std::uint64_t unaligned =
        w.read64(o[1]) + immediate + (by_register ? w.read32(o[2]) * scale : 0);
    const std::uint64_t address = unaligned & ~std::uint64_t{std::min(op.bytes, 4U) - 1};
    std::uint32_t words[16] = {};
    const unsigned char* source = global_bytes(w, address, op.bytes, "a scalar load");
    const std::uint32_t number = w.count(counter::scalar);
    if (w.home.checks && w.recent_allocation->checked()) {
      const byte_span whole{address, op.bytes};
      w.home.checks->access_global(w, {access_kind::read, counter::scalar, number}, {&whole, 1},
                                   op.bytes);
    }
    std::memcpy(words, source, op.bytes);
    const int spare = 32 - 8 * static_cast<int>(op.bytes);
    if (op.sign_extends) words[0] = static_cast<std::int32_t>(words[0] << spare) >> spare;
    for (unsigned i = 0; 4 * i < op.bytes; ++i) w.write32(o[0], words[i], static_cast<int>(i));
    w.note_read(address, words[0]);
  };
}

action bind_cache_control(const assembly& text) {
  const std::string& name = text.mnemonic;
  const bool writes_back = name == "global_wb" || name == "global_wbinv";
  const bool invalidates = name == "global_inv" || name == "global_wbinv";
  if (!writes_back && !invalidates) return {};
  return [=, scope = scope_of(text)](wave& w) {
    w.count(writes_back ? counter::store : counter::load);
    if (w.home.checks && writes_back) w.home.checks->write_back(w, scope);
    if (w.home.checks && invalidates) w.home.checks->invalidate(w, scope);
  };
}

/// A prefetch changes nothing, but one that is not speculative faults like a load.
action bind_prefetch(const assembly& text) {
  addressing how;
  how.vector_part = parse_operand(text.operands.at(0), role::source0);
  if (text.operands.size() > 1) how.scalar_part = parse_operand(text.operands[1]);
  how.offset = text.number("offset");
  return [how](wave& w) {
    const lanes<std::uint64_t> addresses = lane_addresses(w, how);
    for_each_lane(w.exec(), [&](int lane) {
      ++w.home.results.prefetches;
      if (!w.home.checks || w.home.owner.memory->find(addresses[lane], 1) != nullptr) return;
      w.report("prefetch-out-of-bounds", severity::warning,
               "a prefetch of " + w.home.owner.memory->describe(addresses[lane]),
               "keep prefetches within the tensor; only a speculative one is sure not to fault");
    });
  };
}

}  // namespace

unsigned char* global_bytes(wave& w, std::uint64_t address, std::uint64_t bytes, const char* verb) {
  if (w.recent_allocation == nullptr || !w.recent_allocation->holds(address, bytes)) {
    w.recent_allocation = w.home.owner.memory->find(address, bytes);
    if (w.recent_allocation == nullptr) {
      w.stop_with(
          "out-of-bounds",
          fmt::format("{} of {} bytes at {}", verb, bytes, w.home.owner.memory->describe(address)),
          "check the shape, pitch and index, and that the memory is the device's and not freed");
    }
  }
  return w.recent_allocation->data() + (address - w.recent_allocation->address());
}

action bind_global_memory(const machine_instruction& code) {
  const assembly& text = code.parsed;
  const std::string_view name = text.mnemonic;
  if (name.starts_with("s_load_")) return bind_scalar_load(text);
  if (name == "global_prefetch_b8" || name == "flat_prefetch_b8") return bind_prefetch(text);
  if (action found = bind_cache_control(text)) return found;
  constexpr std::pair<std::string_view, space> spaces[] = {{"global_", space::global},
                                                           {"flat_", space::flat},
                                                           {"scratch_", space::scratch},
                                                           {"buffer_", space::buffer}};
  for (const auto& [prefix, in] : spaces) {
    if (name.starts_with(prefix)) return bind_vector_access(text, in, name.substr(prefix.size()));
  }
  return {};
}

}  // namespace tdm::sim
