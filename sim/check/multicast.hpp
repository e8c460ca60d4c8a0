// Pairs each multicast load with the same load in every peer that its mask names.
#pragma once

#include <map>

#include "sim/check/access.hpp"
#include "tdm/descriptor.hpp"

namespace tdm::sim {

class multicast_matcher {
 public:
  void request(const wave& w, const descriptor_fields& fields);
  /// The same for a per-lane load.
  void request(const wave& w, std::uint32_t mask, std::span<const byte_span> spans);
  /// Reports the requests that some peer never made.
  void finish(const cluster& of) const;

 private:
  struct request_site {
    site where;
    descriptor_fields fields;
  };
  void match(const wave& w, std::vector<std::uint64_t> key, const descriptor_fields& fields);
  using by_workgroup = std::map<unsigned, std::deque<request_site>>;

  /// By mask and source. Waves may issue their loads in any order among themselves.
  std::map<std::vector<std::uint64_t>, by_workgroup> open_;
};

}  // namespace tdm::sim
