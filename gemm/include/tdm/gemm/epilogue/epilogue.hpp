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

/// The C++ type of `data_type::bf16`, `f16` or `f32`.
template <data_type Type>
using type_of = std::conditional_t<Type == data_type::bf16, bf16,
                                   std::conditional_t<Type == data_type::f16, f16, float>>;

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
  /// With several weights, `column` counts within one of them, and these are the columns of those
  /// before it.
  int columns_before = 0;

  /// The row of C for a row of the tile.
  [[nodiscard]] TDM_DEVICE int row_at(int i) const {
    return row_list != nullptr ? row_list[min(i, rows - 1)] : row + i;
  }

  /// Whether a place, counted from the tile's corner, lies in the tile.
  [[nodiscard]] TDM_DEVICE bool holds(quad_place at) const {
    return at.row < rows && at.column < columns;
  }
};

/// The base of an epilogue that works on several quads at once. A quad is four neighbouring columns
/// of one row. The derived class must have, for any N,
///
///     apply(quad (&sums)[N], const quad_place (&at)[N], const output_tile&) const
///
/// which also gets sums that lie outside the tile; those are not stored. It may redefine any of the
/// members here.
struct quad_epilogue_base {
  /// Whether it applies the call's alpha, bias, activation, gate and residual. A kernel with any
  /// other epilogue refuses a call that has those.
  static constexpr bool applies_arguments = false;
  /// Whether a kernel may call `column_value` for each column while its first tiles load, and pass
  /// the results in the tile's `column_values`.
  static constexpr bool has_column_values = false;
  /// Whether `apply` stores the results wherever it likes. The call then has no C.
  static constexpr bool stores_itself = false;

  /// On the host: whether it leaves every sum of this call as it is.
  [[nodiscard]] bool is_identity() const { return false; }
  /// Whether each pair of sums gives one element of C. `apply` then leaves two results at the front
  /// of each quad.
  [[nodiscard]] TDM_DEVICE bool halves_columns() const { return false; }
  [[nodiscard]] TDM_DEVICE float column_value(const output_tile& /*tile*/, int /*column*/) const {
    return 0;
  }
  /// A kernel may call this in all its computing threads before the main loop, so that what `apply`
  /// will read can be on its way to L2.
  TDM_DEVICE void prefetch(const output_tile& /*tile*/) const {}
};

// Clang sees a member function for the device only from within another such function. So each
// concept of the GEMM checks device members inside a helper function, as the ones below do.

/// The sums of an even column, and of the column after it.
struct sum_pair {
  float even, odd;
};

/// Whether a functor takes a sum and these indices.
template <class Functor, class... Index>
TDM_HOST_DEVICE constexpr bool takes_a_sum() {
  return requires(const Functor& functor, Index... index) {
    { functor(0.0F, index...) } -> std::convertible_to<float>;
  };
}

/// Whether it takes a `sum_pair` and these indices, and returns a `Result`.
template <class Functor, class Result, class... Index>
TDM_HOST_DEVICE constexpr bool takes_a_pair() {
  return requires(const Functor& functor, Index... index) {
    { functor(sum_pair{}, index...) } -> std::same_as<Result>;
  };
}

template <class Epilogue>
TDM_HOST_DEVICE constexpr bool takes_quads() {
  return requires(const Epilogue& epilogue, quad(&sums)[2], const quad_place(&at)[2],
                  const output_tile& tile) {
    epilogue.apply(sums, at, tile);
    epilogue.prefetch(tile);
    { epilogue.column_value(tile, 0) } -> std::convertible_to<float>;
    { epilogue.halves_columns() } -> std::convertible_to<bool>;
  };
}

template <class Epilogue>
concept quad_epilogue = std::derived_from<Epilogue, quad_epilogue_base> && takes_quads<Epilogue>();

/// `float(float sum, int row, int column)`, which gives an element of C.
template <class Functor>
concept element_functor = takes_a_sum<Functor, int, int>() || takes_a_sum<Functor, int, int, int>();

/// `Result(sum_pair sums, int row, int column)`, where the column is the even one.
template <class Functor, class Result>
concept pair_functor =
    !element_functor<Functor> &&
    (takes_a_pair<Functor, Result, int, int>() || takes_a_pair<Functor, Result, int, int, int>());

