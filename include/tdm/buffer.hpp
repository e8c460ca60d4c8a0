// A tile in LDS. Its type carries its layout, so a writer and a reader cannot disagree.
#pragma once

#include <type_traits>

#include "tdm/arch/traits.hpp"
#include "tdm/detail/window_tags.hpp"
#include "tdm/device.hpp"
#include "tdm/integer.hpp"

/// Define it as 1, and a transfer, load or product that would take a slow path on this file's
/// target does not compile.
#ifndef TDM_NO_FALLBACKS
#define TDM_NO_FALLBACKS 0
#endif

namespace tdm {
namespace detail::inline TDM_TARGET {

/// Rows end to end, with `Amount` bytes skipped after every `Interval`. Zeros mean no gaps.
template <int Rows, int RowBytes, int Interval, int Amount>
struct padded_layout {
  static constexpr int pad_interval = Interval;
  static constexpr int pad_amount = Amount;
  static constexpr int gap_period = Interval == 0 ? RowBytes : Interval;
  static constexpr int swizzle_bytes = 0;
  static constexpr int alignment = arch::transfer_alignment;

  /// The largest piece of a row that is always contiguous and aligned.
  static constexpr int chunk_bytes = lowest_bit(RowBytes | Interval | Amount | 16);
  /// The offset of a sum of two places is the sum of their offsets.
  static constexpr bool is_linear = gap_period == RowBytes;

  TDM_HOST_DEVICE static constexpr unsigned with_gaps(unsigned byte) {
    return byte + byte / gap_period * Amount;
  }

  TDM_HOST_DEVICE static constexpr unsigned offset(unsigned row, unsigned byte) {
    // Kept apart where possible, so that constants fold into an instruction's offset.
    if constexpr (gap_period == RowBytes) {
      return row * (RowBytes + Amount) + byte;
    } else if constexpr (RowBytes % gap_period == 0) {
      return row * with_gaps(RowBytes) + with_gaps(byte);
    } else {
      return with_gaps(row * RowBytes + byte);
    }
  }

  static constexpr int bytes = static_cast<int>(with_gaps(Rows * RowBytes));
};

/// TMA's swizzle: strips of up to 128 bytes of each row, whose 16-byte units are permuted by row.
template <int Rows, int RowBytes>
struct swizzled_layout {
  static constexpr int pad_interval = 0;
  static constexpr int pad_amount = 0;
  static constexpr int gap_period = 1;
  static constexpr int swizzle_bytes = min(lowest_bit(RowBytes), 128);
  static constexpr int chunk_bytes = 16;
  static constexpr bool is_linear = false;
  static constexpr int alignment = 8 * swizzle_bytes;
  static constexpr int strip_bytes = round_up(Rows * swizzle_bytes, alignment);
  static constexpr int bytes = RowBytes / swizzle_bytes * strip_bytes;

  /// The address that TMA and wgmma are given; they apply the permutation themselves.
  TDM_HOST_DEVICE static constexpr unsigned unswizzled(unsigned row, unsigned byte) {
    return byte / swizzle_bytes * strip_bytes + row * swizzle_bytes + byte % swizzle_bytes;
  }

