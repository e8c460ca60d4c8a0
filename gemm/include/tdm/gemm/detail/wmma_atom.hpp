// gfx1250's matrix atoms. The weights are WMMA's first operand, so that a lane ends up with eight
// neighbouring columns of one row of C.
#pragma once

#include "tdm/arch/gfx1250/matrix.hpp"
#include "tdm/gemm/detail/epilogue.hpp"

namespace tdm::gemm::detail {

namespace arch = tdm::detail::arch;

/// A wave's sums, as tiles of 16 x 16.
template <class Tile>
class wmma_sums {
 protected:
  static constexpr int tiles_m = Tile::m / Tile::waves_m / 16;
  static constexpr int tiles_n = Tile::n / Tile::waves_n / 16;
  static constexpr int column_quads = 2 * tiles_n;

 public:
  static constexpr int waves = Tile::waves_m * Tile::waves_n;
  static constexpr int quads = tiles_m * column_quads;

  TDM_DEVICE static quad_place place(unsigned q, unsigned wave, unsigned lane) {
    const unsigned row = 16 * (wave / Tile::waves_n * tiles_m + q / column_quads) + lane % 16;
    const unsigned column = 16 * (wave % Tile::waves_n * tiles_n + q % column_quads / 2) + 8 * (lane / 16) + 4 * (q % 2);
    return {static_cast<int>(row), static_cast<int>(column)};
  }

  template <int Q>
  [[nodiscard]] TDM_DEVICE quad result() const {
    const arch::float8 eight = sums_[Q / column_quads][Q % column_quads / 2];
    constexpr int i = 4 * (Q % 2);
    return {{eight[i], eight[i + 1], eight[i + 2], eight[i + 3]}};
  }

 protected:
  /// This lane's row in the first of the wave's tiles of A, and of B.
  int row_a_ = static_cast<int>(16 * tiles_m * (wave() / Tile::waves_n)) + lane_id() % 16;
  int row_b_ = static_cast<int>(16 * tiles_n * (wave() % Tile::waves_n)) + lane_id() % 16;
  int half_ = lane_id() / 16;
  arch::float8 sums_[tiles_m][tiles_n] = {};

 private:
  TDM_DEVICE static unsigned wave() { return wave_id(); }
};

template <class T, class Tile>
class plain_atom : public wmma_sums<Tile> {
  using base = wmma_sums<Tile>;

 public:
  static constexpr bool scaled = false;

  template <class A, class B>
  TDM_DEVICE void step(const A& a, const B& b) {
    static_for<Tile::k / 32>([&](auto slice) TDM_INLINE {
      arch::int8 weights[base::tiles_n];
      static_for<base::tiles_n>([&](auto j) TDM_INLINE { weights[j] = fragment(b, this->row_b_ + 16 * j, slice); });
      static_for<base::tiles_m>([&](auto i) TDM_INLINE {
        const arch::int8 activations = fragment(a, this->row_a_ + 16 * i, slice);
        static_for<base::tiles_n>([&](auto j) TDM_INLINE {
          this->sums_[i][j] = arch::wmma<T>(weights[j], activations, this->sums_[i][j]);
        });
      });
    });
  }

 private:
  template <class Buffer>
  [[nodiscard]] TDM_DEVICE arch::int8 fragment(const Buffer& tile, int row, int slice) const {
    const int column = 32 * slice + 8 * this->half_;
    return __builtin_shufflevector(tile.template read<arch::int4>(row, column),
                                   tile.template read<arch::int4>(row, column + 16), 0, 1, 2, 3, 4, 5, 6, 7);
  }
};

}  // namespace tdm::gemm::detail
