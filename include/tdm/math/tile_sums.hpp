// The accumulator of a workgroup's whole tile, and how it comes out in rows.
#pragma once

#include "tdm/math/fragment.hpp"
#include "tdm/math/quad.hpp"

#if TDM_GPU_COMPILER
namespace tdm::inline TDM_TARGET {

/// `Rows` by `Columns` f32 sums, at first zero, in the first `WavesM * WavesN` waves of a
/// workgroup. Wave w has part (`w / WavesN`, `w % WavesN`), in the fragment `part`.
///
/// To be reduced and stored, the sums leave in quads. `raw_quad` gives four as they lie in the
/// registers, which is good enough for adding them up. `gather_columns` then makes them the four
/// neighbouring columns at `place`.
///
/// With `Swapped`, `part` holds the transpose; that suits wgmma where M is short or B is quantised.
template <int Rows, int Columns, int WavesM, int WavesN, bool Swapped = false>
struct tile_sums {
  static_assert(Rows % (16 * WavesM) == 0 && Columns % (16 * WavesN) == 0,
                "tdm::tile_sums: each wave's part must be a multiple of 16 by 16; use fewer waves");

  static constexpr int rows = Rows;
  static constexpr int columns = Columns;
  static constexpr int waves = WavesM * WavesN;
  static constexpr bool is_swapped = Swapped;
  static constexpr int wave_rows = Rows / WavesM;
  static constexpr int wave_columns = Columns / WavesN;
  /// How many each lane has. It is always even.
  static constexpr int quads = wave_rows * wave_columns / (4 * wave_size);
  /// Quad 2n or 2n + 1 of this lane lies beside the same quad of lane `l ^ neighbour`. If this is
  /// 0, those two quads lie beside each other.
  static constexpr int neighbour = arch::detail::native_run(32) >= 4 ? 0 : Swapped ? 16 : 2;

  /// Which part a wave has, along M and along N.
  TDM_DEVICE static unsigned part_row(unsigned wave = wave_id()) {
    return WavesM == 1 ? 0 : wave / WavesN;
  }
  TDM_DEVICE static unsigned part_column(unsigned wave = wave_id()) {
    return WavesM == 1 && WavesN > 1 ? wave : wave % WavesN;
  }

  /// Quad `q` of this lane. `q` must be a constant once loops are unrolled.
  [[nodiscard]] TDM_DEVICE quad raw_quad(int q) const {
    if constexpr (Swapped) {
      return {
          {part.get(0, 2 * q), part.get(0, 2 * q + 1), part.get(1, 2 * q), part.get(1, 2 * q + 1)}};
    } else {
      const int i = q / quads_in_row;
      const int j = 4 * (q % quads_in_row);
      return {{part.get(i, j), part.get(i, j + 1), part.get(i, j + 2), part.get(i, j + 3)}};
    }
  }

  /// Where this lane's quad `q` of a wave lies in the tile, after `gather_columns`.
  TDM_DEVICE static quad_place place(unsigned q, unsigned wave, unsigned lane = lane_id()) {
    const unsigned along = q % quads_in_row;
    unsigned row =
        q / quads_in_row * arch::row_lanes + lane / arch::detail::row_lane_stride % arch::row_lanes;
    unsigned column = 16 * (along / 2) + 8 * (lane / 16) + 4 * (along % 2);
    if constexpr (Swapped) {
      row = 8 * q + 2 * (lane % 4) + lane / 4 % 2;
      column = 8 * (lane / 8 % 2) + 4 * (lane / 16);
    } else if constexpr (neighbour != 0) {
      column = 16 * along + 8 * (lane % 2) + 4 * (lane / 2 % 2);
    }
    return {static_cast<int>(part_row(wave) * wave_rows + row),
            static_cast<int>(part_column(wave) * wave_columns + column)};
  }

  /// Lanes may exchange values here, so all of the wave must call it.
  TDM_DEVICE static quad gather_columns(quad q) {
    if constexpr (Swapped) {
      swap<4>(q.at[0], q.at[1]);
      swap<4>(q.at[2], q.at[3]);
    }
    if constexpr (neighbour != 0) {
      swap<neighbour / 2>(q.at[0], q.at[2]);
      swap<neighbour / 2>(q.at[1], q.at[3]);
    }
    return q;
  }

  /// Calls `use(quad_place, quad)`, in all lanes at once, for each of this wave's quads.
  template <class Use>
  TDM_DEVICE void for_each_quad(Use use) const {
    const int wave = wave_id();
    TDM_UNROLL
    for (int q = 0; q < quads; ++q) use(place(q, wave), gather_columns(raw_quad(q)));
  }

  /// The LDS that `for_each_eight` needs.
  static constexpr int transposing_bytes = waves * 1024;

  /// For `Swapped` sums on Hopper, where it takes far fewer instructions than `for_each_quad`.
  /// Rounds the sums to bf16 or f16, and transposes them through `lds`, which is aligned to 16
  /// bytes. Calls `use(quad_place, words)`, in all lanes at once, for each run of eight columns.
  template <class T, class Use>
    requires(Swapped && wave_columns == 16)
  TDM_DEVICE void for_each_eight(void* lds, Use use) const {
    const int wave = wave_id();
    const unsigned lane = lane_id();
    meta::static_for<Rows / 16>([&](int n) TDM_INLINE {
      // Two buffers of 16 rows take turns. Swapping the halves of some rows avoids bank conflicts.
      const auto half_of_row = [&](unsigned row, unsigned half) TDM_INLINE {
        return static_cast<unsigned char*>(lds) +
               (wave * 1024 + n % 2 * 512 + row * 32 + (half ^ (row / 4 % 2)) * 16);
      };
      arch::vector<std::uint32_t, 4> pairs;
      meta::static_for<4>([&](int w) TDM_INLINE {
        const int j = 4 * n + w % 2 * 2;
        pairs[w] = arch::pack_pair<T>(part.get(w / 2, j), part.get(w / 2, j + 1));
      });
      if (n == 0) arch::sync_lanes();
      arch::detail::store_block_transposed(half_of_row(lane % 16, lane / 16), pairs);
      arch::sync_lanes();
      std::uint32_t words[4];
      __builtin_memcpy(words, __builtin_assume_aligned(half_of_row(lane / 2, lane % 2), 16), 16);
      use(quad_place{static_cast<int>(16 * n + lane / 2),
                     static_cast<int>(16 * wave + lane % 2 * 8)},
          words);
    });
  }

  fragment<float, Swapped ? wave_columns : wave_rows, Swapped ? wave_rows : wave_columns> part{};

 private:
  static constexpr int quads_in_row = wave_columns / arch::column_lanes / 4;

  template <int Mask>
  TDM_DEVICE static void swap(float& first, float& second) {
    auto lower = meta::bit_cast<std::uint32_t>(first);
    auto upper = meta::bit_cast<std::uint32_t>(second);
    arch::swap_across_lanes<Mask>(lower, upper);
    first = meta::bit_cast<float>(lower);
    second = meta::bit_cast<float>(upper);
  }
};

}  // namespace tdm::inline TDM_TARGET
#endif
