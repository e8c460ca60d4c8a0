// Matrix products: `sums += a * b^T`. Both operands have K along their rows, as weights are stored;
// give `transposed(tile)` for one that has not.
#pragma once

#include "tdm/math/block_scales.hpp"
#include "tdm/math/elementwise.hpp"
#include "tdm/math/read_ahead.hpp"
#include "tdm/math/rearrange.hpp"

#if TDM_GPU_COMPILER
namespace tdm {
namespace detail::inline TDM_TARGET {

/// Calls `multiply` on the registers of block (`i`, `j`) of 16 x 16 sums, and keeps what it
/// returns.
template <class Sums, class Multiply>
TDM_DEVICE void update_sums(Sums& sums, int i, int j, Multiply multiply) {
  constexpr int in_row = 8 / rows_in_block;
  arch::vector<typename Sums::element, 8> block;
  TDM_UNROLL
  for (int w = 0; w < 8; ++w)
    block[w] = sums.get(i * rows_in_block + w / in_row, j * in_row + w % in_row);
  block = multiply(block);
  TDM_UNROLL
  for (int w = 0; w < 8; ++w)
    sums.set(i * rows_in_block + w / in_row, j * in_row + w % in_row, block[w]);
}

template <class Sums, class A, class B>
TDM_DEVICE constexpr void check_shapes() {
  static_assert(Sums::rows == A::rows && Sums::columns == B::rows && A::columns == B::columns &&
                    Sums::rows > 1 && Sums::columns > 1,
                "tdm::mma: for M x N sums, a must be M x K and b must be N x K; use tdm::subtile "
                "or tdm::transposed");
  static_assert(Sums::run == default_run<float, Sums::columns>,
                "tdm::mma: the sums must have the default run");
}

/// Checks the operands of a product without scales. Returns a function that adds the product of one
/// pair of each to block (`i`, `j`) of the sums.
template <class Sums, class A, class B>
TDM_DEVICE auto block_product(Sums& sums) {
  using X = typename A::element;
  using Y = typename B::element;
  using Sum = typename Sums::element;
  constexpr bool floats = (is_half<X> && std::is_same_v<X, Y>) || (is_fp8<X> && is_fp8<Y>);
  constexpr bool integers = is_byte_integer<X> && is_byte_integer<Y>;
  static_assert(floats || integers,
                "tdm::mma: both operands must be bf16, f16, FP8 or 8-bit integers; use "
                "tdm::convert, or tdm::scaled for narrower ones");
  static_assert(std::is_same_v<Sum, std::conditional_t<integers, int, float>>,
                "tdm::mma: the sums must be float, or int for integer operands");
  check_shapes<Sums, A, B>();
  static_assert(A::columns * sizeof(X) % 64 == 0,
                "tdm::mma: K must be a multiple of 64 bytes; pad it with zeros");
  return [&sums](block_pair of_a, int i, block_pair of_b, int j) TDM_INLINE {
    update_sums(sums, i, j,
                [&](auto c) TDM_INLINE { return arch::detail::mma<X, Y, Sum>(of_a, of_b, c); });
  };
}

/// 128 elements of K from 16 rows, and their scales, as the instruction takes them.
template <class Elements, class Scales>
struct scaled_slice {
  static constexpr int element_words = 2 * element_bits<typename Elements::element>;
  static constexpr int scale_words = 32 * Scales::columns / Elements::columns;

  TDM_DEVICE scaled_slice(const scaled_operand<Elements, Scales>& from, int i, int k) {
    TDM_UNROLL
    for (int w = 0; w < element_words; ++w)
      elements[w] = from.elements.word(i, k * element_words + w);
    TDM_UNROLL
    for (int w = 0; w < scale_words; ++w) scales[w] = from.scales.word(i, k * scale_words + w);
  }

