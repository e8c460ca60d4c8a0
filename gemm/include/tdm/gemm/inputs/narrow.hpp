// The inputs for quantised checkpoints: 8- or 4-bit weights, beside 16-bit or FP8 activations.
#pragma once

#include "tdm/gemm/inputs/narrow_scales.hpp"

#if TDM_GPU_COMPILER
namespace tdm::gemm::inline TDM_TARGET {

/// For a `kernel_format` that is `weights_only`, and for `formats::fp8_block`. Each wave multiplies
/// 16 rows of weights by all the tile's rows of A. On gfx1250 it may take 32, which halves its
/// reads of A from LDS. With FP4, a step is 128 or 256 deep.
///
/// FP4's scales multiply the widened weights, which is exact. FP8's do not fit in 16 bits, nor do
/// MXFP4's in f16. There each block gets sums of its own, which are scaled and added up in f32.
///
/// bf16 has the range of f32, so sums of unscaled codes could overflow where the true sums do not.
/// With bf16 activations, a power of two therefore moves from each FP8 scale, and from NVFP4's
/// factor, into the widened weights.
///
/// `Alignment`, `Gathers` and `Paired` are as for `dense_inputs`.
template <input_format Format, class Tile, bool Repacked = false, class Alignment = assume_aligned,
          bool Gathers = false, bool Paired = false>
class narrow_inputs : public scale_reading_base, public base_if<Paired, paired_base> {
 protected:
  /// The rows of weights that a wave has, which are columns of C.
  static constexpr int own_rows = Tile::n / Tile::waves_n;
  static_assert(Tile::waves_m == 1 && Tile::n % Tile::waves_n == 0 && Tile::waves_n % 4 == 0 &&
                    (own_rows == 16 || (own_rows == 32 && !arch::has_group_mma)) &&
                    Tile::producers > 0 && Tile::k % 128 == 0,
                "tdm::gemm::narrow_inputs: the tile needs a producer, a wave for every 16 columns "
                "(on gfx1250, or for every 32), a multiple of 4 such waves, and a depth that is a "
                "multiple of 128");
  static constexpr bool both_fp8 = !Format.weights_only();
  static constexpr bool is_fp4 = Format.b == element_format::fp4;
  static constexpr int block = Format.block;
  using half = std::conditional_t<Format.a == element_format::f16, f16, bf16>;
  using scale =
      std::conditional_t<!is_fp4, float, std::conditional_t<block == 32, scale_e8m0, fp8_e4m3>>;
  static constexpr bool scales_sums = detail::scales_multiply_sums(Format);
  /// The weights are wgmma's first operand, which alone may be in registers.
  static constexpr bool swapped = arch::has_group_mma;

  /// One wave is enough to start a TMA transfer. Waves that copy rows themselves share the work.
  static constexpr bool uses_only_tma =
      !arch::binds_in_kernels && !Gathers && std::is_same_v<Alignment, assume_aligned>;
  using sharing = issuers<Tile::producers <= 2 || uses_only_tma ? 1 : Tile::producers>;
  using source_a = activation_source<Gathers, std::conditional_t<both_fp8, fp8_e4m3, half>, Tile::m,
                                     Tile::k, false, padding_auto, sharing, Alignment>;
  using source_b =
      weight_source<Paired, std::conditional_t<is_fp4, fp4x2, fp8_e4m3>, Tile::n,
                    Tile::k / (is_fp4 ? 2 : 1), false, padding_auto, sharing, Alignment>;
  using buffer_b = typename source_b::view::buffer;
  using sums_base = tile_sums<Tile::m, Tile::n, 1, Tile::waves_n, swapped>;
  using part_type = decltype(sums_base::part);
  static constexpr bool is_nvfp4 = is_fp4 && block == 16;
  static constexpr bool moves_powers = !both_fp8 && std::is_same_v<half, bf16>;
  using factors_type =
      std::conditional_t<is_nvfp4, detail::tensor_factors, detail::no_tensor_factors>;
  /// One value for each of a wave's rows of B, laid out to multiply its sums.
  using for_each_row_of_b = fragment<float, swapped ? own_rows : 1, swapped ? 1 : own_rows>;

