#include "sim/estimate/recording.hpp"

#include <algorithm>

#include "sim/exec/cluster.hpp"

namespace tdm::sim {
namespace {

constexpr std::uint64_t line_bytes = 128;
constexpr std::uint64_t sector_bytes = 32;
/// The vector cache has 64 KiB. Here each wave has one to itself, with a fixed place for each line.
constexpr std::uint64_t cache_lines = 512;
constexpr std::uint64_t request_bytes = 256;
constexpr std::uint64_t most_step_bytes = (1 << 26) - 1;

}  // namespace

recorder::recorder(const cluster& of) : states_(of.groups.size() * of.shape.waves()) {
  made_.cluster_index = of.index;
  made_.waves.resize(states_.size());
}

void recorder::count(const wave& w, counter stream) {
  states_[w.rank].current.counters |= 1U << static_cast<int>(stream);
}

void recorder::access_lds(const wave& w, std::uint64_t address, unsigned cycles) {
  step& current = states_[w.rank].current;
  current.segment = address >> 16;
  current.cycles += cycles;
}

void recorder::access_global(const wave& w, std::uint32_t mask,
                             const lanes<std::uint64_t>& addresses, unsigned bytes, reach how) {
  const std::uint64_t unit = how == reach::store ? sector_bytes : line_bytes;
  std::vector<std::uint64_t> lines;
  for_each_lane(mask, [&](int lane) {
    lines.push_back(addresses[lane] / unit);
    lines.push_back((addresses[lane] + bytes - 1) / unit);
  });
  std::ranges::sort(lines);
  lines.erase(std::unique(lines.begin(), lines.end()), lines.end());
  wave_state& own = states_[w.rank];
  own.cached_lines.resize(cache_lines);
  // Allocations lie at other addresses in each run, and the estimate must not follow them.
  const std::uint64_t origin = lines.empty() ? 0 : w.recent_allocation->address() / line_bytes;
  for (const std::uint64_t line : lines) {
    const std::uint64_t place =
        ((line - origin + w.recent_allocation->size()) * 0x9e3779b97f4a7c15 >> 32) % cache_lines;
    if (how != reach::cached_load || std::exchange(own.cached_lines[place], line) != line)
      own.current.memory_bytes += unit;
  }
}

void recorder::round_trip(const wave& w) { states_[w.rank].current.memory_bytes = line_bytes; }

void recorder::transfer(const wave& w, std::span<const copy_run> runs, unsigned receivers) {
  std::uint64_t lines = 0;
  std::uint64_t requests = 0;
  std::uint64_t latest_line = 0;
  for (const copy_run& run : runs) {
    requests += (run.bytes + request_bytes - 1) / request_bytes;
    if (run.global == nullptr) continue;
    const auto address = reinterpret_cast<std::uintptr_t>(run.global);
    const std::uint64_t first = address / line_bytes;
    const std::uint64_t last = (address + run.bytes - 1) / line_bytes;
    lines += last - first + (std::exchange(latest_line, last) == first ? 0 : 1);
  }
  step& current = states_[w.rank].current;
  current.memory_bytes = std::min(lines * line_bytes, most_step_bytes);
  // More requests than this do not merge.
  current.receivers = receivers <= limits::max_multicast_peers ? std::max(receivers, 1U) : 1;
  current.cycles = std::min<std::uint64_t>(requests, UINT16_MAX);
}

std::uint32_t recorder::filling_gate(const void* barrier) {
  std::optional<std::uint32_t>& gate = barriers_[barrier].filling;
  if (!gate) {
    gate = made_.gate_arrivals.size();
    made_.gate_arrivals.push_back(0);
  }
  return *gate;
}

void recorder::arrive(const wave& w, const void* barrier, std::size_t by_step) {
  if (!made_.complete) return;
  const std::uint32_t gate = filling_gate(barrier);
  ++made_.gate_arrivals[gate];
  made_.waves[w.rank].arrivals.push_back({static_cast<std::uint32_t>(by_step), gate});
}

std::uint32_t recorder::end_phase(const void* barrier) {
  const std::uint32_t gate = filling_gate(barrier);
  barriers_[barrier] = {{}, gate};
  return gate;
}

void recorder::wait(const wave& w, std::uint32_t gate) {
  if (made_.complete)
    made_.waves[w.rank].waits.push_back({static_cast<std::uint32_t>(position(w)), gate});
}

void recorder::read_barrier(const wave& w, const void* cell) {
  constexpr std::size_t longest_round = 32;
  wave_state& own = states_[w.rank];
  if (std::exchange(own.polled, cell) != cell || position(w) > own.last_poll + longest_round)
    own.first_poll = position(w);
  if (const auto found = barriers_.find(cell); found != barriers_.end()) {
    forget_since(w, own.first_poll);
    if (found->second.opened) wait(w, *found->second.opened);
  }
  own.last_poll = position(w);
}

std::size_t recorder::position(const wave& w) const { return made_.waves[w.rank].steps.size(); }

void recorder::end_step(const wave& w) {
  step done = std::exchange(states_[w.rank].current, {});
  const instruction_kind kind = w.at->kind;
  if (kind == instruction_kind::matrix || kind == instruction_kind::barrier ||
      (done.counters != 0 && !w.at->traits.reads_lds_word))
    states_[w.rank].polled = nullptr;
  made_.complete = made_.complete && ++made_.steps <= max_steps;
  if (!made_.complete) return;
  done.at = w.at;
  done.banks = w.mode().bits >> wave_mode::banks_shift;
  made_.waves[w.rank].steps.push_back(done);
}

void recorder::forget_since(const wave& w, std::size_t position) {
  wave_recording& own = made_.waves[w.rank];
  if (position >= own.steps.size()) return;
  made_.steps -= own.steps.size() - position;
  own.steps.resize(position);
  while (!own.waits.empty() && own.waits.back().step >= position) own.waits.pop_back();
}

recording recorder::take() {
  for (wave_recording& each : made_.waves) {
    // A transfer's arrival is noted as it lands, which may be long after it was issued.
    std::ranges::stable_sort(each.arrivals, {}, &gate_use::step);
    for (const step& done : each.steps)
      made_.memory_bytes += static_cast<double>(done.memory_bytes) / done.receivers;
  }
  return std::move(made_);
}

}  // namespace tdm::sim
