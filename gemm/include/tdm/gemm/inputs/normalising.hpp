// Inputs that apply the RMSNorm of A within the GEMM's kernel, for a few rows.
#pragma once

#include "tdm/gemm/inputs/inputs.hpp"
#include "tdm/gemm/norm.hpp"

#if TDM_GPU_COMPILER
namespace tdm::gemm::inline TDM_TARGET {

/// What tells a kernel that its inputs are `normalising_inputs`.
struct normalising_base {};

/// `dense_inputs` or `narrow_inputs`, with A normalised once by each workgroup and kept in LDS. So
/// the ring carries only weights.
///
/// It takes up to `Rows` rows of one batch, where `Rows` is 1, 2, 4, 8 or 16, and splits of up to
/// `Depth` elements of K, which is a multiple of 1024. `can_fuse_norm` must hold for the call. A
/// workgroup keeps one split of A, so a plan with several needs the fused reduce.
template <class Inputs, int Rows, int Depth>
class normalising_inputs : public Inputs, public normalising_base {
  using T = typename Inputs::narrow;
  using shape = typename Inputs::tile;
  using arithmetic = detail::norm_arithmetic;
  using chunk = detail::row_chunk<T>;
  using layout = interleaved_rows<Rows>;
  static constexpr int stride = arithmetic::stride;
  static constexpr int consumers = shape::waves_m * shape::waves_n;
  /// The work is laid out for four waves. With fewer computing waves, each takes several of the
  /// four shares.
  static constexpr int workers = integer::min(consumers, int{arithmetic::waves});
  static constexpr int turns = arithmetic::waves / workers;
  static constexpr int rows_in_wave = integer::max(Rows / arithmetic::waves, 1);
  static constexpr int threads_in_row = arithmetic::waves * wave_size / Rows;
  static_assert(
      shape::m == 16 && 16 % Rows == 0 && Depth % stride == 0 && !Inputs::multicasts &&
          turns * workers == arithmetic::waves,
      "tdm::gemm::normalising_inputs: it needs a tile of 16 rows without multicast, and a "
      "depth that is a multiple of 1024");

 public:
  using operands = pipeline::operands<typename Inputs::weight_window>;

  struct storage {
    /// The last 16 chunks are padding: a view of 16 rows reads that far past the real rows.
    alignas(128) chunk rows[Rows * Depth / 8 + 16];
    chunk gains[Depth / 8];
    quad squares[Rows];
    barrier meeting;
  };

  explicit normalising_inputs(const call& what)
      : Inputs(what),
        arithmetic_(what),
        a_(static_cast<const T*>(what.a.data)),
        gain_(static_cast<const T*>(what.data.norm.gain)),
        pitch_(what.a.pitch[1]),
        m_(static_cast<int>(what.chosen.problem.m)),
        k_(static_cast<int>(what.chosen.problem.k)),
        reads_early_(what.chosen.overlap == overlap::weights) {
    const plan& p = what.chosen;
    if (!can_fuse_norm(what) || m_ > Rows || k_splits(p).begin(1) > Depth || p.problem.batch != 1 ||
        (p.splits > 1 && !p.fused))
      what.refuse_plan("this kernel cannot apply its norm; use launch_norm");
  }

  template <class Use>
  TDM_DEVICE auto with_sources(const work_item& item, Use use) const {
    return Inputs::with_sources(
        item, [&](const auto& b, const auto& /*a*/) TDM_INLINE { return use(b); });
  }

  /// All waves call it, at the start of the kernel.
  TDM_DEVICE static void prepare([[maybe_unused]] storage& lds) {
    if constexpr (needs_lds_barrier) {
      if (thread_id() == 0) lds.meeting.init(consumers);
      sync_workgroup();
    }
  }

  /// Copies the split's gains to LDS. The computing waves call it before their wait for the
  /// previous kernel.
  TDM_DEVICE void load_gains(storage& lds, const work_item& item) const {
    if (!reads_early_) wait_for_previous_kernel();
    constexpr int count = integer::ceil_div(Depth / 8, consumers * wave_size);
    chunk own[count] = {};
    const auto number = [](int i) TDM_INLINE { return i * consumers * wave_size + thread_id(); };
    meta::static_for<count>([&](int i) TDM_INLINE {
      const int k = item.k_begin + 8 * number(i);
      arch::load_if(k < item.k_end, gain_ + k, own[i].words);
    });
    meta::static_for<count>([&](int i) TDM_INLINE {
      if (number(i) < Depth / 8) lds.gains[number(i)] = own[i];
    });
  }