/// A trivially copyable type of one of these kinds:
///
/// - an `element_functor`;
/// - a `pair_functor` that returns a `sum_pair`, which gives two elements of C;
/// - a `pair_functor` that returns nothing, and stores its results itself;
/// - a `quad_epilogue`.
///
/// A functor may take an `int batch` at the end. It is called once for each element or pair, in no
/// particular order. With several weights, the column numbers run on from one weight to the next.
template <class Epilogue>
concept epilogue_type = std::is_trivially_copyable_v<Epilogue> &&
                        (quad_epilogue<Epilogue> || element_functor<Epilogue> ||
                         pair_functor<Epilogue, sum_pair> || pair_functor<Epilogue, void>);

#define TDM_GEMM_RULE_EPILOGUE                                                  \
  "tdm::gemm: an epilogue must be trivially copyable, with a const TDM_DEVICE " \
  "operator()(float sum, int row, int column) that returns a float, or an "     \
  "operator()(sum_pair sums, int row, int column) that returns a sum_pair or nothing"

/// Leaves the sums as they are.
struct no_epilogue : quad_epilogue_base {
  [[nodiscard]] bool is_identity() const { return true; }
  template <int Count>
  TDM_DEVICE void apply(quad (& /*sums*/)[Count], const quad_place (& /*at*/)[Count],
                        const output_tile& /*tile*/) const {}
};

/// Makes a `quad_epilogue` of an `element_functor`.
template <class Functor>
struct for_each_element : quad_epilogue_base {
  for_each_element(const Functor& given) : functor(given) {}  // NOLINT(*-explicit-*)

  template <int Count>
  TDM_DEVICE void apply(quad (&sums)[Count], const quad_place (&at)[Count],
                        const output_tile& tile) const {
    TDM_UNROLL
    for (int n = 0; n < 4 * Count; ++n) {
      const quad_place place{at[n / 4].row, at[n / 4].column + n % 4};
      float& sum = sums[n / 4].at[n % 4];
      if (!tile.holds(place)) continue;
      const int column = tile.columns_before + tile.column + place.column;
      if constexpr (takes_a_sum<Functor, int, int, int>()) {
        sum = functor(sum, tile.row_at(place.row), column, tile.batch);
      } else {
        sum = functor(sum, tile.row_at(place.row), column);
      }
    }
  }

  Functor functor;
};

/// Makes a `quad_epilogue` of a `pair_functor`. N must be even.
template <class Functor>
struct for_each_pair : quad_epilogue_base {
  static constexpr bool stores_itself = pair_functor<Functor, void>;

  for_each_pair(const Functor& given) : functor(given) {}  // NOLINT(*-explicit-*)

  template <int Count>
  TDM_DEVICE void apply(quad (&sums)[Count], const quad_place (&at)[Count],
                        const output_tile& tile) const {
    TDM_UNROLL
    for (int n = 0; n < 2 * Count; ++n) {
      const quad_place place{at[n / 2].row, at[n / 2].column + 2 * (n % 2)};
      float* const pair = sums[n / 2].at + 2 * (n % 2);
      if (!tile.holds(place)) continue;
      if constexpr (stores_itself) {
        call_functor({pair[0], pair[1]}, place, tile);
      } else {
        const sum_pair results = call_functor({pair[0], pair[1]}, place, tile);
        pair[0] = results.even;
        pair[1] = results.odd;
      }
    }
  }

  Functor functor;

 private:
  using result = std::conditional_t<stores_itself, void, sum_pair>;

  TDM_DEVICE result call_functor(sum_pair sums, quad_place at, const output_tile& tile) const {
    const int column = tile.columns_before + tile.column + at.column;
    if constexpr (takes_a_pair<Functor, result, int, int, int>()) {
      return functor(sums, tile.row_at(at.row), column, tile.batch);
    } else {
      return functor(sums, tile.row_at(at.row), column);
    }
  }
};

/// The `quad_epilogue` that does what an `epilogue_type` does, and that it converts to.
template <class Epilogue>
using as_quad_epilogue =
    std::conditional_t<std::derived_from<Epilogue, quad_epilogue_base>, Epilogue,
                       std::conditional_t<element_functor<Epilogue>, for_each_element<Epilogue>,
                                          for_each_pair<Epilogue>>>;

/// Whether an `epilogue_type` stores its results itself, so that a call sets
/// `arguments::without_c`.
template <class Epilogue>
inline constexpr bool stores_itself = as_quad_epilogue<Epilogue>::stores_itself;

/// Replaces each sum by `function(sum)`.
template <int Count, class Function>
TDM_DEVICE void each_sum(quad (&sums)[Count], Function function) {
  TDM_UNROLL
  for (int n = 0; n < 4 * Count; ++n) sums[n / 4].at[n % 4] = function(sums[n / 4].at[n % 4]);
}

}  // namespace tdm::gemm::inline TDM_TARGET
#endif