  TDM_HOST_DEVICE static constexpr unsigned offset(unsigned row, unsigned byte) {
    const unsigned plain = unswizzled(row, byte);
    return plain ^ ((plain >> 3) & (swizzle_bytes - 16));
  }
};

template <int Rows, int RowBytes, int ElementBytes, class Padding>
struct layout_for : std::type_identity<padded_layout<Rows, RowBytes, 0, 0>> {};

template <int Rows, int RowBytes, int ElementBytes, int Interval, int Amount>
struct layout_for<Rows, RowBytes, ElementBytes, padding<Interval, Amount>> {
  static constexpr int interval = Interval * ElementBytes;
  static constexpr int amount = Amount * ElementBytes;
  static_assert(limits::is_pad_interval(interval),
                "tdm::padding: the interval must span 8, 16, ... or 1024 bytes; try "
                "tdm::padding_auto or a narrower tile");
  static_assert(limits::is_pad_amount(amount),
                "tdm::padding: the amount must span 4, 8, ... or 512 bytes; try tdm::padding_auto");
  static_assert(limits::zero_pad_fields(interval, amount) < 2,
                "tdm::padding: 4 bytes after every 8 has no safe encoding; use a longer interval");
  static_assert(limits::is_paddable_row(RowBytes),
                "tdm::padding: a padded row must be a multiple of 4 bytes; widen the tile");
  using type = padded_layout<Rows, RowBytes, interval, amount>;
};

/// A swizzle where the target has one. Otherwise an odd number of gaps of `Gap` bytes in each row,
/// which makes the pitch an odd multiple of `Gap`.
template <int Rows, int RowBytes, int Gap, bool NeedsGaps = (lowest_bit(RowBytes) > Gap)>
using conflict_free_layout = std::conditional_t<
    arch::swizzles_tiles, swizzled_layout<Rows, RowBytes>,
    padded_layout<Rows, RowBytes, NeedsGaps ? lowest_bit(RowBytes) : 0, NeedsGaps ? Gap : 0>>;

template <int Rows, int RowBytes, int ElementBytes>
struct layout_for<Rows, RowBytes, ElementBytes, padding_auto> {
  static_assert(RowBytes % 16 == 0,
                "tdm::padding_auto: a row must be a multiple of 16 bytes; widen the tile, or use "
                "tdm::padding");
  static_assert(lowest_bit(RowBytes) <= 1024,
                "tdm::padding_auto: a row that is a multiple of 2048 bytes needs a longer "
                "interval than 1024; narrow the tile");
  using type = conflict_free_layout<Rows, RowBytes, 16>;
};

template <int Rows, int RowBytes, int ElementBytes>
struct layout_for<Rows, RowBytes, ElementBytes, padding_transposed> {
  static_assert(ElementBytes == 2 && RowBytes % 32 == 0,
                "tdm::padding_transposed: it takes 16-bit elements, in rows that are a multiple of "
                "32 bytes; use tdm::padding_auto");
  static_assert(lowest_bit(RowBytes) <= 1024,
                "tdm::padding_transposed: a row that is a multiple of 2048 bytes needs a longer "
                "interval than 1024; narrow the tile");
  // A transposed load takes 32 bytes from each of eight rows at a time.
  using type = conflict_free_layout<Rows, RowBytes, 32>;
};

/// In a checked build, stops the kernel unless `count` places from `index` on lie within `extent`.
TDM_HOST_DEVICE void check_index([[maybe_unused]] int dimension, [[maybe_unused]] int index,
                                 [[maybe_unused]] int extent, [[maybe_unused]] int count = 1) {
#if TDM_CHECKED && TDM_DEVICE_PASS
  if (index < 0 || index > extent - count) {
    arch::detail::fail("the index lies within the tile", __FILE__, __LINE__,
                       "the index of dimension %d is %d; it must be 0 to %d", dimension, index,
                       extent - count);
  }
#endif
}

template <class Tile>
constexpr double element_count() {
  double count = 1;
  for (int dim = 0; dim < Tile::rank; ++dim) count *= Tile::extent(dim);
  return count;
}

}  // namespace detail::inline TDM_TARGET

inline namespace TDM_TARGET {

/// Reached as `window<...>::buffer`. Windows with the same element, tile and padding share it.
template <class T, class Tile, class Padding = detail::no_padding>
class tile_buffer {
  static_assert(detail::element_count<Tile>() * sizeof(T) <= arch::lds_bytes,
                "tdm::tile: the tile must fit in LDS (327680 bytes on gfx1250, 232448 on Hopper); "
                "use a smaller one and move the window");

 public:
  using element = T;
  using shape = Tile;
  static constexpr int columns = Tile::extent(Tile::rank - 1);
  /// All dimensions but the last, taken together.
  static constexpr int rows = static_cast<int>(detail::element_count<Tile>()) / columns;
  using layout = typename detail::layout_for<rows, columns * sizeof(T), sizeof(T), Padding>::type;

  static_assert(layout::bytes <= arch::lds_bytes,
                "tdm::padding: with its gaps the tile must fit in LDS; use a smaller amount");

  /// Bytes from the start of the buffer to an element.
  TDM_HOST_DEVICE static constexpr unsigned offset(int row, int column) {
    return layout::offset(row, column * static_cast<unsigned>(sizeof(T)));
  }

  /// The element at one index per dimension.
  template <class... Index>
    requires(sizeof...(Index) == Tile::rank)
  TDM_HOST_DEVICE T& operator()(Index... index) {
    return *reinterpret_cast<T*>(bytes_ + offset_of(index...));
  }

  template <class... Index>
    requires(sizeof...(Index) == Tile::rank)
  TDM_HOST_DEVICE const T& operator()(Index... index) const {
    return *reinterpret_cast<const T*>(bytes_ + offset_of(index...));
  }

  /// Several elements of a row in one access. `Vector` is at most 16 bytes, and the place must be
  /// aligned to its size.
  template <class Vector>
  [[nodiscard]] TDM_HOST_DEVICE Vector read(int row, int column) const {
    static_assert(sizeof(Vector) <= 16, "tdm::tile_buffer: only 16 bytes are contiguous");
    check_place<Vector>(row, column);
    Vector value;
    __builtin_memcpy(&value, __builtin_assume_aligned(bytes_ + offset(row, column), sizeof(Vector)),
                     sizeof(Vector));
    return value;
  }

  template <class Vector>
  TDM_HOST_DEVICE void write(int row, int column, const Vector& value) {
    static_assert(sizeof(Vector) <= 16, "tdm::tile_buffer: only 16 bytes are contiguous");
    check_place<Vector>(row, column);
    __builtin_memcpy(__builtin_assume_aligned(bytes_ + offset(row, column), sizeof(Vector)), &value,
                     sizeof(Vector));
  }

  TDM_HOST_DEVICE unsigned char* data() { return bytes_; }
  [[nodiscard]] TDM_HOST_DEVICE const unsigned char* data() const { return bytes_; }

 private:
  template <class Vector>
  TDM_HOST_DEVICE static void check_place(int row, int column) {
    detail::check_index(0, row, rows);
    detail::check_index(1, column, columns,
                        static_cast<int>(detail::ceil_div(sizeof(Vector), sizeof(T))));
  }

  template <class... Index>
  TDM_HOST_DEVICE static unsigned offset_of(Index... index) {
    const int at[] = {static_cast<int>(index)...};
    TDM_UNROLL
    for (int dim = 0; dim < Tile::rank; ++dim) detail::check_index(dim, at[dim], Tile::extent(dim));
    int row = 0;
    TDM_UNROLL
    for (int dim = 0; dim + 1 < Tile::rank; ++dim) row = row * Tile::extent(dim) + at[dim];
    return offset(row, at[Tile::rank - 1]);
  }

  alignas(layout::alignment) unsigned char bytes_[layout::bytes];
};

}  // namespace TDM_TARGET
}  // namespace tdm