  /// The computing waves call it once, after that wait.
  TDM_DEVICE void normalise(storage& lds, const work_item& item) const {
    const int first_wave = wave_id();
    if (first_wave < workers) {
      meta::static_for<turns>(
          [&](int turn) TDM_INLINE { read_rows(lds, item, first_wave + turn * workers); });
    }
    meet(lds, 0);
    const float scale = arithmetic_.scale(lds.squares[thread_id() % Rows]);
    const int length = item.k_end - item.k_begin;
    const int end = length / 8 * Rows;
    constexpr int step = consumers * wave_size;
    constexpr int together = integer::min(integer::ceil_div(Rows * Depth / 8, step), 4);
    TDM_NO_UNROLL
    for (int first = thread_id(); first < end; first += together * step) {
      chunk values[together] = {}, gains[together] = {};
      const auto each = [&](auto use) TDM_INLINE {
        meta::static_for<together>([&](int i) TDM_INLINE {
          if (first + i * step < end) use(i, static_cast<unsigned>(first + i * step));
        });
      };
      each([&](int i, unsigned n) TDM_INLINE {
        values[i] = lds.rows[n];
        gains[i] = lds.gains[n / Rows];
      });
      each([&](int i, unsigned n)
               TDM_INLINE { lds.rows[n] = arithmetic::normalised(values[i], scale, gains[i]); });
    }
    // Past the end of K the weights are zeros. A's elements must be zeros there too, even in a row
    // whose norm is NaN.
    const int read =
        static_cast<int>(integer::round_up<unsigned>(length, shape::k)) / 8 * Rows + 16;
    TDM_NO_UNROLL
    for (int n = end + thread_id(); n < read; n += step) lds.rows[n] = {};
    fence_lds();
    meet(lds, 1);
  }

  /// What `multiply` takes for A in a step.
  [[nodiscard]] TDM_DEVICE static auto rows_in_step(const storage& lds, unsigned step) {
    return tile_view<T, 16, shape::k, layout>{
        reinterpret_cast<const unsigned char*>(lds.rows + step * (Rows * shape::k / 8))};
  }

 private:
  static constexpr bool needs_lds_barrier = !arch::latency_bound_output && consumers > 1;

  /// A barrier for the computing waves.
  TDM_DEVICE static void meet([[maybe_unused]] storage& lds, [[maybe_unused]] int phase) {
    if constexpr (needs_lds_barrier) {
      lds.meeting.arrive();
      lds.meeting.wait(phase);
    } else if constexpr (consumers > 1) {
      arch::sync_first_waves<consumers>();
    } else {
      fence_lds();
    }
  }

  /// One wave's part of reading A. It adds up the squares of whole rows, and copies the chunks of
  /// the split to LDS as they are. Neighbouring lanes take different rows, which lie side by side
  /// there.
  TDM_DEVICE void read_rows(storage& lds, const work_item& item, int wave) const {
    constexpr int waves_in_row = integer::max(threads_in_row / wave_size, 1);
    const int row = wave / waves_in_row * rows_in_wave + lane_id() % rows_in_wave;
    const int place = wave % waves_in_row * wave_size + lane_id() / rows_in_wave;
    const T* const from = a_ + row * pitch_;
    const int end = row < m_ ? k_ : 0;
    // So many chunks are in flight together. Inputs with scales have fewer registers to spare.
    constexpr int together =
        integer::max(Rows, integer::min(4 * Rows, scale_reading_inputs<Inputs> ? 8 : 16));
    float partial[Rows] = {};
    TDM_NO_UNROLL
    for (int first = 8 * place; first < k_; first += 8 * together * threads_in_row) {
      chunk values[together] = {};
      const auto k_of = [&](int i) TDM_INLINE { return first + 8 * i * threads_in_row; };
      meta::static_for<together>(
          [&](int i) TDM_INLINE { arch::load_if(k_of(i) < end, from + k_of(i), values[i].words); });
      meta::static_for<together>([&](int i) TDM_INLINE {
        arithmetic::add_squares(partial[i % Rows], values[i]);
        const auto in_split = static_cast<unsigned>(k_of(i) - item.k_begin);
        if (in_split < static_cast<unsigned>(item.k_end - item.k_begin))
          lds.rows[in_split / 8 * Rows + row] = values[i];
      });
    }
    meta::static_for<Rows / rows_in_wave>([&](int i) TDM_INLINE {
      const float sum = arithmetic::template tree_sum<rows_in_wave>(partial + i * rows_in_wave);
      if (lane_id() < rows_in_wave)
        lds.squares[row].at[i * waves_in_row + wave % waves_in_row] = sum;
    });
  }

  arithmetic arithmetic_;
  const T* a_;
  const T* gain_;
  std::int64_t pitch_;
  int m_, k_;
  bool reads_early_;  ///< The gain may be read while the previous kernel runs.
};

}  // namespace tdm::gemm::inline TDM_TARGET
#endif
