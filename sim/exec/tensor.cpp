// The Tensor Data Mover. A transfer moves its bytes as late as the hardware may: when something
// waits for it.
#include <fmt/format.h>

#include <cstring>

#include "sim/check/checker.hpp"
#include "sim/exec/cluster.hpp"
#include "tdm/validate.hpp"

namespace tdm::sim {
namespace {

constexpr std::uint64_t max_transfer_bytes = std::uint64_t{64} << 20;
/// A wave that works between its looks at a barrier is no poll, but must see the arrival in the
/// end.
constexpr int max_barrier_reads = 256;

void land(wave& w, const pending_transfer& transfer) {
  const bool loads = transfer.way == direction::load;
  std::uint64_t moved = 0;
  const instruction* const waiting_at = std::exchange(w.at, transfer.at);
  for_each_run(transfer.fields, transfer.way, [&](const byte_run& run) {
    unsigned char* const local = w.group.lds.data() + run.lds_addr;
    if (!run.in_bounds) {
      if (loads) std::memset(local, 0, run.bytes);
      return;
    }
    unsigned char* const far = global_bytes(w, run.global_addr, run.bytes, "a transfer");
    std::memcpy(loads ? local : far, loads ? far : local, run.bytes);
    moved += run.bytes;
  });
  if (transfer.fields.valid && transfer.fields.barrier_addr) {
    --w.group.pending_arrivals;
    arrive_on_lds_barrier(w, *transfer.fields.barrier_addr, 1, transfer.number);
  }
  w.at = waiting_at;
  (loads ? w.home.results.transfer_load_bytes : w.home.results.transfer_store_bytes) += moved;
  if (w.home.owner.settings->trace && transfer.fields.valid) {
    w.home.results.trace.push_back({loads ? "load" : "store", transfer.at, w.group.id, w.index,
                                    transfer.issued_at, std::max(w.time, w.group.arrival_time) + 1,
                                    moved, true});
  }
}

void stop_if_outside_lds(const wave& w, const descriptor_fields& fields, direction way) {
  const std::uint64_t size = w.group.lds.size();
  const std::uint64_t end = lds_end(fields, way);
  if (fields.valid && tile_bytes(fields) != 0 && end > size) {
    w.stop_with(
        "lds-range",
        fmt::format("a transfer covers LDS bytes {} to {}, but the workgroup has {}",
                    fields.lds_addr, end - 1, size),
        "check lds_addr and the tile with its padding, and the dynamic LDS size of the launch");
  }
  if (fields.valid && fields.barrier_addr && *fields.barrier_addr + 8 > size) {
    w.stop_with("barrier-range",
                fmt::format("a transfer arrives at LDS byte {}, but the workgroup has {}",
                            *fields.barrier_addr, size),
                "the raw field holds the byte address divided by 8");
  }
  if (fields.valid && fields.iterate &&
      tile_bytes(fields) * fields.iterate->count > max_transfer_bytes) {
    w.stop_unsupported("a transfer of more than 64 MiB");
  }
}

void record(wave& w, descriptor words, direction way, const allocation* source) {
  // A descriptor that touches no global memory may hold any address at all.
  set(words, field::global_addr,
      source != nullptr ? get(words, field::global_addr) - source->address() : 0);
  w.home.results.descriptors.push_back(
      {words, source != nullptr ? source->name() : "", way, w.at, w.group.id, w.index});
}

void issue(wave& w, const descriptor& words, direction way, int scope) {
  const descriptor_fields fields = decode(words);
  w.note_effect();
  stop_if_outside_lds(w, fields, way);
  if (w.home.checks) w.home.checks->check_descriptor(w, words, way);

  std::vector<byte_span> local;
  std::vector<byte_span> far;
  for_each_run(fields, way, [&](const byte_run& run) {
    if (run.in_bounds) {
      global_bytes(w, run.global_addr, run.bytes,
                   way == direction::load ? "a tensor load" : "a tensor store");
      append(far, run.global_addr, run.bytes);
    }
    if (run.in_bounds || way == direction::load) append(local, run.lds_addr, run.bytes);
  });
  const std::uint32_t number = w.count(counter::tensor);
  if (w.home.checks) w.home.checks->issue_transfer(w, fields, way, scope, local, far);
  if (w.home.owner.settings->record_descriptors)
    record(w, words, way, far.empty() ? nullptr : w.recent_allocation);
  if (fields.valid && fields.barrier_addr) ++w.group.pending_arrivals;
  w.transfers.push_back({fields, way, number, w.at, w.time});
  w.home.results.most_outstanding =
      std::max<std::uint64_t>(w.home.results.most_outstanding, w.transfers.size());
  // The counter has 6 bits, so the hardware stalls here.
  if (w.transfers.size() > 63) land_transfers(w, w.transfers.front().number);
}

}  // namespace

void land_transfers(wave& w, std::uint32_t through) {
  for (; !w.transfers.empty() && w.transfers.front().number <= through; w.transfers.pop_front()) {
    land(w, w.transfers.front());
  }
}

void poll_lds_barrier(wave& w, std::uint32_t address) {
  const bool repeated = w.barrier_poll == w.at && w.polled.first == shared_aperture + address;
  w.barrier_poll = w.at;
  if (repeated) {
    w.time = std::max(w.time, w.group.arrival_time);
    w.trace("poll", w.time);
  }
  if (w.group.pending_arrivals == 0) return;
  for (wave& issuer : w.group.waves) {
    for (pending_transfer& transfer : issuer.transfers) {
      if (!transfer.fields.valid || transfer.fields.barrier_addr != (address & ~7U)) continue;
      if (!repeated && ++transfer.barrier_reads < max_barrier_reads) return;
      land_transfers(issuer, transfer.number);
      w.had_effect = true;
      return;
    }
  }
}

action bind_tensor(const machine_instruction& code) {
  const std::string& name = code.parsed.mnemonic;
  if (name != "tensor_load_to_lds" && name != "tensor_store_from_lds") return {};
  const direction way = name == "tensor_load_to_lds" ? direction::load : direction::store;
  return [way, groups = parse_operands(code.parsed), scope = scope_of(code.parsed)](wave& w) {
    descriptor words;
    for (int group = 0; group < static_cast<int>(groups.size()) && group < 4; ++group) {
      for (int i = group_start(group); i < group_start(group + 1); ++i) {
        words.words[i] = w.read32(groups[group], i - group_start(group));
      }
    }
    issue(w, words, way, scope);
  };
}

}  // namespace tdm::sim
