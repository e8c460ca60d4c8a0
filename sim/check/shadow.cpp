#include "sim/check/shadow.hpp"

#include <algorithm>

namespace tdm::sim {

shadow::id shadow::make_record() {
  if (free_records_.empty()) {
    free_records_.push_back(records_.size());
    records_.emplace_back();
  }
  const id fresh = free_records_.back();
  free_records_.pop_back();
  record& made = records_[fresh];
  made.past.since.clear();
  // Lanes of one instruction may overlap. They meet this record, and leave it as it is.
  made.stamp = stamp_;
  made.successor = fresh;
  return fresh;
}

shadow::split_granule& shadow::split(id& cell) {
  if (cell < split_bit) {
    if (free_splits_.empty()) {
      free_splits_.push_back(splits_.size());
      splits_.emplace_back();
    }
    splits_[free_splits_.back()].fill(cell);
    cell = split_bit | free_splits_.back();
    free_splits_.pop_back();
  }
  return splits_[cell - split_bit];
}

void shadow::merge(id& cell) {
  const split_granule& bytes = splits_[cell - split_bit];
  if (!std::ranges::all_of(bytes, [&](id each) { return each == bytes[0]; })) return;
  free_splits_.push_back(cell - split_bit);
  cell = bytes[0];
}

void shadow::collect() {
  for (const id old : replaced_) {
    if (old != 0 && records_[old].bytes == 0) free_records_.push_back(old);
  }
  replaced_.clear();
}

std::uint64_t shadow::extent_of(id of, std::uint64_t at, std::uint64_t end) {
  std::uint64_t next = at;
  while (next < end) {
    const id cell = granule(next);
    if ((cell < split_bit ? cell : splits_[cell - split_bit][next % granule_bytes]) != of) break;
    next = cell < split_bit ? next / granule_bytes * granule_bytes + granule_bytes : next + 1;
  }
  return std::min(next, end) - at;
}

}  // namespace tdm::sim
