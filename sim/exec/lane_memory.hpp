// What LDS, global, buffer and scratch instructions share: moving each lane's bytes.
#pragma once

#include "sim/check/access.hpp"
#include "sim/exec/cluster.hpp"

namespace tdm::sim {

/// Takes the old value, the data and a value to compare with, and gives the new value.
using atomic_function = std::uint64_t (*)(std::uint64_t, std::uint64_t, std::uint64_t);

struct memory_operation {
  access_kind kind = access_kind::read;
  unsigned bytes = 4;  ///< For each lane.
  bool sign_extends = false;
  bool one_half = false;  ///< A load that leaves the other half of its register alone.
  bool high_half = false;
  atomic_function atomic = nullptr;
  bool returns = false;
  int scope = 0;
  operand result;
  operand data;
  operand compare;
};

/// Reads a suffix such as "b128", "i8" or "d16_hi_u8". Throws `unsupported` for any other.
void parse_width(std::string_view suffix, memory_operation& op);
/// Reads a name such as "add_u32". Throws `unsupported` for any other.
void parse_atomic(std::string_view name, memory_operation& op);

/// Does the operation for the lanes in `mask`. A null place is out of a buffer's range: it reads
/// zero and is not written. `space` is added to a place's address for the search for polls.
void move_lanes(wave& w, const memory_operation& op, std::uint32_t mask,
                const lanes<unsigned char*>& places, const lanes<std::uint64_t>& addresses,
                std::uint64_t space = 0);

/// The same in LDS, with its bounds, checks and counts. `number` is that on the LDS counter.
void access_lds(wave& w, const memory_operation& op, std::uint32_t mask,
                const lanes<std::uint64_t>& addresses, std::uint32_t number);

}  // namespace tdm::sim
