#include "sim/exec/write_journal.hpp"

#include <algorithm>

namespace tdm::sim {

void write_journal::save(const address_space& memory, std::uint64_t address, std::uint64_t bytes) {
  constexpr std::uint64_t block_bytes = 4096;
  if (address >= recent_begin_ && address + bytes <= recent_end_) return;
  const allocation& owner = *memory.find(address, bytes);
  const std::uint64_t offset = address - owner.address();
  for (std::uint64_t at = offset / block_bytes * block_bytes; at < offset + bytes;
       at += block_bytes) {
    const std::uint64_t size = std::min(block_bytes, owner.size() - at);
    const auto [place, fresh] = blocks_.try_emplace(owner.data() + at);
    if (fresh) place->second.before.assign(place->first, place->first + size);
    recent_begin_ = owner.address() + at;
    recent_end_ = recent_begin_ + size;
  }
}

void write_journal::keep_outcome() {
  for (auto& [place, saved] : blocks_) saved.after.assign(place, place + saved.before.size());
}

void write_journal::undo() const {
  for (const auto& [place, saved] : blocks_) std::ranges::copy(saved.before, place);
}

void write_journal::redo() const {
  for (const auto& [place, saved] : blocks_) std::ranges::copy(saved.outcome(), place);
}

std::optional<std::uint64_t> write_journal::first_difference() const {
  for (const auto& [place, saved] : blocks_) {
    const auto& wanted = saved.outcome();
    const auto [kept, now] = std::mismatch(wanted.begin(), wanted.end(), place);
    if (kept != wanted.end()) return reinterpret_cast<std::uintptr_t>(now);
  }
  return {};
}

}  // namespace tdm::sim
