// What an epilogue is: the last thing that happens to a finished f32 sum, once, after the reduce.
#pragma once

#include "tdm/gemm/schedule/work_item.hpp"
#include "tdm/math.hpp"

#if TDM_GPU_COMPILER
namespace tdm::gemm::inline TDM_TARGET {

/// The `data_type` of bf16, f16 or float.
template <class T>
inline constexpr data_type data_type_of = std::is_same_v<T, bf16>  ? data_type::bf16
                                          : std::is_same_v<T, f16> ? data_type::f16
                                                                   : data_type::f32;

/// Below this pitch, the offsets within a tile of up to 512 rows fit in 32 bits.
inline constexpr std::int64_t max_short_pitch = INT32_MAX / 512;

/// The part of the sums that one workgroup finishes, cut off at the edges of the matrix.
struct output_tile {
  int batch;
  int row;  ///< Of its first element.
  int column;
  int rows;
  int columns;
  /// In LDS, the epilogue's `column_value` for each column of the tile; or null.
  const float* column_values = nullptr;
  /// If the tile is scattered, the row of C for each of its rows; or null.
  const int* row_list = nullptr;

  /// The row of C for a row of the tile.
  [[nodiscard]] TDM_DEVICE int row_at(int i) const {
    return row_list != nullptr ? row_list[min(i, rows - 1)] : row + i;
  }

  /// Whether a place, counted from the tile's corner, lies in it.
  [[nodiscard]] TDM_DEVICE bool holds(quad_place at) const {
    return at.row < rows && at.column < columns;
  }
};

/// An epilogue that works on several quads at once says so by `static constexpr bool takes_quads`,
/// and has `apply(quad (&sums)[N], const quad_place (&at)[N], const output_tile&)` for any N. It
/// also gets sums that lie outside the tile, which are not stored.
///
/// If it has `float column_value(const output_tile&, int column)`, a kernel may fetch those while
/// its first tiles load, and pass them in the tile's `column_values`.
template <class Epilogue>
concept quad_epilogue = requires { requires Epilogue::takes_quads; };

/// Whether a functor takes a sum and these indices. Only within a function for the device does
/// clang see an operator for the device.
template <class Functor, class... Index>
TDM_HOST_DEVICE constexpr bool takes_a_sum() {
  return requires(const Functor& functor, Index... index) {
    { functor(0.0F, index...) } -> std::convertible_to<float>;
  };
}

/// A trivially copyable functor, `float(float sum, int row, int column)`, or the same with an `int
/// batch` at the end; or else a `quad_epilogue`. A functor is called once for each element of C.
template <class Epilogue>
concept epilogue_type = std::is_trivially_copyable_v<Epilogue> &&
                        (quad_epilogue<Epilogue> || takes_a_sum<Epilogue, int, int>() ||
                         takes_a_sum<Epilogue, int, int, int>());

/// How much an epilogue does in one call. One that has `work<Narrow, Large>()` says so on the host,
/// for an output of type `Narrow`. If that is `brief`, its `brief_form<Narrow, Large>(tile)` gives
/// a `brief<Narrow, Large>` that does the same in so few instructions that a tile's stores can be
/// unrolled.
enum class epilogue_work : std::uint8_t { none, brief, any };

/// Leaves the sums as they are.
struct no_epilogue {
  static constexpr bool takes_quads = true;

  template <class Narrow, bool Large>
  [[nodiscard]] epilogue_work work() const {
    return epilogue_work::none;
  }
  template <int Count>
  TDM_DEVICE void apply(quad (& /*sums*/)[Count], const quad_place (& /*at*/)[Count],
                        const output_tile& /*tile*/) const {}
};

/// Replaces each sum by `function(sum)`.
template <int Count, class Function>
TDM_DEVICE void each_sum(quad (&sums)[Count], Function function) {
  TDM_UNROLL
  for (int n = 0; n < 4 * Count; ++n) sums[n / 4].at[n % 4] = function(sums[n / 4].at[n % 4]);
}

/// Runs an epilogue of either kind on some quads of a tile.
template <class Epilogue, int Count>
TDM_DEVICE void apply_epilogue(const Epilogue& epilogue, quad (&sums)[Count],
                               const quad_place (&at)[Count], const output_tile& tile) {
  if constexpr (quad_epilogue<Epilogue>) {
    epilogue.apply(sums, at, tile);
  } else {
    TDM_UNROLL
    for (int n = 0; n < 4 * Count; ++n) {
      const quad_place place{at[n / 4].row, at[n / 4].column + n % 4};
      float& sum = sums[n / 4].at[n % 4];
      if (!tile.holds(place)) continue;
      if constexpr (takes_a_sum<Epilogue, int, int, int>()) {
        sum = epilogue(sum, tile.row_at(place.row), tile.column + place.column, tile.batch);
      } else {
        sum = epilogue(sum, tile.row_at(place.row), tile.column + place.column);
      }
    }
  }
}

}  // namespace tdm::gemm::inline TDM_TARGET
#endif