  struct scales_of_sums {
    // Tiles of over 160 rows read scales only one step ahead. Their step takes longer than that
    // load, and they have no registers for the scales of several steps.
    static constexpr bool quick_steps = (arch::latency_bound_output && Tile::m <= 160) || both_fp8;
    detail::step_scales<scale, own_rows, Tile::k, block, quick_steps> of_b;
    detail::step_scales<float, Tile::m, Tile::k, block, quick_steps> of_a;
    unsigned step = 0;
    int k;  ///< Where that step starts.
  };
  using scales_of_fp4 =
      fp4_scales<std::conditional_t<is_fp4, scale, scale_e8m0>, own_rows, Tile::k>;

 public:
  using tile = Tile;
  using operands = pipeline::operands<typename source_b::view, typename source_a::view>;
  using weight_window = typename source_b::view;
  using weights = std::integer_sequence<int, 0>;
  using narrow = half;
  static constexpr pipeline::tile_reads reads = pipeline::tile_reads::any;
  static constexpr bool multicasts = false;
  static constexpr bool has_factors = false;  // They are applied here, to each split.

  struct accumulator : sums_base {
    TDM_DEVICE void finish() {
      if constexpr (is_nvfp4) {
        const auto of_b = from_lanes<for_each_row_of_b>({factors.of_b});
        this->part *= fp4_scales<scale>::template unit<half>;
        // If both arms of the branch below change the sums, the compiler spills those of a wave
        // with 32 rows. Such a wave therefore applies B's factor here, if A has no factor.
        constexpr bool is_wide = own_rows == 32;
        if constexpr (is_wide)
          this->part *= factors.of_a == 1 ? of_b : filled<for_each_row_of_b>(1.0F);
        if (factors.of_a == 1) {
          if constexpr (!is_wide) this->part *= of_b;
        } else {
          // The product of the two factors may lie outside the range of a float.
          const auto times_both = [&](float sum, float factor) TDM_INLINE {
            return static_cast<float>(sum * (double{factor} * factors.of_a));
          };
          if constexpr (is_wide) {
            // Each run of sums is finished before the next is widened to doubles.
            meta::static_for<part_type::local_rows * part_type::runs>([&](int n) TDM_INLINE {
              auto& run = this->part.registers[n / part_type::runs][n % part_type::runs];
              TDM_UNROLL
              for (int j = 0; j < part_type::run; ++j)
                run[j] = times_both(run[j], of_b.registers[0][n % part_type::runs][j]);
              arch::compute_here(run);
              arch::schedule_barrier();
            });
          } else {
            this->part = zip(this->part, of_b, times_both);
          }
        }
      }
    }

    unsigned wave = wave_id();
    std::conditional_t<scales_sums, scales_of_sums, scales_of_fp4> scales;
    typename factors_type::loaded factors;
  };

  explicit narrow_inputs(const call& what)
      : reads_early_(what.chosen.overlap == overlap::weights),
        factors_(what),
        scales_a_(what.a_scales, what.chosen.problem.m, 1, block),
        scales_b_(what.b_scales, what.chosen.problem.n, what.chosen.problem.inputs.block_rows,
                  what.chosen.problem.inputs.block),
        a_(what.a, what.chosen.rows),
        b_(what.b, what.chosen.columns, Gathers || what.chosen.problem.m <= what.chosen.rows) {
    if (kernel_format(what.chosen.problem.inputs) != Format ||
        (what.chosen.problem.layout == input_layout::repacked) != Repacked) {
      what.refuse_plan("the kernel's inputs must have that format, and its layout");
    }
  }

  /// Whether a call's matrices can do without `any_alignment`.
  static bool is_aligned(const call& what) {
    return source_a::is_aligned(what.a) && source_b::is_aligned(what.b);
  }

  TDM_DEVICE void prefetch_arguments() const {
    b_.prefetch_argument();
    a_.prefetch_argument();
  }

  template <class Use>
  TDM_DEVICE auto with_sources(const work_item& item, Use use) const {
    return use(b_.at(item, item.columns, item.k_begin / (is_fp4 ? 2 : 1), 0),
               a_.at(item, item.rows, item.k_begin, 0));
  }

  /// Asks for the wave's scales of B to be brought into L2. The lanes share out its rows.
  TDM_DEVICE void prefetch_item(const work_item& item) const {
    constexpr int in_line = 128 / sizeof(scale);
    const scale* const row =
        scales_b_.of_row(item.batch, first_column(item) + lane_id() % own_rows);
    const int last = scales_b_.column_of(item.k_end - 1);
    TDM_NO_UNROLL
    for (int first = scales_b_.column_of(item.k_begin); first < last + in_line;
         first += wave_size / own_rows * in_line)
      arch::prefetch_if(true, row + min(first + lane_id() / own_rows * in_line, last));
  }

