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

/// `address_in` for a lane's own row and byte, plus a constant `chunk` that has no bit in common
/// with that byte. Written so that the compiler sees how little differs from one chunk to the next.
template <class View>
TDM_DEVICE const unsigned char* chunk_in(const View& view, unsigned row, unsigned byte,
                                         unsigned chunk) {
  using layout = typename View::layout;
  if constexpr (layout::swizzle_bytes == 0) {
    return address_in(view, row, byte, 0, chunk);
  } else {
    const unsigned own = layout::offset(view.first_row + row, 0) ^ byte;
    chunk += view.first_byte;
    return view.data + (own ^ chunk % layout::swizzle_bytes) +
           chunk / layout::swizzle_bytes * layout::strip_bytes;
  }
}

/// The fragment whose runs are `read(place, i, column)`: those of a lane's `i`-th row, in the 16
/// columns from `column` on.
template <class To, class View, class Read>
TDM_DEVICE auto widened(const View& view, Read read) {
  using result = fragment<To, View::rows, View::columns>;
  constexpr int run_bytes = result::run * element_bits<typename View::element> / 8;
  result f;
  TDM_UNROLL
  for (int n = 0; n < result::runs * result::local_rows; ++n) {
    const int i = n % result::local_rows;
    const int run = n / result::local_rows;
    const int byte = run * arch::column_lanes * run_bytes;
    f.registers[i][run] =
        read(chunk_in(view, row_lane(), column_lane() * run_bytes, byte / 16 * 16) +
                 View::layout::offset(i * arch::row_lanes, 0) + byte % 16,
             i, run * arch::column_lanes * result::run);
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
        view, [](const unsigned char* place, int /*i*/, int /*column*/) TDM_INLINE {
          return arch::detail::load_widened<To, typename View::element>(place);
        });
  } else {
    return convert<To>(load(view));
  }
}

/// `load_as<bf16>` for a tile of FP8, with each row multiplied by a power of two from 2^-100 to
/// 2^100. That is exact, and on gfx1250 it costs nothing.
template <element_type To, lds_tile Tile, int Rows>
TDM_DEVICE auto load_as(const Tile& tile, const fragment<float, Rows, 1>& powers) {
  const auto view = view_of(tile);
  using View = std::remove_const_t<decltype(view)>;
  static_assert(std::is_same_v<To, bf16> && detail::is_fp8<typename View::element> &&
                    View::rows == Rows && detail::widens_in_runs<View>,
                "tdm::load_as: with a power of two for each row, it gives bf16 from FP8 under "
                "padding_auto");
  return detail::widened<To>(
      view, [&](const unsigned char* place, int i, int /*column*/) TDM_INLINE {
        return arch::detail::load_widened_times<typename View::element>(place, powers.get(i, 0));
      });
}

/// Walks along the scales of `Rows` rows of FP4: `scale_e8m0` for each 32 elements (MXFP4), or
/// `fp8_e4m3` for each 16 (NVFP4). They come straight from global memory, where their rows are
/// seldom aligned well enough for a transfer. The lanes of a row read a few each, a batch ahead.
/// `Columns` is the depth of the tiles that are widened: 256 or 128.
template <class Scale, int Rows = 16, int Columns = 256>
class fp4_scales {
  static_assert(detail::is_one_of<Scale, scale_e8m0, fp8_e4m3>,
                "tdm::fp4_scales: a scale is scale_e8m0 or fp8_e4m3");
  static_assert(Rows > 0 && Rows % 16 == 0, "tdm::fp4_scales: the rows must be a multiple of 16");
  static_assert(Columns == 256 || Columns == 128,
                "tdm::fp4_scales: the columns must be 256 or 128");

 public:
  static constexpr int block = std::is_same_v<Scale, scale_e8m0> ? 32 : 16;

  /// What `widen_next` leaves out of every value, to be applied to the finished sums: 256 for NVFP4
  /// on Hopper, and otherwise 1.
  template <class To>
  static constexpr float unit = arch::detail::fp4_scaling<To, Scale>::unit;

  fp4_scales() = default;

  /// Only `rows` rows of `columns` scales are read from `first` on; `rows` is at least 1. The loads
  /// are waited for at once, and not only when they are needed, unless the address, the pitch and
  /// the count are multiples of 4.
  TDM_DEVICE fp4_scales(const Scale* first, std::int64_t pitch, int rows, int columns)
      : left_(columns - in_lane * detail::column_lane()),
        misalignment_(arch::uniform(
            static_cast<int>((reinterpret_cast<std::uintptr_t>(first) | pitch | columns) & 3))) {
    TDM_UNROLL
    for (int i = 0; i < local_rows; ++i) {
      rows_[i] = reinterpret_cast<const std::uint8_t*>(first) + in_lane * detail::column_lane() +
                 min(i * arch::row_lanes + detail::row_lane(), rows - 1) * pitch;
    }
    load_batch();
  }

