// The inputs for `formats::fp8_block` when A has many rows.
#pragma once

#include "tdm/gemm/inputs/narrow_scales.hpp"

#if TDM_GPU_COMPILER
namespace tdm::gemm::inline TDM_TARGET {

/// Each wave multiplies 16 rows of A by all the tile's rows of B. In a step, a lane on Hopper then
/// needs only two of A's scales and a few of B's, where in `narrow_inputs` it needs one for every
/// second sum. On Hopper the results have the same bits as those of `narrow_inputs`.
///
/// A step is one block of 128 elements of K. Its products go into sums of their own, a band of
/// columns at a time, which are then scaled and added to the tile's sums.
///
/// The plan must use all of the tile's columns, and on Hopper TMA must be able to address the
/// matrices. `Paired` is for `gating::separate`.
template <class Tile, bool Paired = false>
class fp8_block_inputs : public scale_reading_base,
                         public register_taking_base,
                         public base_if<Paired, paired_base> {
  static constexpr int block = formats::fp8_block.block;
  static_assert(Tile::waves_n == 1 && Tile::waves_m % 4 == 0 && Tile::m == 16 * Tile::waves_m &&
                    ((Tile::n <= 192 && Tile::n % 32 == 0) || Tile::n == 256) && Tile::k == block &&
                    Tile::producers > 0,
                "tdm::gemm::fp8_block_inputs: the tile needs a producer, a wave for every 16 rows, "
                "a multiple of 4 such waves, a depth of 128, and 256 columns or a multiple of 32 "
                "up to 192");
  /// The columns whose products fit in registers beside the tile's sums.
  static constexpr int band = Tile::n == 256 ? 128 : Tile::n;
  /// Wherever the tile lies, each strip of so many of its columns is within one block of B.
  static constexpr int strip = band % 128 == 0 ? 128 : band % 64 == 0 ? 64 : 32;
  static constexpr int strips = Tile::n / strip;
  /// With a separate gate, the even and the odd columns have scales of their own.
  static constexpr int scales_in_strip = Paired ? 2 : 1;
  using scales_of_strip = std::conditional_t<Paired, fragment<float, 1, strip>, float>;

  using source_a = matrix_source<fp8_e4m3, Tile::m, block, false, padding_auto, assume_aligned>;
  using source_b =
      weight_source<Paired, fp8_e4m3, Tile::n, block, false, padding_auto, assume_aligned>;

  /// Both matrices of scales, in the form that `step_scales` reads. Lanes 0 to 15 walk along the
  /// scales of the wave's rows of A, and the other lanes along those of the tile's strips of B.
  struct both_scales {
    [[nodiscard]] TDM_DEVICE const float* of_lane(const work_item& item) const {
      const int n = lane_id() % 16;
      const int column = min(n / scales_in_strip, strips - 1) * strip + n % scales_in_strip;
      const float* of_a = a.of_row(item.batch, item.rows.first + 16 * wave_id() + n);
      const float* of_b = b.of_row(item.batch, item.columns.first + column);
      // Every lane works out both addresses. After a branch by lane, ptxas would treat no value as
      // uniform.
      arch::compute_here(of_a);
      arch::compute_here(of_b);
      return lane_id() < 16 ? of_a : of_b;
    }

    template <int Step, int Count>
    TDM_DEVICE void read(const float* row, unsigned k, float (&to)[Count]) const {
      const std::int64_t stride = lane_id() < 16 ? a.pitch : 1;
      const int first = static_cast<int>(k / Step);
      row += first * stride;
      meta::static_for<Count>([&](int i) TDM_INLINE {
        to[i] = 0;
        if (i < a.columns - first) to[i] = *row;
        row += stride;
      });
    }

    detail::scale_matrix<float, block, true> a;
    detail::scale_matrix<float, block, false, Paired> b;
  };

 public:
  using tile = Tile;
  using operands = pipeline::operands<typename source_b::view, typename source_a::view>;
  using weights = std::integer_sequence<int, 0>;
  using narrow = bf16;
  static constexpr pipeline::tile_reads reads = pipeline::tile_reads::any;
  static constexpr bool multicasts = false;
  static constexpr bool has_factors = false;

  struct accumulator : tile_sums<Tile::m, Tile::n, Tile::waves_m, 1> {
    TDM_DEVICE void finish() {}

    unsigned wave = wave_id();
    detail::step_scales<float, wave_size, block, block, true> scales;
    /// The first step whose scales have not been handed out, and where it starts in K.
    unsigned step = 0;
    int k;
    // The scales of the next step to be multiplied.
    fragment<float, 16, 1> of_a;
    scales_of_strip of_b[strips];
  };

  explicit fp8_block_inputs(const call& what)
      : scales_{{what.a_scales, what.chosen.problem.m, 1, block},
                {what.b_scales, what.chosen.problem.n, block, block}},
        a_(what.a, what.chosen.rows),
        b_(what.b, Tile::n, what.chosen.problem.m <= what.chosen.rows) {
    if (what.chosen.problem.inputs != formats::fp8_block || what.chosen.columns != Tile::n)
      what.refuse_plan("fp8_block_inputs needs that format, and all of its tile's columns");
  }

  /// Whether these inputs can load a call's matrices.
  static bool is_aligned(const call& what) {
    return source_a::is_aligned(what.a) && source_b::is_aligned(what.b);
  }

  TDM_DEVICE void prefetch_arguments() const {
    b_.prefetch_argument();
    a_.prefetch_argument();
  }

  template <class Use>
  TDM_DEVICE auto with_sources(const work_item& item, Use use) const {
    return use(b_.at(item, item.columns, item.k_begin, 0), a_.at(item, item.rows, item.k_begin, 0));
  }

  /// Asks for the tile's scales of B to be brought into L2. The lanes share out a row of them.
  TDM_DEVICE void prefetch_item(const work_item& item) const {
    const auto& of_b = scales_.b;
    // The tile lies in at most two blocks of B. So the waves take its first two columns and its
    // last two, which covers the gates' scales as well as the values'.
    const int column = wave_id() % 2 * (Tile::n - 2) + wave_id() / 2 % 2;
    arch::prefetch_if(
        true, of_b.of_row(item.batch, item.columns.first + column) +
                  of_b.column_of(min(item.k_begin + 8 * block * lane_id(), item.k_end - 1)));
  }

  TDM_DEVICE void begin(accumulator& sums, const work_item& item) const {
    sums.k = item.k_begin;
    sums.scales.set_row(scales_.of_lane(item));
    wait_for_previous_kernel();
    sums.scales.load(scales_, sums.k);
    hand_out_scales(sums);
  }

  template <lds_tile B, lds_tile A>
  TDM_DEVICE void multiply(accumulator& sums, const B& b, const A& a) const {
    // One scale alone could take the sums out of range, so the two are multiplied first.
    decltype(sums.of_a * sums.of_b[0]) of_both[strips];
    meta::static_for<strips>([&](int n) TDM_INLINE { of_both[n] = sums.of_a * sums.of_b[n]; });
    hand_out_scales(sums);

    const auto rows = view_of(a).template part<64, block>(sums.wave / 4, 0);
    meta::static_for<Tile::n / band>([&](int i) TDM_INLINE {
      // Otherwise the compiler starts a band before it has scaled the one before, and spills.
      if (i > 0) arch::split_schedule(sums.k < 0);
      fragment<float, 16, band> products;
      group_product(products, rows, view_of(b).template part<band, block>(i, 0));
      group_wait(products);
      meta::static_for<band / strip>([&](int j) TDM_INLINE {
        const int n = i * (band / strip) + j;
        set_columns(sums.part, n,
                    columns_of<strip>(sums.part, n) + columns_of<strip>(products, j) * of_both[n]);
      });
    });
  }

 private:
  /// Gives each lane the scales that it needs for one more step. This runs a step ahead, because an
  /// exchange between lanes is slow while products are running.
  TDM_DEVICE void hand_out_scales(accumulator& sums) const {
    sums.scales.step(scales_, sums.step++, sums.k);
    sums.k += block;
    const float own = sums.scales.of_lane(0);
    sums.of_a = from_lanes<fragment<float, 16, 1>>({own});
    meta::static_for<strips>([&](int n) TDM_INLINE {
      const float even = shuffle(own, 16 + n * scales_in_strip);
      if constexpr (Paired) {
        const float odd = shuffle(own, 17 + n * scales_in_strip);
        sums.of_b[n] = generate<scales_of_strip>(
            [&](int /*row*/, int column) TDM_INLINE { return column % 2 == 0 ? even : odd; });
      } else {
        sums.of_b[n] = even;
      }
    });
  }

  both_scales scales_;
  source_a a_;
  source_b b_;
};

}  // namespace tdm::gemm::inline TDM_TARGET
#endif