  TDM_DEVICE void begin(accumulator& sums, const work_item& item) const {
    auto& scales = sums.scales;
    if (!Gathers && !reads_early_) wait_for_previous_kernel();
    if constexpr (scales_sums) {
      scales.k = item.k_begin;
      scales.of_b.find_rows(scales_b_, item.batch, first_column(item));
      scales.of_b.load(scales_b_, scales.k);
      if constexpr (both_fp8) {
        scales.of_a.find_rows(scales_a_, item.batch, item.rows.first);
        wait_for_previous_kernel();
        scales.of_a.load(scales_a_, scales.k);
      }
    } else {
      const int first = static_cast<int>(static_cast<unsigned>(item.k_begin) / block);
      const scale* const row = scales_b_.of_row(item.batch, first_column(item)) + first;
      const int rows = max(scales_b_.last_row + 1 - first_column(item), 1);
      if constexpr (Paired) {
        scales = {row, row + scales_b_.batch_pitch, scales_b_.pitch, rows,
                  scales_b_.columns - first};
      } else {
        scales = {row, scales_b_.pitch, rows, scales_b_.columns - first};
      }
      if constexpr (is_nvfp4) {
        sums.factors = factors_.load(item.batch, first_column(item) + lane_id() % own_rows,
                                     moves_powers ? 0x1p-40F : 1);
        scales.set_power(sums.factors.power);
      }
    }
  }

  template <lds_tile A>
  TDM_DEVICE void multiply(accumulator& sums, const buffer_b& b, const A& a) const {
    auto& scales = sums.scales;
    if constexpr (scales_sums) {
      advance_scales(scales);
      if constexpr (swapped || Tile::m == 16)
        multiply_by_blocks(sums, scales, view_of(b), view_of(a));
      else
        multiply_by_bands(sums, scales, view_of(b), view_of(a));
    } else {
      start_fp4_products(sums, b, a);
      group_wait(sums.part);
    }
  }

 protected:
  /// Widens and multiplies a step of FP4 a piece at a time. The last product is left running.
  template <lds_tile A>
  TDM_DEVICE static void start_fp4_products(accumulator& sums, const buffer_b& b, const A& a) {
    sums.scales.template widen_next<half, Repacked>(
        view_of(b).template part<own_rows, Tile::k>(sums.wave, 0),
        [&](const auto& weights, int j) TDM_INLINE {
          add_product(sums.part, weights, view_of(a).template part<Tile::m, 64>(0, j));
          group_wait<1>(sums.part);
        });
  }

  /// Moves the scales that multiply sums on to the next step.
  TDM_DEVICE void advance_scales(scales_of_sums& scales) const {
    scales.of_b.step(scales_b_, scales.step, scales.k);
    if constexpr (both_fp8) scales.of_a.step(scales_a_, scales.step, scales.k);
    ++scales.step;
    scales.k += Tile::k;
  }

  TDM_DEVICE static int first_column(const work_item& item) {
    return item.columns.first + own_rows * wave_id();
  }

  template <class Sums>
  TDM_DEVICE static void add_product(Sums& sums, const auto& of_b, const auto& of_a) {
    if constexpr (swapped)
      group_mma(sums, of_b, of_a);
    else if constexpr (Tile::m == 16)
      mma<0>(sums, of_a, of_b);  // The compiler reads ahead across the pieces.
    else
      mma(sums, of_a, of_b);
  }

  /// The part of an FP8 scale that moves into the widened weights. A block has at most 128 codes of
  /// at most 448. So the power is clamped: at 2^-16 their sum already cannot overflow, and at 2^16
  /// no product can underflow.
  TDM_DEVICE static float power_in(float of_row) {
    return detail::power_of_two_in(of_row, 0x1p-16F, 0x1p16F);
  }

  /// What is left of B's scales for block `n` of the step, to multiply that block's sums.
  TDM_DEVICE static for_each_row_of_b scales_of_block(const scales_of_sums& scales, int n) {
    return scales.of_b.template of_block<swapped>(n, [](float all) TDM_INLINE {
      return moves_powers ? all * detail::inverse_of_power(power_in(all)) : all;
    });
  }

