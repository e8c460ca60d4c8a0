// Says where an LDS address lies in the user's terms: operand, slot, row and column.
#pragma once

#include <string>

#include "sim/check/access.hpp"

namespace tdm::sim {

/// One operand of a ring, as its kernel has described it. All but the counts are in bytes.
struct ring_tiles {
  std::int64_t first, operand, slots, slot_pitch, rows, columns, element, pad_interval, pad_amount;

  bool operator==(const ring_tiles&) const = default;
};

class lds_names {
 public:
  /// Where rings share LDS, the one that was made last names it.
  void add(const ring_tiles& tiles);
  [[nodiscard]] std::string describe(const byte_span& bytes) const;

 private:
  std::vector<ring_tiles> all_;
};

}  // namespace tdm::sim
