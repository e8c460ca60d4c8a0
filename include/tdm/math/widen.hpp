// Reads quantised weights from LDS as 16-bit fragments, ready for `mma`.
#pragma once

#include "tdm/math/elementwise.hpp"
#include "tdm/math/load_store.hpp"

#if TDM_GPU_COMPILER
namespace tdm {
namespace detail::inline TDM_TARGET {

/// Whether a lane's runs lie at constant distances from the start of each 16 bytes of its row.
template <class View>
inline constexpr bool widens_in_runs =
    (is_fp8<typename View::element> || std::is_same_v<typename View::element, fp4>) &&
    !View::is_transposed && View::rows % 16 == 0 &&
    View::columns * element_bits<typename View::element> % 128 == 0 &&
    View::layout::chunk_bytes == 16 &&
    (View::layout::is_linear || View::layout::swizzle_bytes != 0);

/// The fragment whose runs are `read(place, i, column)`: those of a lane's `i`-th row, in the 16
/// columns from `column` on.
template <class To, class View, class Read>
TDM_DEVICE auto widened(const View& view, Read read) {
  using result = fragment<To, View::rows, View::columns>;
  constexpr int run_bytes = result::run * element_bits<typename View::element> / 8;
  using layout = typename View::layout;
  // Written so that the compiler sees how little differs from one run to the next.
  const auto chunk_at = [&](unsigned byte) TDM_INLINE {
    if constexpr (layout::swizzle_bytes == 0) {
      return address_in(view, row_lane(), column_lane() * run_bytes, 0, byte);
    } else {
      const unsigned own =
          layout::offset(view.first_row + row_lane(), 0) + column_lane() * run_bytes;
      byte += view.first_byte;
      return view.data + (own ^ byte % layout::swizzle_bytes) +
             byte / layout::swizzle_bytes * layout::strip_bytes;
    }
  };
  result f;
  TDM_UNROLL
  for (int n = 0; n < result::runs * result::local_rows; ++n) {
    const int i = n % result::local_rows;
    const int run = n / result::local_rows;
    const int byte = run * arch::column_lanes * run_bytes;
    f.registers[i][run] =
        read(chunk_at(byte / 16 * 16) + layout::offset(i * arch::row_lanes, 0) + byte % 16, i,
             run * arch::column_lanes * result::run);
  }
  return f;
}

}  // namespace detail::inline TDM_TARGET

inline namespace TDM_TARGET {

/// `convert<To>(load(tile))`. From FP8 or FP4 to bf16 or f16 it is much faster than those two.
template <element_type To, lds_tile Tile>
TDM_DEVICE auto load_as(const Tile& tile) {
  const auto view = view_of(tile);
  using View = std::remove_const_t<decltype(view)>;
  if constexpr (detail::is_half<To> && detail::widens_in_runs<View>) {
    return detail::widened<To>(
        view, [](const unsigned char* place, int /*i*/, int /*column*/)
                  TDM_INLINE { return arch::load_widened<To, typename View::element>(place); });
  } else {
    return convert<To>(load(view));
  }
}

/// The scales of 16 rows and 256 columns of FP4: `scale_e8m0` for each 32 elements (MXFP4), or
/// `fp8_e4m3` for each 16 (NVFP4). They come straight from global memory, where their rows are
/// seldom aligned well enough for a transfer. Get them from a `reader`.
template <class Scale>
class fp4_scales {
  static_assert(detail::is_one_of<Scale, scale_e8m0, fp8_e4m3>,
                "tdm::fp4_scales: a scale is scale_e8m0 or fp8_e4m3");

 public:
  static constexpr int block = std::is_same_v<Scale, scale_e8m0> ? 32 : 16;
  /// How many a row has.
  static constexpr int count = 256 / block;

  /// Walks along 16 rows of scales.
  class reader;

  /// What `load_as` leaves out of every value, to be applied to the finished sums: 256 for NVFP4
  /// on Hopper, and otherwise 1.
  template <class To>
  static constexpr float unit = arch::fp4_scaling<To, Scale>::unit;

  /// Part `j` of a tile of 16 x 256 elements that is cut into parts of `Columns`, times its scales
  /// and over `unit`. It is exact, except that a value beyond bf16's range is infinite. `j` must be
  /// a constant once loops are unrolled. `Repacked` says that the tile went through `repack_fp4`.
  template <class To, int Columns, bool Repacked = false, lds_tile Tile>
  [[nodiscard]] TDM_DEVICE fragment<To, 16, Columns> load_as(const Tile& tile, int j) const {
    const auto whole = view_of(tile);
    using View = std::remove_const_t<decltype(whole)>;
    static_assert(std::is_same_v<typename View::element, fp4> && View::rows == 16 &&
                      View::columns == 256 && Columns % 32 == 0 && detail::widens_in_runs<View>,
                  "tdm::fp4_scales::load_as: it takes 16 x 256 fp4 under padding_auto, in parts "
                  "that are a multiple of 32");
    static_assert(std::is_same_v<To, bf16> || (std::is_same_v<To, f16> && block == 16),
                  "tdm::fp4_scales::load_as: it gives bf16, or f16 for NVFP4; E8M0 scales lie "
                  "beyond f16's range, so apply those to the sums");
    static_assert(
        !Repacked || (arch::reads_repacked_fp4 && std::is_same_v<To, bf16> && Columns == 64),
        "tdm::fp4_scales::load_as: only Hopper reads repacked FP4, as bf16 and in parts of 64");
    using scaling = arch::fp4_scaling<To, Scale>;
    // Each lane prepares its own pairs of scales, and passes them to the other lanes of the row.
    std::uint32_t prepared[local_rows][count / 2];
    std::uint32_t all_codes = 0;
    TDM_UNROLL
    for (int n = 0; n < local_rows * count / 2; ++n) {
      const int i = n / (count / 2);
      const int pair = n % (count / 2);
      const std::uint32_t own = codes_[i][pair / arch::column_lanes];
      all_codes |= own;
      if (2 * block * (pair + 1) > j * Columns && 2 * block * pair < (j + 1) * Columns)
        prepared[i][pair] = from_owner(scaling::prepare(own), pair);
    }
    const auto part = whole.template part<16, Columns>(0, j);
    fragment<To, 16, Columns> f;
    if constexpr (Repacked) {
      const unsigned lane = lane_id();
      const arch::block words =
          arch::load_block(detail::address_in(part, lane % 16, lane / 16 * 16, 0, 0));
      TDM_UNROLL
      for (int m = 0; m < local_rows * f.runs; ++m) {
        const int i = m % local_rows;
        const int run = m / local_rows;
        const int n = (j * Columns + run * Columns / f.runs) / block;
        f.registers[i][run] = scaling::of_repacked(words[run / 4 * local_rows + i], run % 4,
                                                   prepared[i][n / 2], n % 2);
      }
    } else {
      f = detail::widened<To>(part, [&](const unsigned char* place, int i, int column) TDM_INLINE {
        const int n = (j * Columns + column) / block;
        return scaling::load(place, prepared[i][n / 2], n % 2);
      });
    }
    if constexpr (scaling::has_rest) {
      if (__builtin_expect(scaling::any_has_rest(all_codes), false)) {
        constexpr int in_block = f.runs * block / Columns;
        TDM_UNROLL
        for (int m = 0; m < local_rows * Columns / block; ++m) {
          const int i = m % local_rows;
          const int n = j * Columns / block + m / local_rows;
          const std::uint32_t code =
              from_owner(codes_[i][n / 2 / arch::column_lanes], n / 2) >> (8 * (n % 2)) & 0xff;
          TDM_UNROLL
          for (int r = 0; r < in_block; ++r) {
            auto& run = f.registers[i][m / local_rows * in_block + r];
            run = scaling::apply_rest(run, code);
          }
        }
      }
    }
    return f;
  }

 private:
  static constexpr int local_rows = 16 / arch::row_lanes;
  /// The lanes of a row take turns along it, two scales at a time.
  static constexpr int pairs = count / 2 / arch::column_lanes;

  TDM_DEVICE static std::uint32_t from_owner(std::uint32_t value, int pair) {
    return shuffle(value, detail::row_lane() * arch::row_lane_stride +
                              pair % arch::column_lanes * arch::column_lane_stride);
  }

  std::uint32_t codes_[local_rows][pairs];
};

template <class Scale>
class fp4_scales<Scale>::reader {
 public:
  reader() = default;

  /// Only `rows` rows of `columns` scales are read from `first` on; `rows` is at least 1.
  TDM_DEVICE reader(const Scale* first, std::int64_t pitch, int rows, int columns)
      : left_(columns - 2 * detail::column_lane()),
        even_(arch::uniform(static_cast<int>(
                  (reinterpret_cast<std::uintptr_t>(first) | pitch | columns) & 1)) == 0) {
    TDM_UNROLL
    for (int i = 0; i < local_rows; ++i) {
      rows_[i] = reinterpret_cast<const std::uint8_t*>(first) + 2 * detail::column_lane() +
                 min(i * arch::row_lanes + detail::row_lane(), rows - 1) * pitch;
    }
  }

  /// The scales of the next 256 elements. It only starts the loads, so call it a step ahead. With
  /// an odd address, pitch or count they take longer, and are waited for here.
  TDM_DEVICE fp4_scales next() {
    fp4_scales got{};
    const auto each_pair = [&](auto read) TDM_INLINE {
      TDM_UNROLL
      for (int n = 0; n < local_rows * pairs; ++n) {
        const int column = 2 * arch::column_lanes * (n % pairs);
        if (column < left_)
          got.codes_[n / pairs][n % pairs] = read(rows_[n / pairs] + column, column);
      }
    };
    if (even_) {
      each_pair([](const std::uint8_t* place, int /*column*/)
                    TDM_INLINE { return *reinterpret_cast<const std::uint16_t*>(place); });
    } else {
      each_pair([&](const std::uint8_t* place, int column)
                    TDM_INLINE { return place[0] | place[column + 1 < left_ ? 1 : 0] << 8; });
    }
    left_ -= count;
    TDM_UNROLL
    for (int i = 0; i < local_rows; ++i) rows_[i] += count;
    return got;
  }

 private:
  const std::uint8_t* rows_[local_rows];
  int left_;  ///< How many of the row's scales lie from this lane's next on.
  bool even_;
};

/// A fragment of one column or one row, from values of which lane l holds numbers l, 32 + l and so
/// on. That is how a wave best reads them from global memory.
template <fragment_type Fragment, int Count>
TDM_DEVICE Fragment from_lanes(const typename Fragment::element (&values)[Count]) {
  static_assert((Fragment::rows == 1 || Fragment::columns == 1) &&
                    Fragment::rows * Fragment::columns <= Count * wave_size,
                "tdm::from_lanes: the fragment must be one row or column, of at most 32 elements "
                "for each value");
  Fragment made;
  detail::each_local<Fragment>([&](int i, int j) TDM_INLINE {
    const int first = i * arch::row_lanes + j / Fragment::run * Fragment::run * arch::column_lanes;
    made.set(i, j, shuffle(values[first / wave_size], (made.row(i) + made.column(j)) % wave_size));
  });
  return made;
}

}  // namespace TDM_TARGET
}  // namespace tdm
#endif
