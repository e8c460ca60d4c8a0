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
    const unsigned column = 16 * (wave % Tile::waves_n * tiles_n + q % column_quads / 2) +
                            8 * (lane / 16) + 4 * (q % 2);
    return {static_cast<int>(row), static_cast<int>(column)};
  }

  template <int Q>
  [[nodiscard]] TDM_DEVICE quad result() const {
    const arch::float8 eight = sums_[Q / column_quads][Q % column_quads / 2];
    constexpr int i = 4 * (Q % 2);
    return {{eight[i], eight[i + 1], eight[i + 2], eight[i + 3]}};
  }

  TDM_DEVICE static quad arranged(const quad& q) { return q; }

 protected:
  /// This lane's row in the first of the wave's tiles of A, and of B.
  int row_a_ = static_cast<int>(16 * tiles_m * (wave() / Tile::waves_n)) + lane_id() % 16;
  int row_b_ = static_cast<int>(16 * tiles_n * (wave() % Tile::waves_n)) + lane_id() % 16;
  int half_ = lane_id() / 16;
  arch::float8 sums_[tiles_m][tiles_n] = {};

 private:
  TDM_DEVICE static unsigned wave() { return wave_id(); }
};

/// Works half a step behind its reads: while one half's fragments come from LDS, the matrix unit
/// multiplies the half before. A step's second half is multiplied in the next step, or by `flush`.
template <class T, class Tile>
class plain_atom : public wmma_sums<Tile> {
  using base = wmma_sums<Tile>;
  static constexpr int slices = Tile::k / 64;  ///< Of 32 elements of K, in half a step.
  static constexpr int in_slice = base::tiles_n + base::tiles_m;
  static constexpr int products = base::tiles_m * base::tiles_n;
  /// Reads and products alternate in this many runs. Past 256 VGPRs, each change costs a switch of
  /// register bank.
  static constexpr int runs = slices * products >= 32 ? 2 : 1;

  /// For each slice, the weights' fragments and then the activations'.
  struct fragments {
    arch::int8 at[slices * in_slice];
  };

 public:
  static constexpr bool scaled = false;

  template <class A, class B>
  TDM_DEVICE void step(const A& a, const B& b) {
    fragments first;
    overlap<0>(a, b, first, behind_);
    arch::await(first.at[slices * in_slice - 1]);
    overlap<1>(a, b, behind_, first);
  }

  TDM_DEVICE void flush() {
    static_for<slices * products>([&](auto n) TDM_INLINE { multiply<n>(behind_); });
  }

 private:
  template <int Half, class A, class B>
  TDM_DEVICE void overlap(const A& a, const B& b, fragments& coming, const fragments& ready) {
    constexpr int reads = slices * in_slice / runs;
    constexpr int multiplies = slices * products / runs;
    static_for<runs>([&](auto run) TDM_INLINE {
      static_for<reads>([&](auto i) TDM_INLINE {
        constexpr int n = run * reads + i;
        constexpr int tile = n % in_slice;
        constexpr int slice = Half * slices + n / in_slice;
        coming.at[n] = tile < base::tiles_n
                           ? read(b, this->row_b_, 16 * tile, slice)
                           : read(a, this->row_a_, 16 * (tile - base::tiles_n), slice);
        if (n + 2 == slices * in_slice) arch::schedule_barrier();
      });
      arch::schedule_barrier();
      static_for<multiplies>([&](auto i) TDM_INLINE { multiply<run * multiplies + i>(ready); });
      arch::schedule_barrier();
    });
  }

  template <int N>
  TDM_DEVICE void multiply(const fragments& from) {
    constexpr int first = N / products * in_slice;
    constexpr int i = N % products / base::tiles_n;
    constexpr int j = N % base::tiles_n;
    this->sums_[i][j] =
        arch::wmma<T>(from.at[first + j], from.at[first + base::tiles_n + i], this->sums_[i][j]);
  }

  /// All of a lane's reads of a tile are constant offsets from one address register.
  template <class Buffer>
  [[nodiscard]] TDM_DEVICE arch::int8 read(const Buffer& tile, int first_row, int rows_on,
                                           int slice) const {
    static_assert(Buffer::layout::pad_interval == 2 * Tile::k);
    const auto* const at = reinterpret_cast<const arch::int4*>(
        tile.data() + arch::opaque(Buffer::offset(first_row, 8 * this->half_)) +
        Buffer::offset(rows_on, 32 * slice));
    return __builtin_shufflevector(at[0], at[2], 0, 1, 2, 3, 4, 5, 6, 7);
  }

  fragments behind_{};  ///< Zeros before the first step.
};

}  // namespace tdm::gemm::detail