  /// The same for rows that come in turn from two matrices with one pitch. `rows` counts those of
  /// both.
  TDM_DEVICE fp4_scales(const Scale* first_even, const Scale* first_odd, std::int64_t pitch,
                        int rows, int columns)
      : left_(columns - in_lane * detail::column_lane()),
        misalignment_(arch::uniform(
            static_cast<int>((reinterpret_cast<std::uintptr_t>(first_even) |
                              reinterpret_cast<std::uintptr_t>(first_odd) | pitch | columns) &
                             3))) {
    TDM_UNROLL
    for (int i = 0; i < local_rows; ++i) {
      const int row = min(i * arch::row_lanes + detail::row_lane(), rows - 1);
      rows_[i] = reinterpret_cast<const std::uint8_t*>((row & 1) != 0 ? first_odd : first_even) +
                 in_lane * detail::column_lane() + (row >> 1) * pitch;
    }
    load_batch();
  }

  /// For NVFP4 that is widened to bf16: every value is also multiplied by this power of two, from
  /// 2^-40 to 1. Call it before the first `widen_next`.
  TDM_DEVICE void set_power(float power) { power_ = power; }

  /// Calls `use(fragment<To, Rows, 64>, j)` for piece j of a tile of Rows x Columns elements, times
  /// the next scales and over `unit`. It is exact, except that a value beyond bf16's range is
  /// infinite. `Repacked` says that the tile went through `repack_fp4`.
  template <class To, bool Repacked = false, lds_tile Tile, class Use>
  TDM_DEVICE void widen_next(const Tile& tile, Use use) {
    const auto whole = view_of(tile);
    using View = std::remove_const_t<decltype(whole)>;
    static_assert(std::is_same_v<typename View::element, fp4> && View::rows == Rows &&
                      View::columns == Columns && detail::widens_in_runs<View>,
                  "tdm::fp4_scales::widen_next: it takes Rows x Columns fp4 under padding_auto");
    static_assert(std::is_same_v<To, bf16> || (std::is_same_v<To, f16> && block == 16),
                  "tdm::fp4_scales::widen_next: it gives bf16, or f16 for NVFP4; E8M0 scales lie "
                  "beyond f16's range, so apply those to the sums");
    static_assert(
        !Repacked || (arch::reads_repacked_fp4 && std::is_same_v<To, bf16> && Rows == 16),
        "tdm::fp4_scales::widen_next: only Hopper reads repacked FP4, as bf16 and in 16 rows");
    using scaling = arch::detail::fp4_scaling<To, Scale>;
    // The compiler moves no read across a product, so a piece's reads start one piece early.
    piece_reads reads[pieces];
    const auto read_codes = [&](int j) TDM_INLINE {
      if constexpr (Repacked) {
        const unsigned lane = lane_id();
        reads[j].words =
            arch::detail::load_block(detail::chunk_in(whole, lane % 16, lane / 16 * 16, 32 * j));
      }
    };
    const auto read_scales = [&](int j) TDM_INLINE {
      TDM_UNROLL
      for (int n = 0; n < local_rows * piece_pairs; ++n) {
        const int pair = j * piece_pairs + n / local_rows;
        reads[j].scales[n % local_rows][n / local_rows] =
            from_owner(prepared_[n % local_rows][pair % lane_pairs], pair);
      }
    };
    read_codes(0);
    if (owner_ == 0) take_batch<scaling>();
    read_scales(0);
    meta::static_for<pieces>([&](int j) TDM_INLINE {
      if (j + 1 < pieces) {
        read_codes(j + 1);
        read_scales(j + 1);
      }
      fragment<To, Rows, 64> f;
      if constexpr (Repacked) {
        TDM_UNROLL
        for (int m = 0; m < local_rows * f.runs; ++m) {
          const int i = m % local_rows;
          const int run = m / local_rows;
          const int n = run * 64 / f.runs / block;
          f.registers[i][run] = scaling::of_repacked(reads[j].words[run / 4 * local_rows + i],
                                                     run % 4, reads[j].scales[i][n / 2], n % 2);
        }
      } else {
        f = detail::widened<To>(whole.template part<Rows, 64>(0, j),
                                [&](const unsigned char* place, int i, int column) TDM_INLINE {
                                  const int n = column / block;
                                  return scaling::load(place, reads[j].scales[i][n / 2], n % 2);
                                });
      }
      if constexpr (scaling::has_rest) {
        if (__builtin_expect(has_rest_, 0) != 0) apply_rest<scaling>(f, j);
      }
      use(f, j);
    });
    owner_ = (owner_ + tile_lanes) % arch::column_lanes;
  }

