// How the workgroups of a cluster pass sums to each other: through global memory, since none can
// reach another's LDS.
#pragma once

#include "tdm/device.hpp"
#include "tdm/integer.hpp"
#include "tdm/math/quad.hpp"
#include "tdm/meta.hpp"

namespace tdm::detail::inline for_gfx1250 {

/// Each lane of `Waves` waves has `Quads` quads. math/cluster_sum.hpp describes the calls.
template <int Quads, int Waves>
class cluster_exchange {
  static constexpr int units = Quads * Waves;

 public:
  struct storage {};
  static constexpr std::size_t borrowed_bytes = 0;
  static constexpr std::size_t workspace_bytes = std::size_t{units} * wave_size * sizeof(quad);
  /// From one workgroup's part of a unit to the next one's.
  static constexpr int part_pitch = units * wave_size;

  TDM_DEVICE cluster_exchange(storage& /*lds*/, void* /*borrowed*/) {}
  TDM_DEVICE void announce() {}
  TDM_DEVICE void begin(int /*rank*/, const integer::fast_divisor& /*size*/) {}

  template <class Sums>
  TDM_DEVICE void send(const Sums& sums, bool has_sums, int rank, int /*size*/, void* workspace) {
    parts_ = static_cast<quad*>(workspace) + lane_id();
    if (has_sums) {
      quad* const own = parts_ + (rank * units + wave_id()) * wave_size;
      static_for<Quads>([&](int q) TDM_INLINE { own[q * Waves * wave_size] = sums.raw_quad(q); });
    }
    sync_cluster();
  }

  [[nodiscard]] TDM_DEVICE int wave() const { return wave_id(); }
  /// Workgroup 0's part of a unit that this workgroup adds up.
  TDM_DEVICE const quad* first_part(int unit, int /*rank*/) { return parts_ + unit * wave_size; }

 private:
  quad* parts_ = nullptr;
};

}  // namespace tdm::detail::inline for_gfx1250
