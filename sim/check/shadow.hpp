// Remembers, for every byte of a memory, its last write and the accesses since.
//
// Bytes with the same history share one record, and an instruction works out what becomes of each
// record only once. So a byte costs a comparison, and 16 aligned bytes cost no more than one.
#pragma once

#include <deque>

#include "sim/check/access.hpp"

namespace tdm::sim {

struct history {
  access write;
  std::vector<access> since;
  /// In LDS: the write before the last, and the waves of the workgroup that had read it.
  access replaced;
  std::uint32_t read_replaced = 0;
};

class shadow {
 public:
  explicit shadow(std::uint64_t bytes) : pages_(bytes / page_bytes + 1), records_(1) {}

  /// Calls `step(old, fresh, overlap)` once for each history under the spans, whose addresses count
  /// from `base`. `overlap` is the first span of bytes with that history.
  template <class Step>
  void update(std::span<const byte_span> spans, std::uint64_t base, Step step) {
    ++stamp_;
    const auto successor = [&](id old, std::uint64_t at, std::uint64_t end) {
      if (records_[old].stamp != stamp_) {
        const id fresh = make_record();
        step(records_[old].past, records_[fresh].past, byte_span{at, extent_of(old, at, end)});
        records_[old].stamp = stamp_;
        records_[old].successor = fresh;
        replaced_.push_back(old);
      }
      return records_[old].successor;
    };
    id from = split_bit;
    id to = 0;
    std::int64_t moved = 0;
    const auto change = [&](id& cell, std::uint64_t at, std::uint64_t end, int bytes) {
      if (cell != from) {
        transfer(from, to, std::exchange(moved, 0));
        from = cell;
        to = successor(from, at, end);
      }
      cell = to;
      moved += bytes;
    };
    for (const byte_span& span : spans) {
      const std::uint64_t end = span.begin - base + span.bytes;
      // The lanes of a fragment load each read one granule of the same tile.
      if (span.bytes == granule_bytes && end % granule_bytes == 0) {
        if (id& cell = granule(end - 1); cell == from && cell < split_bit) {
          cell = to;
          moved += granule_bytes;
          continue;
        }
      }
      for (std::uint64_t at = span.begin - base; at < end;) {
        id& cell = granule(at);
        const std::uint64_t stop =
            std::min(end, at / granule_bytes * granule_bytes + granule_bytes);
        if (stop - at == granule_bytes && cell < split_bit) {
          change(cell, at, end, granule_bytes);
          // The whole granules that follow on this page mostly have the same history.
          const std::uint64_t limit = std::min(end, (at / page_bytes + 1) * page_bytes);
          at = stop;
          for (id* next = &cell + 1; at + granule_bytes <= limit && *next == from; ++next) {
            *next = to;
            at += granule_bytes;
          }
          moved += static_cast<std::int64_t>(at - stop);
          continue;
        }
        for (auto& bytes = split(cell); at < stop; ++at)
          change(bytes[at % granule_bytes], at, end, 1);
        merge(cell);
      }
    }
    transfer(from, to, moved);
    collect();
  }

  /// Calls `look(history)` for the histories under a span, and changes nothing.
  template <class Look>
  void visit(const byte_span& span, Look look) {
    for (std::uint64_t at = span.begin, end = at + span.bytes; at < end;) {
      if (!pages_[at / page_bytes]) {
        at += page_bytes - at % page_bytes;
        continue;
      }
      const id cell = granule(at);
      const id record = cell < split_bit ? cell : splits_[cell - split_bit][at % granule_bytes];
      look(records_[record].past);
      at += extent_of(record, at, end);
    }
  }

 private:
  using id = std::uint32_t;
  static constexpr int granule_bytes = 16;
  static constexpr std::uint64_t page_bytes = 16384;
  /// Marks a granule whose bytes differ. The rest of its number is a place in `splits_`.
  static constexpr id split_bit = id{1} << 31;
  using page = std::array<id, page_bytes / granule_bytes>;
  using split_granule = std::array<id, granule_bytes>;

  /// Number 0 is the history of a byte that nothing has touched.
  struct record {
    history past;
    std::int64_t bytes = 0;
    std::uint64_t stamp = 0;
    id successor = 0;
  };

  id& granule(std::uint64_t at) {
    std::unique_ptr<page>& owner = pages_[at / page_bytes];
    if (!owner) owner = std::make_unique<page>();
    return (*owner)[at % page_bytes / granule_bytes];
  }

  void transfer(id from, id to, std::int64_t bytes) {
    if (bytes == 0) return;
    records_[from].bytes -= bytes;
    records_[to].bytes += bytes;
  }

  id make_record();
  split_granule& split(id& cell);
  void merge(id& cell);
  void collect();
  std::uint64_t extent_of(id of, std::uint64_t at, std::uint64_t end);

  std::vector<std::unique_ptr<page>> pages_;
  std::deque<record> records_;
  std::vector<split_granule> splits_;
  std::vector<id> free_records_;
  std::vector<id> free_splits_;
  std::vector<id> replaced_;
  std::uint64_t stamp_ = 0;
};

}  // namespace tdm::sim
