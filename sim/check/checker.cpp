// Counters, caches and transfers. LDS, global memory and barriers have files of their own.
#include "sim/check/checker.hpp"

#include <fmt/format.h>

#include "tdm/validate.hpp"

namespace tdm::sim {

checker::checker(cluster& of)
    : cluster_(of),
      global_(*of.owner.checker),
      kernel_(*of.shape.code->function_at(of.shape.kernel->entry)),
      waves_(std::size_t{volume(of.shape.cluster)} * of.shape.waves()) {
  for (unsigned rank = 0; rank < volume(of.shape.cluster); ++rank)
    groups_.emplace_back(of.shape.lds_bytes);
}

std::span<const byte_span> checker::spans_of(std::uint32_t mask,
                                             const lanes<std::uint64_t>& addresses,
                                             unsigned bytes) {
  spans_.clear();
  for_each_lane(mask, [&](int lane) { append(spans_, addresses[lane], bytes); });
  return spans_;
}

access checker::make_access(const wave& w, const access_type& type) const {
  return {type, &cluster_.shape, w.at, cluster_.index, w.rank, w.barriers_passed};
}

void checker::report(const hazard& what, const access& earlier, const access& later,
                     const std::string& bytes) const {
  cluster_.owner.findings->add(
      {what.id, what.level, what.message, {earlier.where(bytes), later.where(bytes)}, what.fix});
}

void checker::waited(const wave& w, counter stream, std::uint32_t through, unsigned pending) {
  wave_state& state = waves_[w.rank];
  if (state.known.finished.raise(w.rank, stream, through)) state.learn();
  // The deepest wait only keeps the number of transfers down.
  if (stream == counter::tensor && pending < limits::max_outstanding_transfers - 1) {
    state.issued_at_last_wait = w.issued[static_cast<int>(stream)];
  }
  while (stream == counter::store && !state.write_backs.empty() &&
         state.write_backs.front().first <= through) {
    state.learn().released.join(state.write_backs.front().second);
    state.write_backs.pop_front();
  }
}

void checker::write_back(const wave& w, int scope) {
  if (scope < 2) return;
  wave_state& state = waves_[w.rank];
  // It covers the wave's own earlier stores, and whatever it knows to have finished.
  const std::uint32_t stores = w.issued[static_cast<int>(counter::store)];
  state.write_backs.emplace_back(stores, state.known.finished);
  state.write_backs.back().second.raise(w.rank, counter::store, stores);
}

void checker::invalidate(const wave& w, int scope) {
  knowledge& known = waves_[w.rank].known;
  if (scope >= 1) known.acquired = known.finished;
  if (scope >= 2) known.acquired_signals = known.signals;
}

void checker::check_descriptor(const wave& w, const descriptor& words, direction way) {
  const validation result =
      validate(words, {.way = way,
                       .cluster_size = static_cast<int>(volume(cluster_.shape.cluster)),
                       .cluster_rank = static_cast<int>(w.group.rank),
                       .lds_bytes = w.group.lds.size()});
  for (const tdm::finding& found : result.findings) {
    w.report(std::string(found.broken->id), found.broken->level, describe(found),
             std::string(found.broken->fix));
  }
  if (w.transfers.size() >= limits::max_outstanding_transfers) {
    w.report(
        "outstanding-transfers", severity::warning,
        fmt::format("a wave has more than {} transfers outstanding, which recent LLVM prevents",
                    limits::max_outstanding_transfers),
        "put s_wait_tensorcnt 10 before each transfer");
  }
}

void checker::issue_transfer(const wave& w, const descriptor_fields& fields, direction way,
                             int scope, std::span<const byte_span> local,
                             std::span<const byte_span> far) {
  if (!fields.valid) return;
  const bool loads = way == direction::load;
  const std::uint32_t number = w.issued[static_cast<int>(counter::tensor)];
  record_lds(
      w, make_access(w, {loads ? access_kind::write : access_kind::read, counter::tensor, number}),
      local);
  if (!far.empty())
    access_global(w,
                  {loads ? access_kind::read : access_kind::write, counter::tensor, number, scope},
                  far, 0);
  if (fields.barrier_addr) {
    const byte_span cell{*fields.barrier_addr, 8};
    record_lds(w, make_access(w, {access_kind::arrival, counter::tensor, number}), {&cell, 1});
    waves_[w.rank].arriving.push_back(waves_[w.rank].known);
  }
  if (loads && fields.workgroup_mask != 0) multicasts_.request(w, fields);
}

void checker::finish() { multicasts_.finish(cluster_); }

}  // namespace tdm::sim
