// Hopper's matrix atom. Each group of four waves takes 64 rows of one operand and all rows of the
// other. For a short M the 64 rows are the weights', so that none of them is wasted.
#pragma once

#include "tdm/arch/hopper/matrix.hpp"
#include "tdm/gemm/detail/epilogue.hpp"

namespace tdm::gemm::detail {

template <class T, class Tile>
class plain_atom {
  static constexpr bool weights_first = Tile::waves_m == 1;
  static constexpr int width = weights_first ? Tile::m : Tile::n;
  static constexpr int column_quads = width / 16;

 public:
  static constexpr bool scaled = false;
  static constexpr int waves = Tile::waves_m * Tile::waves_n;
  static constexpr int quads = width / 8;
  static_assert(16 * waves == (weights_first ? Tile::n : Tile::m) && Tile::k % 64 == 0);

  template <class A, class B>
  TDM_DEVICE void step(const A& a, const B& b) {
    if constexpr (weights_first) {
      multiply(b, a);
    } else {
      multiply(a, b);
    }
  }

  TDM_DEVICE void flush() {}

  TDM_DEVICE static quad_place place(unsigned q, unsigned wave, unsigned lane) {
    if constexpr (weights_first) {
      return {static_cast<int>(8 * q + 2 * (lane % 4) + lane / 4 % 2),
              static_cast<int>(16 * wave + 8 * (lane / 8 % 2) + 4 * (lane / 16))};
    } else {
      return {static_cast<int>(16 * wave + 8 * (q / column_quads) + lane / 4),
              static_cast<int>(16 * (q % column_quads) + 8 * (lane % 2) + 4 * (lane / 2 % 2))};
    }
  }

  /// wgmma leaves a lane with pairs. Lanes trade them here, so all of the wave must call this.
  template <int Q>
  [[nodiscard]] TDM_DEVICE quad result() const {
    if constexpr (weights_first) {
      quad q{{sums_[4 * Q], sums_[4 * Q + 1], sums_[4 * Q + 2], sums_[4 * Q + 3]}};
      trade(q.at[0], q.at[1], 4);
      trade(q.at[2], q.at[3], 4);
      trade(q.at[0], q.at[2], 8);
      trade(q.at[1], q.at[3], 8);
      return q;
    } else {
      constexpr int i = 8 * (Q % column_quads) + 2 * (Q / column_quads);
      quad q{{sums_[i], sums_[i + 1], sums_[i + 4], sums_[i + 5]}};
      trade(q.at[0], q.at[2], 1);
      trade(q.at[1], q.at[3], 1);
      return q;
    }
  }

 private:
  /// Transposes a 2 x 2 block that lies across two lanes.
  TDM_DEVICE static void trade(float& first, float& second, int mask) {
    const bool upper = (lane_id() & mask) != 0;
    const float received = shuffle_xor(upper ? first : second, mask);
    first = upper ? received : first;
    second = upper ? second : received;
  }

  template <class First, class Second>
  TDM_DEVICE void multiply(const First& first, const Second& second) {
    namespace arch = tdm::detail::arch;
    const std::uint64_t tall = arch::matrix_descriptor(arch::lds_offset(&first) + group_offset_);
    const std::uint64_t wide = arch::matrix_descriptor(arch::lds_offset(&second));
    arch::hold(sums_);
    arch::wgmma_begin();
    TDM_UNROLL
    for (int byte = 0; byte < 2 * Tile::k; byte += 32) {
      arch::wgmma<T>(sums_, tall + First::layout::unswizzled(0, byte) / 16, wide + Second::layout::unswizzled(0, byte) / 16);
    }
    arch::wgmma_finish();
    arch::hold(sums_);
  }

  int group_offset_ = waves == 4 ? 0 : wave_id() / 4 * 64 * 128;
  float sums_[width / 2] = {};
};

}  // namespace tdm::gemm::detail
