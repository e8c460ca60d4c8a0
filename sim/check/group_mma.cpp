#include "sim/check/group_mma.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "sim/exec/cluster.hpp"
#include "sim/exec/lane_memory.hpp"

namespace tdm::sim {
namespace {

void warn_of_group(reporter& findings, finding_id id, std::string message, std::vector<site> sites,
                   const char* fix) {
  if (findings.is_new(id.name, sites.front().at, sites.back().at))
    findings.add({id, severity::warning, std::move(message), std::move(sites), fix});
}

/// The compiler moves and spills sums as it likes, and the next product adds to them.
bool only_passes_on(const wave& w, const register_range& source) {
  const std::string& name = w.at->code.text;
  return name.starts_with("v_mov_") || name.find("v_dual_mov_") != std::string::npos ||
         name.starts_with("v_swap_") || name.starts_with("scratch_") ||
         (name.starts_with("flat_") && !w.scratch.empty()) ||
         (w.at->kind == instruction_kind::matrix && source.bank == role::source2);
}

/// A test of whether a vector register is one of those that the current instruction names.
auto within(const wave& w, const register_range& range) {
  const std::size_t first = range.first + w.bank_of(range.bank);
  return [=](std::size_t number) { return range.vector && number - first < range.count; };
}

}  // namespace

void group_mma_checker::noted(wave& w, const kernel_note& note) {
  const std::vector<operand>& values = note.operands;
  if (note.verb == "group-mma" && values.size() == 2)
    begin(w, w.read_lanes(values[0])[0], w.read_lanes(values[1])[0]);
  if (note.verb == "group-sums" && values.size() == 1) hold(w, values[0]);
  if (note.verb == "group-fragment" && values.size() == 1) give_fragment(w, note);
  if (note.verb == "group-wait" && values.size() == 1) wait(w, values[0].integer);
  if (note.verb == "slot-released" && values.size() == 3 && readers_.contains(w.rank))
    release(w, w.read_lanes(values[0])[0], values[1].integer, values[2].integer != 0);
  // A ring's slots begin with the tile of its operand 0.
  if (note.verb == "tiles" && values.size() > 3 && values[1].integer == 0) {
    const std::uint64_t slots = values[2].integer;
    rings_.insert({w.read_lanes(values[0])[std::countr_zero(w.exec())], slots * values[3].integer});
  }
}

void group_mma_checker::begin(const wave& w, std::uint32_t a, std::uint32_t b) {
  const auto describe = [](const product& each) {
    site where = each.where;
    where.what =
        fmt::format("multiplies {} by LDS byte {}",
                    each.a == ~0U ? "a fragment" : fmt::format("LDS byte {}", each.a), each.b);
    return where;
  };
  const product now{w.here("makes the product"), a, b};
  unfinished_[w.rank].push_back({now.where});
  readers_[w.rank].push_back({now, w.group.rank});
  ++products_[w.rank].begun;
  group& own = groups_[{w.group.rank, w.index / group_waves}];
  const std::uint64_t done = std::ranges::min(own.made);
  const std::uint64_t place = own.made[w.index % group_waves]++ - done;
  if (place == own.open.size()) {
    own.open.push_back(now);
  } else if (const product& first = own.open[place]; first.a != a || first.b != b) {
    warn_of_group(findings_, "group-mma-mismatch",
                  fmt::format("the waves of a group give group_mma different tiles as {}, which "
                              "Hopper forbids",
                              first.b != b ? "b" : "a"),
                  {describe(first), describe(now)},
                  "give waves 4g to 4g + 3 the same tiles, or use mma");
  }
  if (std::ranges::min(own.made) > done) own.open.pop_front();
}

void group_mma_checker::hold(const wave& w, const operand& sums) {
  const auto own = unfinished_.find(w.rank);
  for (int i = 0; own != unfinished_.end() && i < sums.registers; ++i)
    own->second.back().registers.push_back(sums.index + i);
}

void group_mma_checker::give_fragment(wave& w, const kernel_note& note) {
  wave_products& own = products_[w.rank];
  const operand& word = note.operands[0];
  const given_fragment now{w.here("makes the product"), own.begun - 1,
                           static_cast<std::size_t>(word.index), w.read_lanes(word)};
  given_fragment& last = own.fragments.try_emplace(&note, now).first->second;
  // A write that leaves the same values is only the compiler's copy of an unchanged fragment.
  if (last.early_write && last.values != now.values) {
    warn_of_group(findings_, "group-mma-unfinished",
                  "a loop makes the next fragment for a group_mma while the last product may "
                  "still be reading it, which Hopper forbids",
                  {last.where, *last.early_write},
                  "call group_wait before the next fragment is made, or let two group_mma calls "
                  "take turns with group_wait<1> after each");
  }
  last = now;
}

void group_mma_checker::wait(const wave& w, std::uint64_t pending) {
  if (wave_products& all = products_[w.rank]; all.begun - all.finished > pending)
    all.finished = all.begun - pending;
  if (const auto reading = readers_.find(w.rank); reading != readers_.end()) {
    while (reading->second.size() > pending) reading->second.pop_front();
  }
  const auto own = unfinished_.find(w.rank);
  if (own == unfinished_.end()) return;
  while (own->second.size() > pending) own->second.pop_front();
  if (own->second.empty()) unfinished_.erase(own);
}

void group_mma_checker::release(const wave& w, std::uint32_t first, std::uint32_t bytes,
                                bool late) {
  std::deque<reader>& own = readers_[w.rank];
  for (auto each = own.begin(); each != own.end();) {
    const bool reads_slot = each->of.a - first < bytes || each->of.b - first < bytes;
    if (late ? each->is_due : reads_slot) {
      warn_of_group(
          findings_, "group-mma-unfinished",
          "a ring's slot is released while a group_mma may still be reading it, which "
          "Hopper forbids",
          {each->of.where, w.here("releases the slot")},
          late ? "wait for each step's product in the next step, and for the last in finish"
               : "call group_wait before the step ends, or use run_async");
      each = own.erase(each);
    } else {
      each->is_due = each->is_due || reads_slot;
      ++each;
    }
  }
}

void group_mma_checker::accessing(wave& w, const lane_access& access) {
  if (access.space != memory_space::lds || access.op.kind == access_kind::read) return;
  for (const byte_span& bytes : lane_spans(access.mask, access.addresses, access.op.bytes))
    overwrite(w, bytes);
}

void group_mma_checker::issuing(const wave& w, const pending_transfer& transfer) {
  if (transfer.way != direction::load) return;
  for (const copy_run& run : transfer.runs) overwrite(w, {run.lds, run.bytes});
}

void group_mma_checker::overwrite(const wave& w, const byte_span& bytes) {
  const auto starts_in_bytes = [&](std::uint32_t tile) {
    const auto holds_it = [&](const byte_span& span) { return span.overlaps({tile, 1}); };
    return holds_it(bytes) && std::ranges::none_of(rings_, holds_it);
  };
  // Otherwise a long loop that waits only at its end would take quadratic time.
  constexpr std::size_t latest_products = 16;
  for (const auto& [rank, unfinished] : readers_) {
    for (std::size_t age = 0; age < std::min(unfinished.size(), latest_products); ++age) {
      const reader& each = unfinished[unfinished.size() - 1 - age];
      // Each wave reads 16 rows of `a`, so only the first of a group reads its first byte.
      const bool reads_a = each.of.where.wave % group_waves == 0 && starts_in_bytes(each.of.a);
      if (each.workgroup != w.group.rank || !(reads_a || starts_in_bytes(each.of.b))) continue;
      warn_of_group(findings_, "group-mma-unfinished",
                    "a tile is written while a group_mma may still be reading it, which Hopper "
                    "forbids",
                    {each.of.where, w.here("writes the tile")},
                    "each wave of the group calls group_wait, and then passes a barrier, before "
                    "the write");
    }
  }
}

void group_mma_checker::after(wave& w) {
  watch_sums(w);
  watch_fragments(w);
}

void group_mma_checker::watch_fragments(const wave& w) {
  const auto own = products_.find(w.rank);
  if (own == products_.end()) return;
  for (auto& [note, fragment] : own->second.fragments) {
    for (const register_range& range : w.at->writes) {
      if (!within(w, range)(fragment.register_number)) continue;
      fragment.early_write.reset();
      if (fragment.product >= own->second.finished)
        fragment.early_write = w.here("makes the next fragment");
    }
  }
}

void group_mma_checker::watch_sums(wave& w) {
  const auto own = unfinished_.find(w.rank);
  if (own == unfinished_.end()) return;
  for (unfinished_product& product : own->second) {
    for (const register_range& range : w.at->reads) {
      if (std::ranges::none_of(product.registers, within(w, range)) || only_passes_on(w, range))
        continue;
      warn_of_group(findings_, "group-mma-unfinished",
                    "the sums of a group_mma are used before group_wait, which Hopper forbids",
                    {product.where, w.here("uses its sums")}, "call group_wait(sums) first");
      product.registers.clear();
    }
    for (const register_range& range : w.at->writes)
      std::erase_if(product.registers, within(w, range));
  }
  // Products whose sums a later one has taken over need not be searched again.
  while (own->second.size() > 1 && own->second.front().registers.empty()) own->second.pop_front();
}

void group_mma_checker::finished() {
  for (const auto& [place, each] : groups_) {
    if (each.open.empty()) continue;
    warn_of_group(findings_, "group-mma-mismatch",
                  fmt::format("waves {} to {} call group_mma {} times; Hopper needs all four for "
                              "each product",
                              group_waves * place.second, group_waves * place.second + 3,
                              fmt::join(each.made, ", ")),
                  {each.open.front().where}, "call it in whole groups of four waves, or use mma");
  }
  for (const auto& [rank, products] : unfinished_) {
    warn_of_group(findings_, "group-mma-unfinished",
                  "a wave ends without a group_wait for its last group_mma, which Hopper forbids",
                  {products.back().where}, "call group_wait(sums) before the sums are used");
  }
}

}  // namespace tdm::sim