  arch::vector<std::uint32_t, 16> elements{};
  arch::vector<std::uint32_t, scale_words> scales;
};

/// For a matrix unit that knows no scales. Every narrow element is exact in bf16, so each block is
/// multiplied in that, and its scales are applied to the product.
template <class Sums, class A, class B>
TDM_DEVICE void widened_mma(Sums& sums, const A& a, const B& b) {
  const auto wide_a = convert<bf16>(a.elements);
  const auto wide_b = convert<bf16>(b.elements);
  constexpr int blocks = decltype(a.scales)::columns;
  constexpr int in_pair = 32 * blocks / decltype(a.elements)::columns;
  TDM_UNROLL
  for (int n = 0; n < blocks; ++n) {
    // A block of 16 is half of a pair, whose other half is then zeros.
    const auto words_of = [&](const auto& wide, int i) TDM_INLINE {
      block_pair words = pair_of(wide, i, n / in_pair);
      TDM_UNROLL
      for (int w = 0; w < 8; ++w) words[w] = w * in_pair / 8 == n % in_pair ? words[w] : 0;
      return words;
    };
    Sums product{};
    TDM_UNROLL
    for (int t = 0; t < Sums::rows / 16 * (Sums::columns / 16); ++t) {
      const int i = t / (Sums::columns / 16);
      const int j = t % (Sums::columns / 16);
      update_sums(product, i, j, [&](auto c) TDM_INLINE {
        return arch::detail::mma<bf16, bf16, float>(words_of(wide_a, i), words_of(wide_b, j), c);
      });
    }
    each_local<Sums>([&](int i, int j) TDM_INLINE {
      // A column of the sums is a row of b, whose scales other lanes hold.
      const int row_of_b = j / Sums::run * Sums::run * arch::column_lanes / arch::row_lanes;
      const float of_b = shuffle(to_float(b.scales.get(row_of_b, n)),
                                 Sums::column(j) % arch::row_lanes * arch::detail::row_lane_stride);
      // Two extreme scales can have a product that only a double holds.
      const double scale = static_cast<double>(to_float(a.scales.get(i, n))) * of_b;
      sums.set(i, j, sums.get(i, j) + static_cast<float>(product.get(i, j) * scale));
    });
  }
}

/// Whether the chip's asynchronous product can read this operand.
template <class Operand, class View = typename view_type<Operand>::type>
inline constexpr bool group_mma_reads =
    arch::has_group_mma && is_half<typename View::element> &&
    (View::layout::swizzle_bytes == 128
         ? !View::is_transposed || View::rows % 64 == 0
         : is_interleaved<typename View::layout> && !View::is_transposed);
template <fragment_type Operand>
inline constexpr bool group_mma_reads<Operand, Operand> = true;

/// It takes FP8 only if both operands are such tiles.
template <class Operand, class View = typename view_type<Operand>::type>
inline constexpr bool group_mma_reads_fp8 =
    arch::has_group_mma && std::is_same_v<typename View::element, fp8_e4m3> &&
    View::layout::swizzle_bytes == 128 && !View::is_transposed;
template <fragment_type Operand>
inline constexpr bool group_mma_reads_fp8<Operand, Operand> = false;

/// Where an operand of `group_mma` begins in LDS, or no address of LDS for a fragment.
template <class Operand>
TDM_DEVICE unsigned lds_address_of([[maybe_unused]] const Operand& operand) {
  if constexpr (lds_tile<Operand>) {
    const auto view = view_of(operand);
    return arch::lds_offset(view.data) +
           decltype(view)::layout::offset(view.first_row, view.first_byte);
  } else {
    return ~0U;
  }
}

constexpr bool is_group_width(int rows) { return rows <= 128 || (rows <= 256 && rows % 32 == 0); }

}  // namespace detail::inline TDM_TARGET

inline namespace TDM_TARGET {

/// An operand of a product: a fragment, a window's buffer, or a view of one.
template <class Operand>
concept mma_operand = fragment_type<Operand> || lds_tile<Operand>;

/// `sums += a * b^T` by one wave: WMMA on gfx1250, and mma.sync on Hopper. K is a multiple of 64
/// bytes. Both operands are bf16, both f16, or both FP8, with float sums; or both are 8-bit
/// integers, with int sums.
///
/// On gfx1250, the reads of an operand in LDS run `Ahead` blocks ahead of the matrix unit. A block
/// is 16 rows of 64 bytes, and takes 8 registers. With 0 the order is left to the compiler.
template <int Ahead = 2, fragment_type Sums, mma_operand A, mma_operand B>
TDM_DEVICE void mma(Sums& sums, const A& a, const B& b) {
  static_assert(Ahead >= 0, "tdm::mma: the blocks to read ahead must be 0 or more");
  auto x = detail::streamed_or_loaded<Ahead>(a);
  auto y = detail::streamed_or_loaded<Ahead>(b);
  const auto multiply = detail::block_product<Sums, decltype(x), decltype(y)>(sums);
  if constexpr (lds_tile<decltype(y)>) {
    detail::each_pair_read_ahead<Ahead>(x, y, multiply);
  } else if constexpr (lds_tile<decltype(x)>) {
    detail::each_pair_read_ahead<Ahead>(
        y, x, [&](auto of_b, int j, auto of_a, int i) TDM_INLINE { multiply(of_a, i, of_b, j); });
  } else {
    constexpr int slices = decltype(x)::columns * sizeof(typename decltype(x)::element) / 64;
    TDM_UNROLL
    for (int n = 0; n < slices * (Sums::rows / 16) * (Sums::columns / 16); ++n) {
      const int j = n % (Sums::columns / 16);
      const int i = n / (Sums::columns / 16) % (Sums::rows / 16);
      const int k = n / (Sums::columns / 16) / (Sums::rows / 16);
      multiply(detail::pair_of(x, i, k), i, detail::pair_of(y, j, k), j);
    }
  }
}

/// The same for two `scaled` operands, with K a multiple of 128 and blocks of one length. Only
/// `fp4` takes scales other than `scale_e8m0`, and two `fp4` operands need scales of one type.
/// Hopper has no such instruction, and widens the elements.
template <fragment_type Sums, class A, class ScalesA, class B, class ScalesB>
TDM_DEVICE void mma(Sums& sums, const scaled_operand<A, ScalesA>& a,
                    const scaled_operand<B, ScalesB>& b) {
  using X = typename A::element;
  using Y = typename B::element;
  using ScaleX = typename ScalesA::element;
  using ScaleY = typename ScalesB::element;
  static_assert(detail::is_narrow_float<X> && detail::is_narrow_float<Y> &&
                    std::is_same_v<typename Sums::element, float>,
                "tdm::mma: scales go with floats of 8, 6 and 4 bits, and with float sums");
  static_assert((std::is_same_v<X, fp4> || std::is_same_v<ScaleX, scale_e8m0>) &&
                    (std::is_same_v<Y, fp4> || std::is_same_v<ScaleY, scale_e8m0>) &&
                    (element_bits<X> + element_bits<Y> > 8 || std::is_same_v<ScaleX, ScaleY>),
                "tdm::mma: only fp4 takes scales other than scale_e8m0, and two fp4 operands need "
                "scales of one type");
  detail::check_shapes<Sums, A, B>();
  static_assert(A::columns % 128 == 0 && ScalesA::columns == ScalesB::columns,
                "tdm::mma: with scales, K must be a multiple of 128, and both operands need blocks "
                "of one length");
  const auto x = scaled(detail::in_registers(a.elements), a.scales);
  const auto y = scaled(detail::in_registers(b.elements), b.scales);
  if constexpr (arch::has_scaled_mma) {
    TDM_UNROLL
    for (int n = 0; n < A::columns / 128 * (Sums::rows / 16) * (Sums::columns / 16); ++n) {
      const int j = n % (Sums::columns / 16);
      const int i = n / (Sums::columns / 16) % (Sums::rows / 16);
      const int k = n / (Sums::columns / 16) / (Sums::rows / 16);
      const detail::scaled_slice left(x, i, k);
      const detail::scaled_slice right(y, j, k);
      detail::update_sums(sums, i, j, [&](auto c) TDM_INLINE {
        return arch::detail::scaled_mma<X, Y, ScaleX, ScaleY>(left.elements, left.scales,
                                                              right.elements, right.scales, c);
      });
    }
  } else {
    static_assert(!TDM_NO_FALLBACKS || sizeof(Sums) == 0,
                  "TDM_NO_FALLBACKS: Hopper has no product with block scales, and would widen both "
                  "operands; use tdm::load_as and scale the sums");
    detail::widened_mma(sums, x, y);
  }
}

/// Whether `group_mma` runs on its own for these operands, reading LDS while the waves go on: on
/// Hopper, for bf16 or f16 under `padding_auto` with rows that are a multiple of 128 bytes, or as
/// `interleaved_rows`. N is
/// then up to 128, or a multiple of 32 up to 256, and a transposed view has a multiple of 64 rows.
/// It is also true for two such tiles of `fp8_e4m3` that are not transposed. Their sums keep only
/// 14 bits, so add them to others in f32 after every 128 elements of K.
template <mma_operand A, lds_tile B>
inline constexpr bool group_mma_is_async =
    ((detail::group_mma_reads<A> && detail::group_mma_reads<B>) ||
     (detail::group_mma_reads_fp8<A> && detail::group_mma_reads_fp8<B>)) &&
    detail::is_group_width(detail::view_type<B>::type::rows);

}  // namespace TDM_TARGET

namespace detail::inline TDM_TARGET {

/// `group_mma`. Without `Adds`, wgmma replaces the sums.
template <int Ahead, bool Adds, class Sums, class A, class B>
TDM_DEVICE void multiply_in_group(Sums& sums, const A& a, const B& b) {
  const auto right = view_of(b);
  using T = typename decltype(right)::element;
  static_assert(!TDM_NO_FALLBACKS || !arch::has_group_mma || group_mma_is_async<A, B>,
                "TDM_NO_FALLBACKS: Hopper's wgmma cannot read these operands; see "
                "tdm::group_mma_is_async, and use tdm::padding_auto or tdm::padding_transposed");
  if constexpr (group_mma_is_async<A, B>) {
    const auto left = [&]() TDM_INLINE {
      if constexpr (lds_tile<A>)
        return view_of(a);
      else
        return in_registers(a);
    }();
    using Left = decltype(left);
    static_assert((!lds_tile<A> || Left::rows == 64) && std::is_same_v<typename Left::element, T>,
                  "tdm::group_mma: a must have b's type, and in LDS the group's 64 rows");
    static_assert(Left::columns * sizeof(T) % 64 == 0,
                  "tdm::mma: K must be a multiple of 64 bytes; pad it with zeros");
    check_shapes<Sums, fragment<T, lds_tile<A> ? 16 : Left::rows, Left::columns>,
                 decltype(right)>();
    arch::detail::group_unit<T>::template multiply<Adds>(sums.registers, left, right);
  } else if constexpr (lds_tile<A>) {
    const auto left = view_of(a);
    static_assert(decltype(left)::rows == 64,
                  "tdm::group_mma: in LDS, a must have the group's 64 rows");
    mma<Ahead>(
        sums,
        left.template part<16, decltype(left)::columns>(static_cast<unsigned>(wave_id()) % 4, 0),
        right);
  } else {
    mma<Ahead>(sums, a, right);
  }
  arch::detail::note_group_mma(sums.registers, lds_address_of(a), lds_address_of(b));
  if constexpr (!lds_tile<A>) arch::detail::note_group_fragment(a);
}

/// Whether the wave itself alternates between a product with this tile and other work.
template <class Tile>
inline constexpr bool is_interleaved_by_wave =
    arch::pins_reads_ahead && loads_in_blocks<typename view_type<Tile>::type>;

/// Begins a `group_mma` that `interleave` will carry out.
template <int Together, class Sums, class A, class B>
TDM_DEVICE auto steps_of_group_mma(Sums& sums, const A& a, const B& b) {
  auto left = in_registers(a);
  auto right = view_of(b);
  auto multiply = block_product<Sums, decltype(left), decltype(right)>(sums);
  arch::detail::note_group_mma_begins(lds_address_of(a), lds_address_of(b));
  arch::detail::note_group_fragment(a);
  return product_steps<Together, decltype(left), decltype(right), decltype(multiply)>{left, right,
                                                                                      multiply};
}

}  // namespace detail::inline TDM_TARGET

inline namespace TDM_TARGET {

/// `mma` by a group of four waves, 4g to 4g + 3, which all give the same `b`. `a` is the wave's own
/// rows as a fragment; or the group's 64 rows in LDS, of which each wave takes 16.
///
/// Where `group_mma_is_async`, this is wgmma. Until `group_wait`, do not touch the sums, and do not
/// write or release the tiles. If a wave wrote one of them, it calls `sync_workgroup` first.
///
/// wgmma also reads a fragment `a` until it ends, and the compiler does not always guard those
/// registers. So a loop must wait for this product before it makes that fragment's next value.
///
/// The simulator reports a missing wait, and a group that is incomplete or disagrees.
template <int Ahead = 2, fragment_type Sums, mma_operand A, lds_tile B>
TDM_DEVICE void group_mma(Sums& sums, const A& a, const B& b) {
  detail::multiply_in_group<Ahead, true>(sums, a, b);
}

/// `group_mma` for `sums = a * b^T`. It spares Hopper the instructions that would zero the sums.
template <int Ahead = 2, fragment_type Sums, mma_operand A, lds_tile B>
TDM_DEVICE void group_product(Sums& sums, const A& a, const B& b) {
  if constexpr (!group_mma_is_async<A, B>) sums = {};
  detail::multiply_in_group<Ahead, false>(sums, a, b);
}

/// `group_mma`, and then `work(meta::constant<part>)` for each of `Parts` parts of some other work,
/// such as a softmax. On Hopper the product runs by itself meanwhile. On gfx1250 the wave
/// alternates between the two, with `Share` instructions of the work after each of the matrix
/// unit's. The work should have no branch, and may not change `a` or touch the sums.
template <int Parts, int Share, int Ahead = 4, fragment_type Sums, fragment_type A, lds_tile B,
          class Work>
TDM_DEVICE void group_mma_during(Sums& sums, const A& a, const B& b, Work work) {
  static_assert(Parts >= 1 && Share >= 1 && Ahead >= 1,
                "tdm::group_mma_during: the parts, the share and the blocks to read ahead must "
                "each be 1 or more");
  if constexpr (detail::is_interleaved_by_wave<B>) {
    const auto steps = detail::steps_of_group_mma<Sums::columns / 16>(sums, a, b);
    const auto end_of = [](auto part) {
      return meta::constant<(part + 1) * decltype(steps)::count / Parts>{};
    };
    detail::interleave<Ahead, Parts, Share>(steps, end_of, work);
    arch::detail::note_group_sums(sums.registers);
  } else {
    group_mma(sums, a, b);
    meta::static_for<Parts>(work);
  }
}

/// Waits until at most the last `Pending` of this wave's asynchronous products are unfinished.
/// `sums` are those of a product that has finished by then, and may now be used.
template <int Pending = 0, fragment_type Sums>
TDM_DEVICE void group_wait(Sums& sums) {
  if constexpr (arch::has_group_mma && std::is_same_v<typename Sums::element, float>) {
    arch::detail::group_unit<Sums>::template wait<Pending>(sums.registers);
  }
  arch::detail::note_group_wait<Pending>(sums.registers);
}

/// Two products, and work on the sums of the first while the second runs, as in attention:
///
/// 1. `group_product(first, a, b)` and `group_mma(second, c, d)`;
/// 2. `started()`, for instance to pass a turn;
/// 3. `work(columns, meta::constant<j>)` for each part j of 16 columns of `first`, which it may
///    change through that reference.
///
/// `first` is then finished, and `second` still needs its `group_wait`. On gfx1250 the work begins
/// as soon as its columns are ready, with `Share` instructions after each WMMA of both products.
/// So it must touch neither sums in any other way, nor change `a` or `c`. It should have no branch.
template <int Share, int Ahead = 4, fragment_type First, fragment_type A, lds_tile B,
          fragment_type Second, fragment_type C, lds_tile D, class Started, class Work>
TDM_DEVICE void group_products_during(First& first, const A& a, const B& b, Second& second,
                                      const C& c, const D& d, Started started, Work work) {
  static_assert(Share >= 1 && Ahead >= 1 && First::rows == Second::rows,
                "tdm::group_products_during: the share and the blocks to read ahead must each be 1 "
                "or more, and both products need the same rows");
  constexpr int parts = First::columns / 16;
  const auto work_on = [&](auto part) TDM_INLINE {
    auto columns = columns_of<16>(first, part);
    work(columns, part);
    set_columns(first, part, columns);
  };
  if constexpr (detail::is_interleaved_by_wave<B> && detail::is_interleaved_by_wave<D>) {
    first = {};
    // Two blocks at a time, so that a WMMA does not wait for the one just before it.
    auto early = detail::steps_of_group_mma<parts % 2 == 0 ? 2 : 1>(first, a, b);
    auto late = detail::steps_of_group_mma<Second::columns / 16>(second, c, d);
    using Early = decltype(early);
    using Both = detail::joined_steps<Early, decltype(late)>;
    started();
    // Turn 0 only makes the first part. Each later one works on a part that is already complete.
    const auto end_of = [](auto turn) {
      constexpr int lead = Early::steps_for(1);
      constexpr int even = lead + turn * (Both::count - lead) / parts;
      constexpr int needed = Early::steps_for(turn + 1);
      return meta::constant<(even > needed ? even : needed)>{};
    };
    detail::interleave<Ahead, parts + 1, Share>(Both{early, late}, end_of,
                                                [&](auto turn) TDM_INLINE {
                                                  if constexpr (turn > 0)
                                                    work_on(meta::constant<turn - 1>{});
                                                });
    arch::detail::note_group_sums(second.registers);
    group_wait<1>(first);
  } else {
    group_product(first, a, b);
    group_mma(second, c, d);
    started();
    group_wait<1>(first);
    meta::static_for<parts>(work_on);
  }
}

}  // namespace TDM_TARGET
}  // namespace tdm
#endif