 private:
  static constexpr int local_rows = Rows / arch::row_lanes;
  static constexpr int pieces = Columns / 64;
  /// The scales of a row that one lane holds, and the same in pairs and in words.
  static constexpr int in_lane = Columns / 32;
  static constexpr int lane_pairs = in_lane / 2;
  static constexpr int lane_words = in_lane / 4;
  /// The pairs of scales in one piece of a tile's row, and the lanes that hold a whole row's.
  static constexpr int piece_pairs = 32 / block;
  static constexpr unsigned tile_lanes = 32 / block;

  struct piece_reads {
    arch::detail::block words;
    std::uint32_t scales[local_rows][piece_pairs];
  };

  TDM_DEVICE std::uint32_t from_owner(std::uint32_t value, int pair) const {
    const int lane = detail::row_lane() * arch::detail::row_lane_stride +
                     (owner_ + pair / lane_pairs) * arch::column_lane_stride;
    return static_cast<std::uint32_t>(arch::detail::shuffle(static_cast<int>(value), lane));
  }

  template <class Unit>
  TDM_DEVICE void load_batch_in() {
    constexpr int size = sizeof(Unit);
    TDM_UNROLL
    for (int n = 0; n < local_rows * in_lane; n += size) {
      const int at = n % in_lane;
      std::uint32_t& word = coming_[n / in_lane][at / 4];
      if (at % 4 == 0) word = 0;
      if (at < left_)
        word |= std::uint32_t{*reinterpret_cast<const Unit*>(rows_[n / in_lane] + at)}
                << (at % 4 * 8);
    }
  }

  TDM_DEVICE void load_batch() {
    if (misalignment_ == 0)
      load_batch_in<std::uint32_t>();
    else if (misalignment_ == 2)
      load_batch_in<std::uint16_t>();
    else
      load_batch_in<std::uint8_t>();
    left_ -= in_lane * arch::column_lanes;
    TDM_UNROLL
    for (int i = 0; i < local_rows; ++i) rows_[i] += in_lane * arch::column_lanes;
  }

  template <class Scaling>
  TDM_DEVICE void take_batch() {
    std::uint32_t all_codes = 0;
    TDM_UNROLL
    for (int n = 0; n < local_rows * lane_words; ++n) {
      const int i = n / lane_words;
      const int w = n % lane_words;
      const std::uint32_t word = coming_[i][w];
      // A plain copy would share its register, and the compiler would wait to move the next load.
      inverted_codes_[i][w] = ~word;
      arch::compute_here(inverted_codes_[i][w]);
      prepared_[i][2 * w] = Scaling::prepare(word, power_);
      prepared_[i][2 * w + 1] = Scaling::prepare(word >> 16, power_);
      all_codes |= word;
    }
    if constexpr (Scaling::has_rest) has_rest_ = Scaling::any_has_rest(all_codes);
    load_batch();
  }

  template <class Scaling, class Fragment>
  TDM_DEVICE void apply_rest(Fragment& f, int j) const {
    TDM_UNROLL
    for (int m = 0; m < local_rows * 2; ++m) {
      const int i = m % local_rows;
      const int n = 2 * j + m / local_rows;
      const std::uint32_t code = ~from_owner(inverted_codes_[i][n / 4], j) >> (n % 4 * 8) & 0xff;
      TDM_UNROLL
      for (int r = 0; r < Fragment::runs / 2; ++r) {
        auto& run = f.registers[i][m / local_rows * Fragment::runs / 2 + r];
        run = Scaling::apply_rest(run, code);
      }
    }
  }

  const std::uint8_t* rows_[local_rows];
  int left_;  ///< How many of the row's scales lie from this lane's next on.
  int misalignment_;
  unsigned owner_ = 0;  ///< Which lane of a row holds the first scales of the next tile.
  int has_rest_ = 0;
  float power_ = 1;
  std::uint32_t coming_[local_rows][lane_words];
  int inverted_codes_[local_rows][lane_words];
  std::uint32_t prepared_[local_rows][lane_pairs];  ///< From `fp4_scaling::prepare`.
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