  /// Piece `j` of a wave's weights in the step, as the matrix unit takes it.
  template <int Piece, class B>
  TDM_DEVICE static auto weights_of(unsigned wave, const scales_of_sums& scales, const B& b,
                                    int j) {
    if constexpr (both_fp8 && swapped) {
      return b.template part<64, Piece>(wave / 4, j);
    } else if constexpr (both_fp8) {
      return b.template part<own_rows, Piece>(wave, j);
    } else if constexpr (moves_powers) {
      const auto power = [](float all) TDM_INLINE { return power_in(all); };
      return load_as<half>(b.template part<own_rows, Piece>(wave, j),
                           scales.of_b.template of_block<true>(j * Piece / block, power));
    } else {
      return load_as<half>(b.template part<own_rows, Piece>(wave, j));
    }
  }

 private:
  /// While the matrix unit works on one piece of weights, the next is widened.
  template <class B, class A>
  TDM_DEVICE static void multiply_by_blocks(accumulator& sums, const scales_of_sums& scales,
                                            const B& b, const A& a) {
    constexpr int piece = both_fp8 ? block : integer::min(block, 64);
    part_type of_block;
    const auto add_block = [&](int n) TDM_INLINE {
      const auto of_b = scales_of_block(scales, n);
      if constexpr (both_fp8) {
        const auto of_a =
            scales.of_a.template of_block<!swapped>(n, [](float all) TDM_INLINE { return all; });
        group_wait(of_block);
        // One scale alone could take the sums out of range.
        sums.part += of_block * (of_a * of_b);
      } else {
        group_wait(of_block);
        sums.part += of_block * of_b;
      }
    };
    meta::static_for<Tile::k / piece>([&](int j) TDM_INLINE {
      const auto weights = weights_of<piece>(sums.wave, scales, b, j);
      if (j * piece % block == 0) {
        if (j > 0) add_block(j * piece / block - 1);
        of_block = {};
      }
      add_product(of_block, weights, a.template part<Tile::m, piece>(0, j));
    });
    add_block(Tile::k / block - 1);
  }

  /// For gfx1250's taller tiles. A whole block of weights stays in registers, and meets A in bands
  /// of 16 rows. During the product of one band, the next is read and the one before is scaled.
  template <class B, class A>
  TDM_DEVICE static void multiply_by_bands(accumulator& sums, const scales_of_sums& scales,
                                           const B& b, const A& a) {
    constexpr int blocks = Tile::k / block;
    constexpr int bands = Tile::m / 16;
    auto next_band = load(a.template part<16, block>(0, 0));
    meta::static_for<blocks>([&](int n) TDM_INLINE {
      const auto weights = [&]() TDM_INLINE {
        if constexpr (both_fp8)
          return load(weights_of<block>(sums.wave, scales, b, n));
        else
          return weights_of<block>(sums.wave, scales, b, n);
      }();
      const auto of_b = scales_of_block(scales, n);
      fragment<float, Tile::m, 1> of_a;
      if constexpr (both_fp8)
        of_a = scales.of_a.template of_block<true>(n, [](float all) TDM_INLINE { return all; });
      fragment<float, 16, own_rows> of_band[bands]{};
      const auto add_band = [&](int i) TDM_INLINE {
        meta::static_for<part_type::runs>([&](int r) TDM_INLINE {
          auto scale_of_run = of_b.registers[0][r];
          if constexpr (both_fp8) scale_of_run *= of_a.get(i, 0);
          sums.part.registers[i][r] += of_band[i].registers[0][r] * scale_of_run;
          // Otherwise the compiler would put off all the scaling, and spill the sums of the bands.
          arch::compute_here(sums.part.registers[i][r]);
        });
      };
      meta::static_for<bands>([&](int i) TDM_INLINE {
        const auto band = next_band;
        if (const int next = n * bands + i + 1; next < blocks * bands)
          next_band = load(a.template part<16, block>(next % bands, next / bands));
        arch::schedule_barrier();
        mma(of_band[i], band, weights);
        if (i > 0) add_band(i - 1);
        arch::schedule_barrier();
      });
      add_band(bands - 1);
    });
  }

  bool reads_early_;  ///< The scales of B may be read while the previous kernel runs.
  factors_type factors_;
  detail::scale_matrix<float, block, true> scales_a_;
  detail::scale_matrix<scale, is_fp4 || both_fp8 ? block : 0, false, Paired> scales_b_;
  source_a a_;
  source_b b_;
};

}  // namespace tdm::gemm::inline TDM_TARGET
#endif
